"""IIO capture, on a fake of the kernel's files."""

import os
import random
import struct
from contextlib import ExitStack, closing

import numpy as np
import pytest

from spanwatch_edge import check
from spanwatch_edge.config import Config
from spanwatch_edge.sources import iio
from spanwatch_edge.sources.choice import open_source
from spanwatch_edge.sources.iio_scans import ScanFormat, parse_type
from tests.fake_sensors import fake_iio

ADXL355 = (
    {f"accel_{axis}": "be:s20/32>>4" for axis in "xyz"}
    | {"temp": "be:s12/16>>0", "timestamp": "le:s64/64>>0"},
    {
        "in_accel_scale": "0.000038245",
        "in_accel_sampling_frequency": "4000.000000",
        "in_temp_scale": "-110.497238",
        "in_temp_offset": "-2111.250000",
        "current_timestamp_clock": "realtime",
    },
)
BARE = (
    {"anglvel_x": "le:s16/16>>0", "accel_z": "le:u12/16>>4", "accel_x": "le:u12/16>>4"},
    {
        "in_accel_scale": 0.01,
        "in_accel_z_scale": 0.02,
        "in_accel_offset": -2048,
        "in_temp_input": 21500,
    },
)


@pytest.fixture
def plug(tmp_path, monkeypatch):
    monkeypatch.setattr(iio, "DEVICES", tmp_path / "sys")
    monkeypatch.setattr(iio, "DEVICE_FILES", tmp_path / "dev")
    with ExitStack() as stack:

        def plug(device, *, modern=True, name="chip", **settings):
            stack.callback(os.close, scans := fake_iio(tmp_path, name, *device, modern=modern))
            source = stack.enter_context(
                closing(open_source(Config(**{"iio": name, "rate": 125, **settings})))
            )
            source.read()
            return source, lambda data: os.write(scans, data) and source.read()

        yield plug


def adxl355_scan(number, period_ns=8_100_000, late_ns=0):
    axes = [(count << 4 | 0xF) & 0xFFFFFF for count in (number, -number, 256_000)]
    return struct.pack(">3IH2x", *axes, 1885) + struct.pack(
        "<q", 10**15 + number * period_ns + late_ns
    )


def test_a_device_is_set_up_and_gives_metres_per_s2_and_its_temperature(plug, tmp_path):
    source, send = plug(ADXL355)
    names = (
        "trigger/current_trigger",
        "in_accel_sampling_frequency",
        "current_timestamp_clock",
        "buffer0/enable",
    )
    device = tmp_path / "sys/iio:device3"
    assert [(device / name).read_text().strip() for name in names] == [
        "chip-dev3",
        "125",
        "monotonic",
        "1",
    ]
    block = send(adxl355_scan(1) + adxl355_scan(2)[:5])
    np.testing.assert_allclose(block.samples, [[38245e-9, -38245e-9, 9.79072]])
    assert block.temperature_c == pytest.approx(25, abs=1e-3)
    assert send(adxl355_scan(2)[5:]).samples[0, 0] == pytest.approx(2 * 38245e-9)
    source.close()
    assert (device / "buffer0/enable").read_text() == "0\n"


def test_timestamps_tell_lost_scans_from_a_slow_clock_and_late_interrupts(plug):
    _, send = plug(ADXL355)
    kept = [n for n in range(1000) if n != 300 and not 500 <= n < 900]
    scans = [adxl355_scan(n, late_ns=4_000_000 * (n == 50)) for n in kept]
    samples = np.concatenate([send(b"".join(part)).samples for part in (scans[:300], scans[300:])])
    assert np.flatnonzero(np.isfinite(samples[:, 0])).tolist() == kept


def test_an_old_kernel_with_a_timer_no_timestamps_and_two_axes(plug, tmp_path):
    _, send = plug(BARE, modern=False, channels=["x", "z"], iio="iio:device3", iio_trigger="timer")
    assert (tmp_path / "sys/iio:device3/scan_elements/in_anglvel_x_en").read_text() == "0\n"
    assert (tmp_path / "sys/trigger2/sampling_frequency").read_text() == "125\n"
    block = send(scan := struct.pack("<2H", 2148 << 4, 2047 << 4))
    assert (block.samples.tolist(), block.temperature_c) == ([[-0.01, 2.0]], 21.5)
    length = int((tmp_path / "sys/iio:device3/buffer/length").read_text())
    assert np.isfinite(send(scan * (length - 1)).samples).all()
    samples = send(scan * length).samples
    assert np.isfinite(samples[:length]).all() and np.isnan(samples[length]).all()


@pytest.mark.parametrize(
    ("device", "settings", "cause"),
    [
        (ADXL355, {"iio": "chop"}, "which has other (iio:device0), chip (iio:device3)"),
        (ADXL355, {"iio_trigger": "none"}, "nothing is named none"),
        (BARE, {}, "its axes are x, z"),
        (({"accel_x": "le:s12/16>>8"}, BARE[1]), {"channels": ["x"]}, "not a type of IIO channel"),
        (({"accel_x": "le:s12/16>>0"}, {}), {"channels": ["x"]}, "no scale"),
    ],
)
def test_a_device_that_cannot_be_used_is_a_fault_that_says_why(plug, device, settings, cause):
    assert cause in plug(device, **settings)[0].fault


