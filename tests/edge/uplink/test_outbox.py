import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_edge.uplink.outbox import OUTBOX_FILE, Outbox
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import Kind


def entries(numbers, kind="reports", subject="", run=b'{"id":"a"}'):
    return [OutboxEntry(kind, subject, run, seq, b"%0400d" % seq) for seq in numbers]


def without_page(data, page):
    return data[: 4096 * page] + bytes(4096) + data[4096 * (page + 1) :]


def drain(outbox, kind=Kind.REPORTS):
    found = []
    while batch := outbox.oldest(kind, 100):
        found += [entry.seq for entry in batch.entries.values()]
        outbox.forget(batch, batch.entries)
    return found


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "deliver", "restart"]), st.integers(1, 9)), max_size=20
    )
)
def test_the_outbox_holds_exactly_what_was_not_delivered(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("outbox")
    outbox, waiting, made = Outbox(folder, 10**8, pytest.fail), [], 0
    for step, count in steps:
        if step == "add":
            outbox.add(entries(range(made, made + count)))
            waiting, made = [*waiting, *range(made, made + count)], made + count
        elif step == "restart":
            outbox.close()
            outbox = Outbox(folder, 10**8, pytest.fail)
        elif batch := outbox.oldest(Kind.REPORTS, count):
            answered = list(batch.entries)[::2]
            outbox.forget(batch, answered)
            waiting = [
                seq for seq in waiting if seq not in {batch.entries[row].seq for row in answered}
            ]
        assert len(outbox) == len(waiting)
    assert drain(outbox) == waiting


def test_a_batch_holds_one_run(tmp_path):
    outbox = Outbox(tmp_path, 10**8, pytest.fail)
    outbox.add(entries([1, 2]) + entries([1], run=b'{"id":"b"}'))
    assert len(outbox.oldest(Kind.REPORTS, 100).entries) == 2


def test_a_full_outbox_thins_old_reports_and_keeps_alerts(tmp_path):
    said = []
    outbox = Outbox(tmp_path, 200_000, said.append)
    outbox.add(entries([9001, 9002, 9003], "alerts", "damage"))
    for start in range(0, 2000, 10):
        outbox.add(entries(range(start, start + 10)))
    kept = drain(outbox)
    assert kept[0] == 0 and kept[-100:] == list(range(1900, 2000)) and len(kept) < 500
    assert outbox.dropped == {"thinned_reports": 2000 - len(kept)}
    assert said[-1].message.startswith(f"{2000 - len(kept)} old reports were thinned")
    assert drain(outbox, Kind.ALERTS) == [9001, 9002, 9003]


def test_last_of_all_it_merges_alerts_but_keeps_each_subject(tmp_path):
    outbox = Outbox(tmp_path, 100_000, lambda _: None)
    outbox.add(
        entries(range(200), "alerts", "fault")
        + entries([200], "alerts", "damage")
        + entries(range(201, 400), "alerts", "fault")
    )
    assert drain(outbox, Kind.ALERTS) == [0, 200, 399]
    assert outbox.dropped == {"merged_alerts": 397}


@pytest.mark.parametrize(
    ("damage", "fewest_saved"),
    [
        (lambda data: b"junk" * 5000, 0),
        (lambda data: data[:200_000] + b"\xff" * 8192 + data[208_192:], 960),
        (lambda data: data[: len(data) // 2], 400),
        (lambda data: without_page(data, data.rindex(b"%0400d" % 1) // 4096), 980),
        (lambda data: without_page(data, data.rindex(b"%0400d" % 999) // 4096), 980),
        (lambda data: data.replace(b"%0400d" % 500, b"1%0399d" % 500), 999),
    ],
)
def test_a_corrupt_outbox_gives_up_what_it_can_and_says_so(tmp_path, damage, fewest_saved):
    outbox, said = Outbox(tmp_path, 10**8, pytest.fail), []
    outbox.add(entries(range(1000)))
    outbox.close()
    path = tmp_path / OUTBOX_FILE
    path.write_bytes(damage(path.read_bytes()))
    outbox = Outbox(tmp_path, 10**8, said.append)
    outbox.add(entries([5000]))
    *saved, new = drain(outbox)
    assert new == 5000 and fewest_saved <= len(saved) < 1000 and saved == sorted(set(saved))
    assert ["corrupt" in alert.message for alert in said] == [True]


def test_a_newer_outbox_is_refused_and_left_alone(tmp_path):
    database = sqlite3.connect(tmp_path / OUTBOX_FILE)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (tmp_path / OUTBOX_FILE).read_bytes()
    with pytest.raises(InputError, match="Upgrade"):
        Outbox(tmp_path, 10**8, pytest.fail)
    assert (tmp_path / OUTBOX_FILE).read_bytes() == before


def test_the_log_shrinks_again_after_a_large_transaction(tmp_path):
    outbox = Outbox(tmp_path, 100_000_000, lambda alert: None)
    for count in (1000, 1, 1):
        outbox.add([OutboxEntry("reports", "", b"r", seq, bytes(10_000)) for seq in range(count)])
    assert (tmp_path / "outbox.db-wal").stat().st_size <= 5_000_000
    outbox.close()
