"""Raw signal, from a node's pieces through the store to the recordings that a baseline is built from."""

from types import SimpleNamespace

import msgspec
import numpy as np
from sqlalchemy import select

from spanwatch_host.hub.store import flashes, history, nodes, raw_signal, retention
from spanwatch_host.hub.store.history import HistoryEntry
from spanwatch_host.hub.store.schema import alerts
from spanwatch_host.site.hub_recordings import healthy_recordings
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.messages import FlashOrder, FlashResult
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import NOW, store, write
from tests.rig import a_run, an_entry


def send(
    database,
    minutes,
    *,
    start=NOW,
    now=NOW,
    order=0,
    channels=("x", "y"),
    speed=1,
    cause=Cause.RECORD,
):
    """A capture at 1 Hz. Column `c` holds the seconds since NOW, plus 100,000 times `c`."""
    batch = []
    for minute in minutes:
        samples = (start - NOW + 60 * minute + np.arange(60.0))[:, None] + 1e5 * np.arange(
            len(channels)
        )
        piece = Piece(cause, 1, 60 * minute, 0.0, 1.0, *quantise(samples), order=order)
        batch.append(
            an_entry(minute, piece, time=start + 60 * minute / speed, channels=list(channels))
        )
    store(database, a_run(), batch, Kind.CAPTURES, now=now)


def note(database, action, now=NOW, **fields):
    write(database, nodes.mark_heard, ["pier"], now)
    return write(
        database, history.add_to_history, "pier", HistoryEntry(action, "Site 1", **fields), now
    )


def flash(database, counter, model_id, now, *, ok=True):
    write(
        database,
        flashes.add_rollout,
        [FlashOrder("default", "pier", counter, model_id.ljust(64, "0"), 1)],
        now,
    )
    write(database, flashes.record_result, "pier", FlashResult(counter=counter, ok=ok), now)


def held_minutes(database):
    return [
        capture["seconds"] / 60 for capture in write(database, raw_signal.list_captures, "pier")
    ]


def selected(database, **options):
    def get(path, after=-1, limit=200):
        last = path.split("/")[4:]
        with database.reading() as connection:
            if len(last) == 1:
                queries = {"history": history.list_history, "baseline": history.baseline_of}
                return msgspec.to_builtins(
                    queries.get(last[0], raw_signal.list_captures)(connection, "pier")
                )
            rows = list(raw_signal.read_pieces(connection, "pier", int(last[1]), after, limit))
            return msgspec.json.decode(msgspec.json.encode(rows))

    hub = SimpleNamespace(
        get=get, get_as=lambda shape, path, **query: msgspec.convert(get(path, **query), shape)
    )
    selection = healthy_recordings(hub, "pier", **options)
    parts = [
        np.concatenate([block.samples for block in each.blocks()]) for each in selection.recordings
    ]
    return selection, [(round(part[0, 0]), round(part[-1, 0])) for part in parts]


def test_maintenance_costs_only_its_own_minutes_of_a_recording(database):
    send(database, range(30))
    note(database, "maintenance", NOW + 600, until=NOW + 900)
    note(database, "maintenance", NOW + 1200, until=NOW + 1199)
    selection, spans = selected(database)
    assert (spans, selection.left_out) == ([(0, 599), (900, 1799)], {"during maintenance": 5})
    assert selected(database, replacing_since=NOW + 300)[1] == [(300, 599), (900, 1799)]


def test_maintenance_is_left_out_after_a_gap_in_a_recording_too(database):
    send(database, [0, 1, 20, 21])
    note(database, "maintenance", NOW + 600, until=NOW + 1260)
    assert selected(database)[1] == [(0, 119), (1260, 1319)]


def test_a_fast_replay_that_ended_before_a_replacement_is_no_part_of_it(database):
    send(database, range(40), speed=60)
    send(database, range(5), start=NOW + 120)
    assert selected(database, replacing_since=NOW + 110)[1] == [(120, 419)]


