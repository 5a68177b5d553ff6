"""Columns and rows that are no accelerations of one sensor, although they look like them."""

import numpy as np
import pytest
from scipy.io import savemat

from spanwatch_host.reading import delimited
from spanwatch_host.recordings import ReadOptions, open_recordings, scaling
from spanwatch_shared.errors import InputError
from tests.host.recordings.test_table_layouts import (
    COUNT,
    SPIN,
    START,
    TIMED,
    TIMES,
    VALUES,
    XYZ,
    in_g,
    long_rows,
    read,
)

UNIX = round(START.timestamp())
WITH_THREE_MORE = [f"{row},{spin}" for row, spin in zip(TIMED, SPIN, strict=True)]


@pytest.mark.parametrize(
    ("header", "count"),
    [
        ("t,x,y,z,wx,wy,wz", 3),
        ("t,x,y,z,rotationRateX,q0,rms", 3),
        ("t,AcX,AcY,AcZ,GyX,GyY,GyZ", 3),
        ("t,X (g),Y (g),Z (g),Mag X (G),weight (g),gravityZ (g)", 3),
        ("t,x,y,z,x2,pier_y,ch6", 6),
        ("t,Magog (g),a (g),b (g),c (g),acceleration with gravity (g),e (g)", 6),
    ],
)
def test_only_accelerations_are_channels(tmp_path, header, count):
    recording = read(tmp_path, [header, *WITH_THREE_MORE])
    assert len(recording.channels) == count and len(next(recording.blocks()).others) == 6 - count
    np.testing.assert_allclose(in_g(recording)[:, :3], VALUES)


@pytest.mark.parametrize(
    "lines",
    [
        [
            "secs,nsecs,x,y,z",
            *(f"{UNIX + n // 100},{n % 100 * 10**7},{row}" for n, row in enumerate(XYZ)),
        ],
        [
            "time,millis,x,y,z",
            *(f"{UNIX + n // 100},{n % 100 * 10},{row}" for n, row in enumerate(XYZ)),
        ],
        [
            "Time (UTC+2),x,y,z",
            *(f"2026-05-14 20:{t:%M:%S.%f},{row}" for t, row in zip(TIMES, XYZ, strict=True)),
        ],
        [
            "Time (UTC+2),x,y,z",
            *(f"{t.isoformat('T', 'milliseconds')},{r}" for t, r in zip(TIMES, XYZ, strict=True)),
        ],
        ["Channel,Type,Rate,Gain,Offset,Unit", "x,a,b,,,g", "DATA", "Time,x,y,z"]
        + [f"{UNIX + n / 100},{row}" for n, row in enumerate(XYZ)],
    ],
)
def test_the_start_and_rate_are_right(tmp_path, lines):
    recording = read(tmp_path, lines)
    assert (recording.start, recording.rate_hz, recording.channels) == (
        UNIX,
        pytest.approx(100),
        ("x", "y", "z"),
    )
    np.testing.assert_allclose(in_g(recording), VALUES)


def test_sensors_that_take_turns_are_not_one_sensor_at_twice_the_rate(tmp_path):
    rows = [
        f"{n / 100 + late},{kind},{values[n]}"
        for n in range(COUNT)
        for kind, late, values in (("ACC", 0, XYZ), ("GYR", 0.002, SPIN))
    ]
    recording = read(tmp_path, ["time,kind,x,y,z", *rows])
    assert (recording.channels, recording.rate_hz) == (
        ("ACC/x", "ACC/y", "ACC/z"),
        pytest.approx(100),
    )
    np.testing.assert_allclose(in_g(recording), VALUES)


def test_a_series_number_in_a_long_table_is_no_channel(tmp_path):
    rows = [f"{k},{n / 100},{VALUES[n, k]},{'xyz'[k]}" for k in range(3) for n in range(COUNT)]
    assert read(tmp_path, ["table,_time,_value,_field", *rows]).channels == ("x", "y", "z")


def test_names_inside_the_rows_are_headings(tmp_path):
    rows = [f"ax: {x} ay: {y} gx: {z}" for x, y, z in VALUES]
    assert read(tmp_path, rows, rate_hz=100).channels == ("ax", "ay")


def test_a_setting_above_one_column_is_not_its_name(tmp_path):
    titles = [
        "FIRST_SAMPLE: 20260514_180000.000",
        "SAMPLING_INTERVAL_S: 0.01",
        "TIME_PRECISION: ms",
        "USER:",
    ]
    recording = read(tmp_path, [*titles, *map(str, VALUES[:, 0])])
    assert (recording.named, recording.start, recording.rate_hz) == (False, UNIX, 100)


