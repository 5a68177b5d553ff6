"""The ADXL355 and the M-A352, on fakes."""

import fcntl
import os
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_edge.config import Config
from spanwatch_edge.sources import rate
from spanwatch_edge.sources.choice import open_source
from spanwatch_edge.sources.epson import PacketReader
from spanwatch_shared.errors import InputError
from tests.fake_sensors import FakeAdxl355, FakeEpson, epson_packet
from tests.services import wait_for

ADXL_COUNT = 38245e-9
"""In m/s², as the kernel's driver has it."""


@pytest.fixture
def adxl(tmp_path, monkeypatch):
    chip = FakeAdxl355()
    monkeypatch.setattr(fcntl, "ioctl", chip.ioctl)
    (tmp_path / "spidev").touch()
    with closing(open_source(Config(adxl355=str(tmp_path / "spidev")))) as source:
        assert len(source.read().samples) == 0 and not source.fault
        yield chip, source


def next_block(source):
    return wait_for(lambda: len((block := source.read()).samples) and block, every_s=0)


def test_an_adxl355_is_set_up_and_gives_its_samples_and_temperature(adxl):
    chip, source = adxl
    assert (chip.registers[0x28], chip.registers[0x2C] & 3, chip.registers[0x2D]) == (5, 1, 0)
    chip.measure(*(counts := [1, -1, 256_000, -(2**19), 2**19 - 1, 0]))
    block = next_block(source)
    np.testing.assert_allclose(block.samples.ravel(), np.multiply(counts, ADXL_COUNT), rtol=1e-4)
    assert (block.rate_hz, block.temperature_c) == (125, pytest.approx(5))
    source.close()
    assert chip.registers[0x2D] == 1


def test_a_fifo_that_starts_inside_a_sample_never_swaps_axes(adxl):
    chip, source = adxl
    chip.measure(8, 9, 1, 2, 3, 4, first_axis=1)
    assert np.rint(next_block(source).samples / ADXL_COUNT).tolist() == [[1, 2, 3]]
    chip.measure(5, 6, 7, first_axis=1)
    assert np.rint(next_block(source).samples / ADXL_COUNT).tolist() == [[4, 5, 6]]


def test_an_overrun_of_the_fifo_is_a_gap_and_the_signal_goes_on(adxl):
    chip, source = adxl
    chip.measure(*range(3 * 33))
    assert np.isnan(next_block(source).samples).all()
    chip.measure(1, 2, 3)
    assert np.rint(next_block(source).samples / ADXL_COUNT).tolist() == [[1, 2, 3]]


def test_the_fifo_is_emptied_while_the_node_is_busy(adxl):
    chip, source = adxl
    for _ in range(3):
        chip.measure(*range(90))
        wait_for(lambda: not chip.fifo)
    chip.measure(0, 0, 0)
    wait_for(lambda: not chip.fifo)
    samples = source.read().samples
    assert len(samples) >= 90 and np.isfinite(samples).all()


def test_the_true_rate_of_an_adxl355_is_measured(adxl, monkeypatch):
    """A clock that the test winds stands in for a chip that runs 1.6% slow."""
    chip, source = adxl
    count, clock = rate.RateMeter.count, iter(np.arange(1, 10_000) / 123)
    monkeypatch.setattr(rate, "SETTLE_S", 1.0)
    monkeypatch.setattr(
        rate.RateMeter,
        "count",
        lambda meter, n, _: count(meter, n, [next(clock) for _ in range(n)][-1]),
    )
    for _ in range(45):
        chip.measure(*range(90))
        block = next_block(source)
    assert block.rate_hz == pytest.approx(123)


def test_an_unplugged_adxl355_is_a_fault_until_it_is_back(adxl):
    chip, source = adxl
    chip.plugged_in = False
    assert "its id reads ff ff ff" in wait_for(lambda: source.read() and source.fault)
    chip.plugged_in = True
    wait_for(lambda: (chip.measure(1, 2, 3), source.read()) and not source.fault)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adxl355": "a", "rate": 100}, "31.25, 62.5, 125"),
        ({"epson": "a", "channels": ["x"]}, "three axes"),
        ({"epson": "a", "rate": 1000, "baud": 115200}, "do not fit"),
        ({"iio": "a"}, "Set `rate`"),
    ],
)
def test_settings_that_a_sensor_cannot_have_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        open_source(Config(**settings))


def test_a_file_that_is_no_spi_device_is_a_fault(tmp_path):
    (tmp_path / "a").touch()
    source = open_source(Config(adxl355=str(tmp_path / "a")))
    source.read()
    assert "not an SPI device" in source.fault


def test_an_epson_is_set_up_and_gives_its_samples_and_temperature():
    sensor = FakeEpson()
    with closing(open_source(Config(epson=sensor.device))) as source:
        source.read()
        assert not source.fault and (sensor.windows[1][5], sensor.windows[1][6]) == (4, 8)
        wait_for(lambda: sensor.sampling)
        sensor.send(b"".join(epson_packet([2**24, -(2**23), 0], 20 * n) for n in range(20)))
        block = next_block(source)
    np.testing.assert_allclose(block.samples[-1], [9.80665, -4.903325, 0])
    assert (block.rate_hz, block.temperature_c) == (200, pytest.approx(15, abs=0.01))
    wait_for(lambda: not sensor.sampling)
    sensor.unplug()


def test_another_epson_and_a_silent_port_are_faults_that_say_so():
    sensor, silent = FakeEpson(b"G366"), os.openpty()
    for device, cause in (
        (sensor.device, "'G366', not an A352"),
        (os.ttyname(silent[1]), "answers at 460800 baud"),
    ):
        source = open_source(Config(epson=device))
        source.read()
        assert cause in source.fault
    sensor.unplug()
    for descriptor in silent:
        os.close(descriptor)


@given(
    st.sets(st.integers(20, 98), max_size=9),
    st.integers(0, 21),
    st.integers(1, 300),
    st.sampled_from([1, 20, 80]),
)
def test_spoilt_packets_are_gaps_in_their_places_however_the_bytes_are_cut(spoilt, at, size, step):
    counts = np.random.default_rng(0).integers(-(2**27), 2**27, (100, 3))
    packets = [bytearray(epson_packet(each, 65_000 + step * n)) for n, each in enumerate(counts)]
    for n in spoilt:
        packets[n][at : at + 1] = b"" if n % 2 else bytes([packets[n][at] ^ 0x10])
    data, reader = b"\x80\r" + b"".join(packets), PacketReader(200)
    samples = np.concatenate(
        [reader.parse(data[start : start + size]) for start in range(0, len(data), size)]
    )
    expected = counts * 9.80665 / 2**24
    expected[list(spoilt)] = np.nan
    np.testing.assert_allclose(samples, expected)
