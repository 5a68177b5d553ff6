import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import (
    Ack,
    Alert,
    FlashOrder,
    NewerFormatError,
    Severity,
    decode,
    encode,
)
from spanwatch_shared.protocol.topics import check_name

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4
)


@given(
    st.builds(
        Alert, st.text(), st.sampled_from(Severity), st.text(), st.none() | st.sampled_from(State)
    )
)
def test_a_message_survives_the_wire(alert):
    assert decode(Alert, encode(alert)) == alert


def test_defaults_are_left_out_and_unknown_fields_ignored():
    assert json.loads(encode(Ack("ab", 1.5, stored=[3]))) == {
        "v": 1,
        "run": "ab",
        "time": 1.5,
        "stored": [3],
    }
    assert decode(Ack, b'{"v":1,"run":"ab","time":2,"colour":"red"}') == Ack("ab", 2.0)


@given(st.sampled_from(["v", "site", "counter", "sha256", "size", "force"]), JSON)
def test_any_value_in_any_field_decodes_or_is_an_input_error(name, value):
    fields = json.loads(encode(FlashOrder("s", "n", 1, "", 0))) | {name: value}
    with suppress(InputError):
        order = decode(FlashOrder, json.dumps(fields).encode())
        assert (
            isinstance(order.counter, int) and order.counter >= 0 and len(order.sha256) in (0, 64)
        )


@pytest.mark.parametrize(
    "payload", [b"", b"\xff", b"[]", b"[" * 100_000, b" " * 300_000, b'{"v":1}'], ids=len
)
def test_malformed_payloads_are_input_errors(payload):
    with pytest.raises(InputError):
        decode(Ack, payload)


def test_a_newer_format_is_told_apart():
    with pytest.raises(NewerFormatError):
        decode(Ack, b'{"v":2}')


@pytest.mark.parametrize("name", ["", "a/b", "a+", "#", "..", "hub", "a b", "a\n", "a:b", "x" * 65])
def test_names_that_would_escape_a_topic_or_file_are_refused(name):
    with pytest.raises(InputError):
        check_name(name, "node's id")