def test_each_channel_is_timed_by_its_own_column(tmp_path):
    lines = [
        "Time,a,Time,b",
        *(f"{n / 100},{x},{n / 200},{y}" for n, (x, y, _) in enumerate(VALUES)),
    ]
    with pytest.raises(InputError, match="each have a column of times"):
        read(tmp_path, lines)
    assert [read(tmp_path, lines, channels=name).rate_hz for name in "ab"] == [100, 200]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["Frequency (Hz),x,y,z", *TIMED], "spectrum"),
        (["Units: mm/s", "time,x,y,z", *TIMED], "no column of accelerations"),
        ([",".join(map(str, channel)) for channel in VALUES.T], "a row per sample"),
    ],
)
def test_what_is_no_recording_of_accelerations_is_refused(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, lines, rate_hz=100)


def in_fields(values):
    return [
        "".join(f"{value:9.5f}" for value in values[first : first + 8])
        for first in range(0, COUNT, 8)
    ]


@pytest.mark.parametrize(
    "title",
    [
        f" {COUNT} POINTS OF ACCEL DATA EQUALLY SPACED AT  .010 SEC.  (UNITS: G)",
        f" {COUNT} Accelerogram points at 100 pts/sec in units of g .      Format: (8f9.5)",
    ],
)
def test_a_californian_file_gives_its_accelerations_and_not_its_last_series(tmp_path, title):
    lines = [
        title,
        *in_fields(VALUES[:, 0]),
        f" {COUNT} POINTS OF DISPL DATA",
        *in_fields(VALUES[:, 1]),
    ]
    recording = read(tmp_path, lines, "a.V2")
    assert recording.rate_hz == 100
    np.testing.assert_allclose(in_g(recording), VALUES[:, :1])


@pytest.mark.parametrize(
    ("wrapped", "cause"), [(None, "length and step"), (True, "several series")]
)
def test_several_wrapped_series_in_an_unknown_layout_are_refused(tmp_path, wrapped, cause):
    lines = ["north", *in_fields(VALUES[:, 0]) * 2, "west", *in_fields(VALUES[:, 1]) * 2]
    (tmp_path / "a.V1").write_text("\n".join(lines))
    with pytest.raises(InputError, match=cause):
        open_recordings(tmp_path / "a.V1", ReadOptions(rate_hz=100, unit="g", wrapped=wrapped))


def test_a_spreadsheets_day_numbers_are_dates_at_one_sample_a_second(tmp_path):
    recording = read(
        tmp_path,
        ["time,x,y,z", *(f"{46156.75 + n / 86400:.10f},{row}" for n, row in enumerate(XYZ))],
    )
    assert (recording.rate_hz, recording.start) == (1, pytest.approx(UNIX, abs=0.01))


def test_utf_8_is_not_taken_for_a_code_page(tmp_path):
    rows = [
        f"{TIMES[n]:%Y-%m-%d %H:%M:%S.%f},x (g),{VALUES[n, 0]}".replace(",-", ",−")
        for n in range(COUNT)
    ]
    np.testing.assert_allclose(in_g(read(tmp_path, ["time,channel,value", *rows])), VALUES[:, :1])


def test_the_numbered_files_of_two_sensors_are_two_channels_although_they_begin_at_other_times(
    tmp_path,
):
    for sensor, part in np.ndindex(2, 3):
        rows = [f"{UNIX + 3 * part + sensor + n / 100},{VALUES[n, sensor]}" for n in range(COUNT)]
        (tmp_path / f"pier{sensor}_{part:03}.csv").write_text("\n".join(["time,z (g)", *rows]))
    (recording,) = open_recordings(tmp_path)
    assert recording.channels == ("pier0/z", "pier1/z")
    np.testing.assert_allclose(in_g(recording)[100:, 1], np.tile(VALUES[:, 1], 3))


def test_a_matrix_is_no_acceleration_if_its_name_says_otherwise(tmp_path):
    savemat(
        path := tmp_path / "a.mat",
        {"disp": 2 * VALUES, "acc": VALUES, "gyro": 3 * VALUES, "fs": 100},
    )
    np.testing.assert_allclose(in_g(*open_recordings(path, ReadOptions(unit="g"))), VALUES)
    savemat(path, {"strain": VALUES, "fs": 100})
    with pytest.raises(InputError, match="no column of accelerations among time, strain:1"):
        open_recordings(path, ReadOptions(unit="g"))


