import os
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_edge.sources.base import Layout
from spanwatch_edge.sources.columns import Columns
from spanwatch_edge.sources.lines import LineParser, open_command, open_serial
from spanwatch_edge.sources.live import LiveSource
from spanwatch_edge.sources.rate import RateMeter
from spanwatch_edge.sources.replay import Replay
from spanwatch_shared.errors import InputError
from tests.services import wait_for

SIGNAL = np.arange(150_000).reshape(-1, 3) % 1000


@pytest.mark.parametrize(
    "array",
    [
        SIGNAL.astype("f4"),
        SIGNAL.astype(">i2"),
        np.asfortranarray(SIGNAL),
        SIGNAL.T,
        SIGNAL.T.copy(),
    ],
)
def test_replay_reads_any_layout_of_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    source = Replay(tmp_path / "a.npy", 100, 2.0, 0, None)
    np.testing.assert_array_equal(
        np.concatenate([block.samples for block in iter(source.read, None)]), 2 * SIGNAL
    )


def test_replay_keeps_its_pace(tmp_path):
    np.save(tmp_path / "a.npy", SIGNAL)
    source, started = Replay(tmp_path / "a.npy", 100, 1.0, 1000, None), time.monotonic()
    assert sum(len(block.samples) for block in iter(source.read, None)) == len(SIGNAL)
    assert time.monotonic() - started >= 0.5


@pytest.mark.parametrize("keep", [0, 20, 1000])
def test_a_truncated_replay_is_refused(tmp_path, keep):
    np.save(path := tmp_path / "a.npy", SIGNAL)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match="not a whole"):
        Replay(path, 100, 1.0, 0, None)


@given(
    st.sampled_from(
        [b"1.5,-2\n", b"1.5 -2\r\n", b" 1.5\t-2e0\r", b"1,5;-2\n", b"1.5, -2,\n\n", b"1,5\t-2,0\n"]
    ),
    st.integers(1, 30),
)
def test_lines_give_the_same_samples_however_they_are_spelt_and_cut(line, size):
    text, parser = b"\xef\xbb\xbf# sensor 7\nx1,y1\n(m/s2)\n" + line * 5, LineParser(2)
    samples = np.concatenate(
        [parser.parse(text[at : at + size]) for at in range(0, len(text), size)]
    )
    assert samples.tolist() == [[1.5, -2]] * 5


def test_a_garbled_line_keeps_its_place_in_time():
    samples = LineParser(2).parse(b"1,2\n3\nx4,5\xff\n6,inf\n7,8\n")
    assert np.isfinite(samples).all(axis=1).tolist() == [True, False, False, False, True]


def test_a_heading_in_another_order_than_the_channels_is_a_fault_and_stays_one():
    assert LineParser(2, ["x", "z"]).parse(b"X,Z\n1,2\n").tolist() == [[1, 2]]
    parser = LineParser(2, ["x", "z"])
    for data in (b"Z,X\n1,2\n", b"3,4\n"):
        with pytest.raises(OSError, match="headed 'Z,X'"):
            parser.parse(data)


@pytest.mark.parametrize("true_hz", [98.3, 100.0, 125.0])
def test_the_true_rate_is_found_through_late_reads(true_hz):
    meter, rng = RateMeter(100), np.random.default_rng(1)
    for read in range(1, 6000):
        meter.count(5, 5 * read / true_hz + rng.exponential(0.01))
    assert meter.rate_hz == pytest.approx(true_hz, rel=2e-4)


def test_a_file_in_a_pipe_keeps_the_nominal_rate():
    meter = RateMeter(100)
    for second in range(100):
        meter.count(50_000, second)
    assert meter.rate_hz == 100


@pytest.mark.parametrize(
    ("ending", "cause"), [("exit 3", "status 3"), ("sleep 60", "no usable sample")]
)
def test_a_command_that_dies_or_stalls_is_a_fault_and_is_started_again(ending, cause):
    opener = partial(open_command, ["sh", "-c", f"echo 1 2; {ending}"], Columns(2, 1.0))
    source, started, blocks, faults = (
        LiveSource(Layout("it", None, 2, 100), opener, 0.5),
        time.monotonic(),
        [],
        set(),
    )
    while sum(len(block.samples) for block in blocks) < 2:
        blocks.append(source.read())
        faults.add(source.fault)
    elapsed_s = time.monotonic() - started
    assert not source.fault and any(cause in fault for fault in faults)
    assert 40 <= sum(block.lost for block in blocks) <= 100 * elapsed_s
    source.close()


def test_a_serial_port_is_read_from_its_first_whole_line_until_it_is_unplugged():
    sensor, port = os.openpty()
    source = LiveSource(
        Layout("port", None, 2, 100),
        partial(open_serial, os.ttyname(port), 115200, Columns(2, 10.0)),
        5,
    )
    source.read()
    os.write(sensor, b"5,9\r\n1,2\r\n")
    assert wait_for(lambda: source.read().samples.tolist()) == [[10, 20]]
    os.close(sensor)
    os.close(port)
    source.read()
    assert source.fault.startswith("port: ")


def test_a_trickle_is_not_taken_for_the_true_rate():
    meter = RateMeter(100)
    for second in range(40):
        meter.count(2, second)
    assert (meter.rate_hz, meter.trickle_hz) == (100, 2)
