"""Whatever a node sends is refused, or stored and can be read back. Anything else would stop ingest for all."""

import secrets
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from spanwatch_host.hub.services.ingest.decoding import MALFORMED, read_batch, read_message
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import entries, nodes, raw_signal, reports
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.messages import (
    Ack,
    Alert,
    Fetch,
    FlashResult,
    NewerFormatError,
    Run,
    Status,
    decode,
    encode,
)
from spanwatch_shared.protocol.topics import Kind
from tests.fuzzing import spoiled
from tests.host.hub.storing import ALARM, NOW, pack, write
from tests.rig import a_batch, a_report, an_entry

BODIES = {
    Kind.REPORTS: a_report(),
    Kind.ALERTS: ALARM,
    Kind.RESULTS: FlashResult(1, False, "No room."),
    Kind.CAPTURES: Piece(Cause.RECORD, 1, 2, 0.5, 100.0, *quantise(np.eye(3)), 4.0, True, 1),
}
RUN = Run("ab", 1, "aa", "bb")
GOOD = {kind: a_batch(RUN, [an_entry(1, body, time=NOW)]) for kind, body in BODIES.items()}
STATUS = Status(True, "1", None, "ab", "numpy", 1, None, 1.0, 2.0, 3, {"corrupt": 1}, RUN, NOW, 5.0)
fuzz = settings(max_examples=150, suppress_health_check=list(HealthCheck))


def taken(read, *arguments):
    try:
        return read(*arguments)
    except (*MALFORMED, NewerFormatError):
        return None


def stored_bodies(database, node, kind):
    if kind is Kind.REPORTS:
        return [each.body for _, page in reports.in_order(database, node, Report) for each in page]
    if kind is Kind.ALERTS:
        return [
            msgspec.convert(each, Alert)
            for each in write(database, entries.latest_alerts, node, None)
        ]
    with database.reading() as connection:
        captures = raw_signal.list_captures(connection, node)
        assert all(datetime.fromtimestamp(each["end"], UTC).year >= 1969 for each in captures)
        rows = [
            row
            for each in captures
            for row in raw_signal.read_pieces(connection, node, each["id"], -1, 9)
        ]
    return [msgspec.json.decode(row["piece"], type=Piece) for row in rows]


@pytest.mark.parametrize("kind", BODIES)
def test_a_good_batch_is_taken_and_one_with_a_wrong_type_is_not(kind):
    batch, bad = read_batch("pier", kind, GOOD[kind])
    assert ([each.body for each in batch.entries], bad) == ([BODIES[kind]], [])
    assert read_batch("pier", kind, GOOD[kind].replace(b'"synced"', b"5"))[1] == [1]
    assert taken(read_batch, "pier", kind, GOOD[kind].replace(b'"ab"', b"5")) is None


@fuzz
@given(
    st.sampled_from(list(BODIES)).flatmap(
        lambda kind: st.tuples(st.just(kind), spoiled(GOOD[kind]))
    )
)
@example((Kind.REPORTS, GOOD[Kind.REPORTS]))
@example((Kind.CAPTURES, GOOD[Kind.CAPTURES]))
def test_a_spoiled_batch_is_refused_or_stored_and_read_back_the_same(database, case):
    (kind, payload), node = case, secrets.token_hex(4)
    if (found := taken(read_batch, node, kind, payload)) is None:
        return
    batch, bad = found
    assert decode(
        Ack, encode(Ack(batch.run.id, NOW, rejected=[seq for seq in bad if seq is not None]))
    )
    write(database, nodes.mark_heard, [node], NOW)
    write(database, EntryWriter().store, [batch], NOW)
    pack(database)
    if kind is not Kind.RESULTS:
        assert stored_bodies(database, node, kind) == [each.body for each in batch.entries]
    assert write(database, nodes.list_nodes, NOW, node)


@settings(fuzz, max_examples=400)
@given(spoiled(encode(BODIES[Kind.CAPTURES])))
@pytest.mark.filterwarnings("error")
def test_a_piece_that_is_taken_has_samples_that_a_build_can_use(payload):
    if piece := taken(msgspec.json.Decoder(Piece).decode, payload):
        assert not np.isinf(piece.samples().astype(np.float32)).any()
        assert max(piece.age_s, piece.position / piece.rate_hz) < 30 * 86400


def test_a_good_status_and_fetch_are_taken():
    assert [read_message(type(each), encode(each)) for each in (STATUS, Fetch(1, 16))] == [
        STATUS,
        Fetch(1, 16),
    ]


@fuzz
@given(spoiled(encode(STATUS)))
@example(encode(STATUS))
def test_a_spoiled_status_is_refused_or_stored(database, payload):
    if (status := taken(read_message, Status, payload)) and status.version:
        write(database, nodes.store_statuses, {"pier": status}, NOW)
        write(database, EntryWriter().note_status, "pier", status, NOW)
        assert msgspec.convert(write(database, nodes.list_nodes, NOW)[0].status, Status) == status


@fuzz
@given(spoiled(encode(Fetch(1, 16))))
def test_a_spoiled_fetch_is_refused_or_names_a_place_in_a_file(payload):
    if fetch := taken(read_message, Fetch, payload):
        assert 0 <= fetch.offset < 2**53