SWAY = np.sin(np.arange(COUNT) / 5)
AMPLITUDES = np.abs(
    np.fft.rfft(np.random.default_rng(0).normal(size=2 * COUNT) + np.sin(np.arange(2 * COUNT)))
)
SCALED = [",".join(f"{value:.1f}" for value in row) for row in VALUES * 1000]
REFUSED = {
    "row of settings": ["1778781600,1778781600,1778781600", "100,100,100", *XYZ],
    "looks like a spectrum": [f"{n / 60:.4f},{value:.4f}" for n, value in enumerate(AMPLITUDES)],
    "holds a spectrum": [
        "Hz,x (g)",
        *(f"{n / 60:.4f},{value:.4f}" for n, value in enumerate(AMPLITUDES)),
    ],
    "2 sensors in turn": [
        "time,z",
        *(f"{n / 100},{sign * SWAY[n]:.4f}" for n in range(COUNT) for sign in (1, -2)),
    ],
    "further down says '# Rate: 200 Hz'": [
        "# Rate: 100 Hz",
        "x,y,z",
        *XYZ,
        "# Rate: 200 Hz",
        "x,y,z",
        *XYZ,
    ],
    "rests at .* g, where gravity": ["Rate: 100 Hz", "Unit: g", "Scale: 0.001", "x,y,z", *SCALED],
    "no column of accelerations": [
        "t,z RMS (g),z_peak (g),Min (g)",
        *(f"{n},{rms:.4f},{3 * rms:.4f},{-2 * rms:.4f}" for n, rms in enumerate(AMPLITUDES / 1e4)),
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_one_sensors_accelerations_is_refused(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        in_g(read(tmp_path, REFUSED[cause]))


@pytest.mark.parametrize("options", [{"sensitivity": 1000}, {"unit": "mg"}])
def test_a_unit_that_cannot_be_right_may_be_overruled(tmp_path, options):
    recording = read(tmp_path, ["Rate: 100 Hz", "x (g),y (g),z (g)", *SCALED], **options)
    np.testing.assert_allclose(in_g(recording), VALUES)


def test_one_sensor_with_rounded_times_is_not_two_in_turn(tmp_path):
    recording = read(tmp_path, ["time,z", *(f"{n // 2 / 100},{SWAY[n]:.4f}" for n in range(COUNT))])
    assert recording.rate_hz == pytest.approx(200, rel=0.01)


def test_a_fill_value_is_a_missing_sample_but_not_among_counts(tmp_path):
    lines = ["t,x,y,z", *TIMED[:9], "0.09,-9999,-7999,1", *TIMED[10:]]
    assert np.argwhere(np.isnan(in_g(read(tmp_path, lines)))).tolist() == [[9, 0], [9, 1]]
    counts = ["x,y,z", *SCALED[:20], "1,2,999", *SCALED]
    assert not np.isnan(in_g(read(tmp_path, counts, rate_hz=100))).any()


def test_a_given_unit_that_cannot_be_right_is_said_so(tmp_path, caplog):
    scaling._warn_once.cache_clear()
    read(tmp_path, ["Rate: 100 Hz", "x,y,z", *SCALED])
    assert "rests at over 5 g" in caplog.text


@pytest.mark.parametrize(
    ("header", "channels"),
    [
        (
            [",Accelerometer,,,Gyroscope,,", "t,X,Y,Z,X,Y,Z"],
            [f"Accelerometer {axis}" for axis in "XYZ"],
        ),
        (
            [",North,,,South,,", "t,X,Y,Z,X,Y,Z"],
            [f"{side} {axis}" for side in ("North", "South") for axis in "XYZ"],
        ),
        (["time,gFx,gFy,gFz,wx,wy,wz"], ["gFx", "gFy", "gFz"]),
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_headings_tell_one_set_of_axes_from_another(tmp_path, header, channels, separator):
    lines = [line.replace(",", separator) for line in (*header, *WITH_THREE_MORE)]
    assert list(read(tmp_path, lines).channels) == channels


@pytest.mark.parametrize("zone", ["UTC+02:00", "+02:00", "CEST", "Europe/Zurich"])
def test_a_title_gives_the_time_zone(tmp_path, zone):
    stamped = [
        "time,x,y,z",
        *(f"2026-05-14 20:{t:%M:%S.%f},{row}" for t, row in zip(TIMES, XYZ, strict=True)),
    ]
    for lines in (stamped, ["Start time: 2026-05-14 20:00:00", "t,x,y,z", *TIMED]):
        assert read(tmp_path, [f"Time zone: {zone}", *lines]).start == UNIX


def test_seconds_since_1904_are_no_date_in_2092(tmp_path):
    recording = read(
        tmp_path, ["time,x,y,z", *(f"{3861522000 + n / 100},{row}" for n, row in enumerate(XYZ))]
    )
    assert (recording.start, recording.rate_hz) == (None, 100)


def test_a_renamed_copy_is_no_second_sensor_and_joined_counts_stay_counts(tmp_path):
    for name, rows in (("max.csv", SCALED), ("max (1).csv", SCALED), ("min.csv", SCALED[::-1])):
        (tmp_path / name).write_text(
            "\n".join(["Rate: 100 Hz", "Start: 2026-05-14 18:00", "x,y,z", *rows])
        )
    (recording,) = open_recordings(tmp_path, ReadOptions(unit="counts"))
    assert (len(recording.channels), recording.unit) == (6, "counts")
    np.testing.assert_allclose(next(recording.blocks()).samples[:, :3], VALUES * 1000)


def test_a_long_table_keeps_its_gaps_from_piece_to_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 700)
    rows = long_rows("{time},{label},{value}")
    recording = read(tmp_path, ["time,axis,value", *rows[:300], *rows[420:]])
    assert [block.lost for block in recording.blocks() if block.lost] == [40]
    np.testing.assert_allclose(in_g(recording), np.delete(VALUES, slice(100, 140), axis=0))