def test_a_replacement_chooses_the_healthy_signal_only_while_the_node_runs_it(database):
    send(database, range(5))
    send(database, range(5), start=NOW + 3600)
    note(
        database,
        "replace",
        NOW + 4000,
        reason="Repaired",
        since=NOW + 3000,
        until=NOW + 4000,
        model_id="a" * 12,
    )
    assert selected(database)[1] == [(0, 299), (3600, 3899)]
    flash(database, 1, "a" * 12, NOW + 5000)
    assert selected(database)[1] == [(3600, 3899)]


def test_ratios_are_relearnt_for_a_person_or_for_a_replacement_that_the_node_took(database):
    note(
        database,
        "replace",
        NOW + 100,
        reason="Repaired",
        since=NOW + 50,
        until=NOW + 100,
        model_id="b" * 12,
    )
    flash(database, 1, "a" * 12, NOW + 200)
    flash(database, 2, "b" * 12, NOW + 300, ok=False)
    assert write(database, history.relearnt_since) == {}
    flash(database, 3, "b" * 12, NOW + 400)
    assert write(database, history.relearnt_since) == {"pier": NOW + 50}
    flash(database, 4, "a" * 12, NOW + 500)
    assert write(database, history.relearnt_since) == {}
    note(database, "relearn", NOW + 600)
    assert write(database, history.relearnt_since) == {"pier": NOW + 600}


def test_a_recording_longer_than_a_page_comes_whole(database):
    send(database, range(400))
    assert selected(database)[1] == [(0, 23_999)]


def test_an_order_ends_even_if_retention_has_deleted_its_first_signal(database):
    order = note(database, "record", minutes=20)
    send(database, range(15), order=order)
    assert write(database, retention.delete_some, "pier", NOW + 86400) == 15
    assert write(database, history.due_orders, NOW)["pier"].minutes == 5
    send(database, range(15, 20), order=order)
    assert write(database, history.due_orders, NOW) == {}


def test_retention_spares_the_waveform_of_an_alarm(database):
    send(database, range(3), cause=Cause.ALARM)
    send(database, range(2), start=NOW + 3600, cause=Cause.SAMPLE)
    assert write(database, retention.delete_some, "pier", NOW + 86400) == 2


def test_signal_from_before_a_flash_takes_the_channels_of_the_newest(database):
    for hour, channels in enumerate(
        [("1", "2"), ("1", "2", "3"), ("x", "y", "z"), ("x",), ("z", "y")]
    ):
        send(database, [0], start=NOW + 3600 * hour, channels=channels)
    selection, spans = selected(database)
    assert {each.channels for each in selection.recordings} == {("z", "y")}
    assert [first for first, _ in spans] == [0, 207_200, 14_400]
    assert selection.left_out == {"with other channels": 2}


def test_unordered_signal_is_bounded_and_told_while_ordered_signal_is_kept(database, monkeypatch):
    monkeypatch.setattr(raw_signal, "UNORDERED_BYTES_AT_ONCE", 2000)
    order = note(database, "record", minutes=20)
    send(database, range(20), order=order + 1)
    send(database, range(20), start=NOW + 3600, order=order)
    send(database, range(2), start=NOW + 7200, now=NOW + 86400)
    assert held_minutes(database) == [5, 20, 2]
    with database.reading() as connection:
        assert connection.execute(select(alerts.c.kind, alerts.c.times_raised)).all() == [
            ("raw_signal", 1)
        ]


def test_an_archives_signal_is_bounded_by_its_own_days(database, monkeypatch):
    monkeypatch.setattr(raw_signal, "UNORDERED_BYTES_AT_ONCE", 2000)
    monkeypatch.setattr(raw_signal, "ARCHIVE_BYTES_PER_DAY", 2000)
    for days_ago in (900, 899, 898, 900):
        send(database, range(4), start=NOW - days_ago * 86400)
    assert held_minutes(database) == [4, 1, 4, 4]
