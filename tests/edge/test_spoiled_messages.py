"""Whatever reaches a node is an `InputError` or a message that it can act on. Anything else would stop it."""

import base64
import hashlib
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spanwatch_edge.config import Config
from spanwatch_edge.updates import updater
from spanwatch_edge.updates.models import FlashRecord
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.captures import MAX_RECORD_MINUTES, RecordOrder
from spanwatch_shared.protocol.messages import Ack, Chunk, FlashOrder, FlashResult, decode, encode
from spanwatch_shared.protocol.signing import new_key_pair, sign, verify
from spanwatch_shared.protocol.topics import Kind
from tests.fuzzing import spoiled

PRIVATE, PUBLIC = new_key_pair()
BUNDLE = b"a bundle of some bytes"
ORDER = sign(
    FlashOrder("s", "n", 1, hashlib.sha256(BUNDLE).hexdigest(), len(BUNDLE), True), PRIVATE
)
CHUNK = encode(Chunk(1, 0, base64.b64encode(BUNDLE).decode()))
ACK = Ack("ab", 1.5, [1, 2], [3], [4])
RECORDING = RecordOrder(1, 20.0, 5.0)
RECORD = FlashRecord(ORDER.sha256, 1, "signed", FlashResult(1, True))
fuzz = settings(max_examples=200)


def taken(kind, payload):
    try:
        return decode(kind, payload)
    except InputError:
        return None


@pytest.mark.parametrize(
    "good", [ACK, RECORDING, ORDER, RECORD], ids=lambda each: type(each).__name__
)
def test_a_good_message_is_taken_with_or_without_an_unknown_field(good):
    assert (
        taken(type(good), encode(good))
        == taken(type(good), encode(good).replace(b"{", b'{"new":[1],', 1))
        == good
    )


@pytest.mark.parametrize(
    ("good", "change"),
    [
        (ACK, {"stored": ["1"]}),
        (ACK, {"time": 1e300}),
        (RECORDING, {"minutes": MAX_RECORD_MINUTES + 1}),
        (RECORDING, {"minutes_per_hour": 0}),
        (ORDER, {"sha256": "../model"}),
        (ORDER, {"size": -1}),
        (RECORD, {"active": "../model"}),
    ],
)
def test_a_value_that_the_node_could_not_act_on_is_refused(good, change):
    assert taken(type(good), json.dumps(json.loads(encode(good)) | change).encode()) is None


@fuzz
@given(spoiled(encode(ACK)))
def test_a_spoiled_ack_is_refused_or_holds_numbers(payload):
    if ack := taken(Ack, payload):
        assert (
            all(isinstance(seq, int) for seq in {*ack.stored, *ack.rejected})
            and abs(ack.time - 0.5) < 1e12
        )


@fuzz
@given(spoiled(encode(RECORDING)))
def test_a_spoiled_order_to_record_is_refused_or_bounded(payload):
    if order := taken(RecordOrder, payload):
        assert 0 <= order.minutes / order.minutes_per_hour <= MAX_RECORD_MINUTES


@fuzz
@given(spoiled(encode(ORDER)))
@example(encode(ORDER))
def test_only_the_order_that_was_signed_passes_its_check(payload):
    order = taken(FlashOrder, payload)
    if order == ORDER:
        verify(order, PUBLIC)
    elif order and replace(order, signature=ORDER.signature) != ORDER:
        with pytest.raises(InputError, match="sign"):
            verify(order, PUBLIC)


@fuzz
@given(spoiled(encode(RECORD)))
def test_a_spoiled_record_of_flashes_is_refused_or_names_a_bundle(payload):
    if record := taken(FlashRecord, payload):
        assert len(bytes.fromhex(record.active)) in (0, 32) and 0 <= record.counter < 2**53


@fuzz
@given(st.lists(spoiled(CHUNK), max_size=3))
@example([])
def test_spoiled_chunks_give_the_signed_bytes_or_a_refusal(payloads):
    def answer(_kind, _fetch):
        for payload in [*payloads, CHUNK]:
            if taken(Chunk, payload):
                uplink.handlers[Kind.CHUNK](payload)

    uplink = SimpleNamespace(handlers={}, publish=answer)
    taker = updater.Updater(Config(), SimpleNamespace(record=FlashRecord()), uplink, None)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("FETCH_PACE_S", 0), ("FETCH_AGAIN_S", 0), ("MOST_FETCHES", 4)):
            patch.setattr(updater, name, value)
        try:
            outcome = taker._download(ORDER)
        except (InputError, updater._WithdrawnError):
            outcome = None
    chunks = [chunk for payload in payloads if (chunk := taken(Chunk, payload))]
    misled = any(
        (chunk.counter, chunk.offset) == (1, 0) and chunk != decode(Chunk, CHUNK)
        for chunk in chunks
    )
    assert outcome == BUNDLE or (misled and outcome is None)
