"""Rows that name each of their values, as Arduino's sketches print them."""

import numpy as np
import pytest

import spanwatch as sw
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY
from tests.host.recordings.test_order_of_trust import NOISE, in_g, written


@pytest.mark.parametrize(
    "row",
    [
        "X:{},Y:{}",
        "X:{}\tY:{}",
        "X:{} Y:{}",
        "X: {}, Y: {}",
        "X: {}\tY: {}",
        "X={};Y={}",
        "X = {}, Y = {}",
    ],
)
@pytest.mark.parametrize("title", [[], ["Sensor found"]])
def test_keys_before_the_values_name_the_channels(tmp_path, row, title):
    lines = [*title, *map(row.format, NOISE[0], NOISE[1])]
    [recording] = sw.read(written(tmp_path, lines), unit="g", rate_hz=100)
    assert recording.channels == ("X", "Y")
    np.testing.assert_allclose(in_g(recording, "Y"), NOISE[1])


def test_a_row_with_other_keys_is_refused(tmp_path):
    lines = [f"X:{x},Y:{y}" for x, y in NOISE[:2].T]
    lines[150] = "Y:0.5,X:0.1"
    with pytest.raises(InputError, match="line 151"):
        sw.read(written(tmp_path, lines), unit="g", rate_hz=100)


@pytest.mark.parametrize(
    ("row", "channels"),
    [
        ("X: {}  Y: {}  Z: {}  m/s^2 ", ("X", "Y", "Z")),
        ("X: {} \tY: {} \tZ: {} m/s^2", ("X", "Y", "Z")),
        ("x={}m/s2; y={}m/s2; z={}m/s2", ("x", "y", "z")),
        ("X: {}, Y: {}, Z: {} m/s^2, Temp: 21.5 C", ("X", "Y", "Z")),
        (
            "Accel X: {}, Y: {}, Z: {} m/s^2, Rotation X: {}, Y: 0.1, Z: 0.2 rad/s",
            ("Accel X", "Accel Y", "Accel Z"),
        ),
    ],
)
def test_a_sensors_axes_share_the_words_about_them(tmp_path, row, channels):
    [recording] = sw.read(written(tmp_path, list(map(row.format, *NOISE))), rate_hz=100)
    assert recording.channels == channels
    for channel, values in zip(channels, NOISE, strict=False):
        np.testing.assert_allclose(in_g(recording, channel) * GRAVITY, values, rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "row"), [("x,y,z,note", "{},{},{},gain=2"), ("note,x,y,z", "gain=2,{},{},{}")]
)
def test_a_setting_in_each_row_does_not_take_the_headers_place(tmp_path, header, row):
    lines = [header, *map(row.format, *NOISE[:3])]
    [recording] = sw.read(written(tmp_path, lines), unit="g", rate_hz=100)
    assert recording.channels == ("x", "y", "z")
    np.testing.assert_allclose(in_g(recording, "x"), NOISE[0], rtol=1e-6)