@pytest.mark.parametrize(
    ("rate_hz", "sensor_hz"), [(125, 125), (100, 125), (20, None), (5000, None)]
)
def test_under_a_timer_the_sensor_is_slowed_against_aliasing(
    plug, tmp_path, monkeypatch, rate_hz, sensor_hz
):
    offered = {
        "in_accel_sampling_frequency_available": "4000.000000 250.000000 125.000000 62.500000"
    }
    write = iio._write
    monkeypatch.setattr(iio, "_write", lambda path, value: value == "5000" or write(path, value))
    source, _ = plug((ADXL355[0], ADXL355[1] | offered), iio_trigger="timer", rate=rate_hz)
    if sensor_hz:
        assert (
            float((tmp_path / "sys/iio:device3/in_accel_sampling_frequency").read_text())
            == sensor_hz
        )
    assert ("set `rate` to one of 4000" in source.fault) == (sensor_hz is None)


@pytest.mark.parametrize("scale", ["0.000370", "0.003632"])
def test_the_sca3300_gives_metres_per_s2_whichever_unit_its_driver_uses(plug, scale):
    device = (
        {"accel_z": "le:s16/16>>0"},
        {"in_accel_scale": scale, "in_accel_filter_low_pass_3db_frequency": 70},
    )
    _, send = plug(device, name="sca3300", channels=["z"], iio_trigger="timer", rate=200)
    assert send(struct.pack("<h", 2700)).samples[0, 0] == pytest.approx(9.80665, rel=0.002)


def test_a_timer_too_slow_for_a_sensors_filter_is_a_fault(plug):
    device = (
        {"accel_z": "le:s16/16>>0"},
        {"in_accel_scale": 1, "in_accel_filter_low_pass_3db_frequency": 70},
    )
    assert "set `rate` to 140 or more" in plug(device, channels=["z"], iio_trigger="timer")[0].fault


@pytest.mark.parametrize(("scale", "verdict"), [("0.000038245", "ok"), ("0.0000039", "FAIL")])
def test_check_finds_a_driver_whose_scale_is_in_g(plug, tmp_path, scale, verdict):
    scans = fake_iio(tmp_path, "chip", ADXL355[0], ADXL355[1] | {"in_accel_scale": scale})
    scan = struct.Struct(">3IH2x")
    for number in range(800):
        counts = (number % 2, number % 3, 256_000 + number % 5)
        os.write(
            scans,
            scan.pack(*(count << 4 for count in counts), 1885)
            + struct.pack("<q", number * 8_000_000),
        )
    findings = check.check_node(Config(id="a", iio="chip", rate=125, state=tmp_path / "state"))
    sensor = next(each for each in findings if each.part == "sensor")
    os.close(scans)
    assert sensor.verdict == verdict and ("is 0.102 g" in sensor.message) == (verdict == "FAIL")


def test_a_rate_that_the_driver_rounds_is_a_fault(plug, monkeypatch):
    write = iio._write
    monkeypatch.setattr(
        iio, "_write", lambda path, value: write(path, 104 if "sampling" in path.name else value)
    )
    assert "set `rate` to one of 104" in plug(ADXL355, rate=100)[0].fault


def test_any_layout_of_scan_is_decoded_as_a_c_struct_holds_it():
    draw = random.Random(0)
    for _ in range(500):
        types, expected, data, largest = {}, {}, b"", 1
        for name in "abcde"[: draw.randint(1, 5)]:
            size, repeat, order, sign = map(
                draw.choice, ([1, 2, 4, 8], [1, 1, 2, 4], ["big", "little"], "su")
            )
            bits = draw.randint(1, 8 * size)
            shift, stored = draw.randint(0, 8 * size - bits), draw.getrandbits(8 * size)
            types[name] = parse_type(
                f"{order[0]}e:{sign}{bits}/{8 * size}{f'X{repeat}' * (repeat > 1)}>>{shift}\n"
            )
            value = (stored >> shift) % 2**bits
            expected[name] = [value - 2**bits * (sign == "s" and value >= 2 ** (bits - 1))] * 2
            data += (
                draw.randbytes(-len(data) % (size * repeat)) + stored.to_bytes(size, order) * repeat
            )
            largest = max(largest, size * repeat)
        decoded = ScanFormat(types).decode((data + draw.randbytes(-len(data) % largest)) * 2)
        assert {name: values.tolist() for name, values in decoded.items()} == expected


def test_a_mutated_type_is_refused_or_can_be_decoded():
    draw, accepted = random.Random(0), 0
    for _ in range(20_000):
        text = list(draw.choice(["le:s12/16>>4", "be:u20/32X2>>0", "le:s64/64"]))
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(text))
            text[at : at + draw.randint(0, 1)] = draw.choices(
                "0123456789blesuX>/:- \n\0٣", k=draw.randint(0, 2)
            )
        try:
            kind = parse_type("".join(text))
        except ValueError as error:
            assert "not a type of IIO channel" in str(error)
            continue
        accepted += 1
        ones = ScanFormat({"a": kind}).decode(b"\xff" * kind.size)["a"]
        assert ones.tolist() == [-1 if kind.signed else 2**kind.bits - 1]
    assert 1000 < accepted < 10_000
