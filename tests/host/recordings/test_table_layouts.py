"""Tables whose layout could be misread: each gives the right values, or a refusal that names the cause."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from spanwatch_host.recordings import ReadOptions, from_array, from_frame, open_recordings
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

COUNT = 300
VALUES = np.round(np.random.default_rng(0).normal([0, 0, 1], 0.02, size=(COUNT, 3)), 4)
START = datetime(2026, 5, 14, 18, tzinfo=UTC)
TIMES = pd.date_range(START, periods=COUNT, freq="10ms")
ISO = [f"{time:%Y-%m-%dT%H:%M:%S.%f}Z" for time in TIMES]
XYZ = [",".join(map(str, row)) for row in VALUES]
TIMED = [f"{number / 100},{row}" for number, row in enumerate(XYZ)]
SPIN = [",".join(map(str, row)) for row in np.round((VALUES[::-1] - [0, 0, 1]) * 900, 2)]


def in_g(recording):
    return np.concatenate([block.samples for block in recording.blocks()]) / GRAVITY


def read(folder, lines, name="a.csv", **options):
    (folder / name).write_text("\n".join(lines) + "\n")
    (recording,) = open_recordings(folder / name, ReadOptions(**{"unit": "g"} | options))
    return recording


def long_rows(pattern, labels="xyz", *, by_label=False):
    pairs = [(row, place) for row in range(COUNT) for place in range(3)]
    pairs.sort(key=lambda pair: pair[1] * by_label)
    return [
        pattern.format(time=ISO[row], label=labels[place], value=VALUES[row, place])
        for row, place in pairs
    ]


DATED = {
    "marked header": [
        ";Version, 3, Built, never, SN:1",
        ";Start_time, 2026-05-14, 18:00:00.0",
        ";Names, t,x,y,z",
        *TIMED,
    ],
    "commented header": [
        ";Maker, a, b, c",
        ";Start_time, 2026-05-14, 18:00:00.000",
        ";Time, x, y, z",
        *TIMED,
    ],
    "start in two lines": ["Start Time 18:00:00", "Start Date 5/14/2026", "time,x,y,z", *TIMED],
    "settings for each column": [
        "time,x,y,z",
        "s,g,g,g",
        ",".join(["T0 =14.05.2026 18:00:00"] * 4),
        "",
        *TIMED,
    ],
    "a table ahead": [
        "Start time: 2026-05-14 18:00",
        "kind,event,at,by",
        "1,begun,0,A",
        "",
        "time,x,y,z",
        *TIMED,
    ],
    "rate in a setting": [
        "# Time: 2026-05-14 18:00:00, Unit: A1",
        "# data_rate = 100.0 Hz",
        "x,y,z",
        *XYZ,
    ],
    "empty tags": [
        "name,tags,time,x,y,z",
        *(f"pier,,{t.value},{row}" for t, row in zip(TIMES, XYZ, strict=True)),
    ],
    "bounds of a query": [
        ",table,_start,_time,x,y,z",
        *(f",0,2026-05-14T00:00:00Z,{time},{row}" for time, row in zip(ISO, XYZ, strict=True)),
    ],
    "terminal's stamps": [
        "[2026-05-14 17:59:59.990] x,y,z",
        *(f"[{time:%F %T.%f}] {row}" for time, row in zip(TIMES, XYZ, strict=True)),
    ],
    "long": ["time,axis,value", *long_rows("{time},{label},{value}")],
    "long, with any heading": ["time,what,value", *long_rows("{time},{label},{value}")],
    "long, with units": ["time,value,unit,name", *long_rows("{time},{value},g,{label}")],
    "long, sorted by label": [
        "_time,_value,_field",
        *long_rows("{time},{value},{label}", by_label=True),
    ],
}


@pytest.mark.parametrize("name", DATED)
def test_a_layout_gives_the_channels_their_rate_and_their_start(tmp_path, name):
    recording = read(tmp_path, DATED[name])
    assert (recording.channels, recording.rate_hz, recording.start) == (
        ("x", "y", "z"),
        100,
        START.timestamp(),
    )
    np.testing.assert_allclose(in_g(recording), VALUES)


def test_a_terminals_time_of_day_times_unnamed_columns(tmp_path):
    recording = read(
        tmp_path,
        [f"{time:%T.%f}"[:-3] + f" -> {row}" for time, row in zip(TIMES, XYZ, strict=True)],
    )
    assert (recording.rate_hz, recording.named) == (100, False)
    np.testing.assert_allclose(in_g(recording), VALUES)


@pytest.mark.parametrize("header", ["time,x,y", "n,time,x,y,z", "time,x,y,z,a,b", "time (s),x (g)"])
def test_a_header_that_does_not_match_is_refused_until_it_is_set_aside(tmp_path, header):
    with pytest.raises(InputError, match=r"names .* 4 columns.*`header_row"):
        read(tmp_path, [header, *TIMED])
    np.testing.assert_allclose(
        in_g(read(tmp_path, [header, *TIMED], header_row=0, channels="x,y,z")), VALUES
    )


def test_options_name_the_header_and_the_time(tmp_path):
    rows = [f"{number / 50},{row}" for number, row in enumerate(TIMED)]
    lines = ["a,b,c,d,e", "time,clock,x,y,z", "p,q,r,s,t", *rows]
    recording = read(tmp_path, lines, header_row=2, time_column="clock")
    assert (recording.channels, recording.rate_hz) == (("x", "y", "z"), 100)
    with pytest.raises(InputError, match=r"`time_column` is 'tick', but .* has time, clock"):
        read(tmp_path, lines, header_row=2, time_column="tick")


@pytest.mark.parametrize(
    "names, kept",
    [
        ("a_x,a_y,a_z,g_x,g_y,g_z", 3),
        ("AccX,AccY,AccZ,p,q,r", 3),
        ("ax,ay,az,wx,wy,wz", 3),
        ("ax,ay,az,bx,by,bz", 6),
    ],
)
def test_beside_columns_named_as_accelerations_the_rest_are_other_measurements(
    tmp_path, names, kept
):
    recording = read(tmp_path, [f"time,{names}", *map(",".join, zip(TIMED, SPIN, strict=True))])
    assert recording.channels == tuple(names.split(",")[:kept])
    assert list(next(recording.blocks()).others) == names.split(",")[kept:]


def test_a_magnitude_is_no_channel_but_a_fourth_sensor_and_a_dead_one_are(tmp_path):
    def with_fourth(name, values):
        rows = (f"{row},{value}" for row, value in zip(TIMED, values, strict=True))
        return read(tmp_path, [f"time,north,east,up,{name}", *rows])

    assert with_fourth("sum", np.linalg.norm(VALUES, axis=1).round(4)).channels == (
        "north",
        "east",
        "up",
    )
    assert len(with_fourth("pier", VALUES[:, 2]).channels) == 4
    assert len(with_fourth("pier", np.zeros(COUNT)).channels) == 4


def test_a_long_table_of_numbered_sensors_keeps_each_ones_gaps(tmp_path):
    rows = [
        f"{n / 100 + node / 1000},{node},{XYZ[n]}"
        for n in range(COUNT)
        for node in (1, 2)
        if (n // 10, node) != (5, 2)
    ]
    recording = read(tmp_path, ["time,sensor_id,x,y,z", *rows])
    assert recording.channels == ("1/x", "1/y", "1/z", "2/x", "2/y", "2/z")
    expected = np.hstack([VALUES, VALUES])
    expected[50:60, 3:] = np.nan
    np.testing.assert_allclose(in_g(recording), expected)


def test_a_label_that_only_describes_the_rows_makes_no_long_table(tmp_path):
    rows = [f"{row},{'lorry' if number % 7 else 'car'}" for number, row in enumerate(TIMED)]
    np.testing.assert_allclose(in_g(read(tmp_path, ["time,x,y,z,traffic", *rows])), VALUES)


WAVE = np.sin(np.arange(1000) / 9).round(5)
WRAPPED = ["".join(f"{value:12.4E}" for value in row) for row in WAVE.reshape(-1, 5)]


@pytest.mark.parametrize("name", ["a.AT2", "a.txt"])
@pytest.mark.parametrize("title", ["NPTS=   1000, DT=   .0100 SEC,", "1000    0.0100    NPTS, DT"])
def test_a_wrapped_series_is_one_channel(tmp_path, name, title):
    head = [
        "A RECORD",
        "Nowhere, 5/14/2026, Pier, UP",
        "ACCELERATION TIME SERIES IN UNITS OF G",
        title,
    ]
    recording = read(tmp_path, [*head, *WRAPPED], name, unit=None)
    assert (recording.channels, recording.rate_hz) == (("UP",), 100)
    np.testing.assert_allclose(in_g(recording)[:, 0], WAVE)
    with pytest.raises(InputError, match="1,000 samples, but has 995"):
        read(tmp_path, [*head, *WRAPPED[1:]], name)
    with pytest.raises(InputError, match="holds a velocity"):
        read(tmp_path, ["VELOCITY TIME SERIES IN UNITS OF CM/S", title, *WRAPPED], name)


def test_a_wrapped_series_that_does_not_say_so_is_asked_about(tmp_path):
    with pytest.raises(InputError, match="`wrapped=True`"):
        read(tmp_path, WRAPPED, rate_hz=100)
    np.testing.assert_allclose(in_g(read(tmp_path, WRAPPED, rate_hz=100, wrapped=True))[:, 0], WAVE)
    assert len(read(tmp_path, WRAPPED, rate_hz=100, wrapped=False).channels) == 5


def test_numbers_that_fill_their_fields_are_read_by_width(tmp_path):
    values = (WAVE * 900 - 1100).round(4)
    lines = ["".join(f"{value:10.4f}" for value in row) for row in values.reshape(-1, 8)]
    head = [
        "Start time: 5/04/26, 18:00:00.5 UTC (GPS)",
        " 1000 points of accel data equally spaced at  .010 sec, in cm/sec2. (8f10.4)",
    ]
    recording = read(
        tmp_path, [*head, *lines, " 1000 points of veloc data", *lines], "CHAN001.V2", unit=None
    )
    assert recording.start == datetime(2026, 5, 4, 18, 0, 0, 500_000, UTC).timestamp()
    np.testing.assert_allclose(in_g(recording)[:, 0] * GRAVITY * 100, values)


def test_mixed_decimal_marks_are_never_thousands(tmp_path):
    head, cells = (
        "time (s);x (g);z (g)",
        [f"{n / 100};{x:.5f};" for n, x in enumerate(VALUES[:, 0])],
    )
    mixed = [row + str(z).replace(".", ",") for row, z in zip(cells, VALUES[:, 2], strict=True)]
    np.testing.assert_allclose(in_g(read(tmp_path, [head, *mixed])), VALUES[:, ::2])
    late = [head, *(row + "1.0125" for row in cells[:-1]), cells[-1] + "1,033"]
    with pytest.raises(InputError, match=r"mixes decimal marks.*line 301 has '1,033'"):
        read(tmp_path, late)
    assert in_g(read(tmp_path, late, decimal="."))[-1, 1] == pytest.approx(1033)


@pytest.mark.parametrize("heading, step, bits", [("micros", 10_000, 32), ("millis", 10, 16)])
def test_a_clock_that_starts_over_leaves_no_gap_but_a_restart_is_refused(
    tmp_path, heading, step, bits
):
    def rows(period):
        return [
            f"{heading},x,y,z",
            *(f"{(n - 100) * step % period},{row}" for n, row in enumerate(XYZ)),
        ]

    recording = read(tmp_path, rows(2**bits))
    assert (recording.rate_hz, [block.lost for block in recording.blocks()]) == (100, [0])
    with pytest.raises(InputError, match="runs back"):
        in_g(read(tmp_path, rows(2**bits - 1000 * step)))


def test_other_measurements_stay_beside_their_samples(tmp_path):
    rows = [f"{ISO[n]},{XYZ[n]},{n},20,{n % 2},{n % 7}" for n in range(COUNT) if n != 200]
    lines = ["time,x (g),y (g),z (g),strain [µm/m],temp (°C),status,Tilt", *rows]
    blocks = list(read(tmp_path, lines, since="2026-05-14T18:00:01").blocks())
    assert [list(block.others) for block in blocks] == [["strain [µm/m]", "Tilt"]] * 2
    strains = [block.others["strain [µm/m]"].tolist() for block in blocks]
    assert strains == [list(range(100, 200)), list(range(201, COUNT))]


FRAME = pd.DataFrame(VALUES, TIMES, ["x (g)", "y (g)", "z (g)"])
FRAMES = {
    "index": FRAME.tz_convert("Asia/Tokyo").assign(node="pier", strain=3.0),
    "column": FRAME.reset_index(names="when"),
    "text": FRAME.set_axis(ISO).reset_index(names="time"),
    "long": FRAME.reset_index(names="time").melt("time"),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_dataframe_is_read_as_a_file_is(name):
    recording = from_frame(FRAMES[name])
    assert (recording.channels, recording.rate_hz, recording.start) == (
        ("x", "y", "z"),
        100,
        START.timestamp(),
    )
    np.testing.assert_allclose(in_g(recording), VALUES)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: from_frame(pd.DataFrame(VALUES), ReadOptions(unit="g")), "`rate_hz`"),
        (lambda: from_frame(FRAME.astype(str)), "not numbers"),
        (lambda: from_frame(FRAME[:0]), "no signal"),
        (lambda: from_frame(FRAME.set_axis(["x", "x", "z"], axis=1)), "a name of its own"),
        (lambda: from_array(VALUES, rate_hz=0, unit="g"), "`rate_hz` must be"),
        (
            lambda: from_array(VALUES, rate_hz=100, unit="g", channels="x,y"),
            "3 columns, but `channels` has 2",
        ),
        (lambda: from_array(VALUES.T, rate_hz=100, unit="g"), "Transpose"),
        (lambda: ReadOptions(sensitivity=100), "`unit="),
    ],
)
def test_errors_name_python_arguments(make, message):
    with pytest.raises(InputError, match=message):
        make()
