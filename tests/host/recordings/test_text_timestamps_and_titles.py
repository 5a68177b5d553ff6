from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spanwatch_host.reading import delimited
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats import text_rows
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

VALUES = np.round(np.random.default_rng(0).normal(scale=0.01, size=(600, 2)), 6)
START = datetime(2026, 3, 31, 23, 59, 57, tzinfo=UTC)
TIMES = [START + timedelta(milliseconds=10 * index) for index in range(len(VALUES))]
PLAIN = [f"{index / 100},{x},{y}" for index, (x, y) in enumerate(VALUES)]
BARE = [f"{x},{y}" for x, y in VALUES]
HEAD = "time (s),x (g),y (g)"


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 5000)
    monkeypatch.setattr(text_rows, "_REPAIRED_CHARACTERS", 500)


def read(folder, lines, end="\n", **options):
    (folder / "a.csv").write_bytes(("\n".join(lines) + end).encode())
    (recording,) = open_recordings(folder / "a.csv", ReadOptions(**options))
    blocks = list(recording.blocks())
    return (
        recording,
        np.concatenate([block.samples for block in blocks]) / GRAVITY,
        sum(each.lost for each in blocks),
    )


def east(time, hours):
    return time.astimezone(timezone(timedelta(hours=hours)))


SPELLINGS = {
    "zulu": lambda t: f"{t:%Y-%m-%dT%H:%M:%S.%f}Z",
    "offset": lambda t: east(t, 5.5).isoformat(),
    "clocks change": lambda t: east(t, 2 if t.day == 31 else 1).isoformat(),
    "named zone": lambda t: f"{east(t, 2):%Y-%m-%d %H:%M:%S.%f} CEST",
    "UTC+2": lambda t: f"{east(t, 2):%Y/%m/%d %H:%M:%S.%f} UTC+2",
    "trimmed": lambda t: f'"{t:%Y-%m-%d %H:%M:%S.%f}'.rstrip("0").rstrip(".") + '"',
    "nanoseconds": lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}000",
    "comma": lambda t: f'"{t:%d.%m.%Y %H:%M:%S,%f}"',
    "colon": lambda t: f"{t:%d/%m/%Y %H:%M:%S:%f}"[:-3],
    "unpadded": lambda t: f"{t.month}/{t.day}/{t.year} {int(f'{t:%I}')}:{t:%M:%S.%f %p}",
    "month name": lambda t: f"{t:%d-%b-%Y %H:%M:%S.%f}",
    "ctime": lambda t: f"{t:%a %b %d %H:%M:%S.%f %Y}",
    "time first": lambda t: f"{t:%H:%M:%S.%f %d/%m/%Y}",
    "compact": lambda t: f"{t:%Y%m%dT%H%M%S.%f}",
    "digits": lambda t: f"{t:%Y%m%d%H%M%S.%f}",
    "file name": lambda t: f"{t:%Y-%m-%d_%H-%M-%S.%f}",
    "unix ns": lambda t: f"{t.timestamp() * 1e3:.0f}000000",
    "spreadsheet": lambda t: repr(t.timestamp() / 86400 + 25569),
    "datenum": lambda t: repr(t.timestamp() / 86400 + 719529),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_timestamps_in_any_usual_spelling_run_on_over_midnight(tmp_path, spelling):
    rows = [f"{SPELLINGS[spelling](time)},{row}" for time, row in zip(TIMES, BARE, strict=True)]
    recording, values, lost = read(tmp_path, ["time,x (g),y (g)", *rows])
    assert (recording.rate_hz, recording.start, lost) == (
        100,
        pytest.approx(START.timestamp(), abs=1e-4),
        0,
    )
    np.testing.assert_allclose(values, VALUES)


@pytest.mark.parametrize(
    "head, pattern, dated",
    [
        ("time", "%H:%M:%S.%f", False),
        ("time", "%I:%M:%S.%f %p", False),
        ("time", "%M:%S.%f", False),
        ("Year,Month,Day,Hour,Minute,Second", "%Y,%m,%d,%H,%M,%S.%f", True),
    ],
)
def test_times_of_day_and_times_in_parts(tmp_path, head, pattern, dated):
    rows = [f"{time:{pattern}},{row}" for time, row in zip(TIMES, BARE, strict=True)]
    recording, values, lost = read(tmp_path, [f"{head},x,y", *rows], unit="g")
    assert (recording.rate_hz, recording.start, lost) == (
        100,
        START.timestamp() if dated else None,
        0,
    )
    np.testing.assert_allclose(values, VALUES)


STAMPED = [f"{time:%Y-%m-%d %H:%M:%S.%f},{row}" for time, row in zip(TIMES, BARE, strict=True)]
TABLES = {
    "Campbell": [
        '"TOA5","Pier","CR6","1234","CR6.Std.10","CPU:a.CR6","5678","Fast"',
        '"TIMESTAMP","RECORD","x","y"',
        '"TS","RN","g","g"',
        '"","","Smp","Smp"',
        *(row.replace(",", f",{index},", 1) for index, row in enumerate(STAMPED)),
    ],
    "settings rows": ["Gain,1,1", HEAD, "Sensitivity,100,101", *PLAIN],
    "NumPy's header": ["# time_s x(g) y(g)", *(row.replace(",", " ") for row in PLAIN)],
    "blanks in the time": ["time x(g) y(g)", *(row.replace(",", "  ") + " " for row in STAMPED)],
    "R's row numbers": [
        '"time_s","x (g)","y (g)"',
        *(f'"{n}",{row}' for n, row in enumerate(PLAIN, 1)),
    ],
    "header again": [HEAD, *PLAIN[:300], HEAD, *PLAIN[300:]],
    "blank rows": [
        "Time step: 10 ms",
        "x (g),y (g)",
        *BARE[:300],
        ",",
        "",
        "# moved",
        *BARE[300:],
        ",",
        ",",
        ",",
    ],
    "remarks": [
        HEAD + ",comment",
        *PLAIN[:400],
        PLAIN[400] + ",a lorry",
        *PLAIN[401:],
        "Mean,0.1,0.2",
    ],
    "coarse date": ["date," + HEAD, *(f"2026-03-31,{row}" for row in PLAIN)],
    "padded": [HEAD, *(row.replace(",", " , ") + "," for row in PLAIN)],
    "wide brackets": [HEAD.replace("(", "\uff08").replace(")", "\uff09"), *PLAIN],
    "thousands": [
        "time (s);x (ug);y (ug)",
        *(
            f"{n / 100};{x * 1e6:_.1f};{y * 1e6:_.1f}".replace(".", ",").replace("_", "\xa0")
            for n, (x, y) in enumerate(VALUES)
        ),
    ],
    "quoted decimal commas": [
        HEAD,
        *('"' + row.replace(",", '","').replace(".", ",") + '"' for row in PLAIN),
    ],
    "blank before the time": [
        "x (g), y (g), time",
        *(f"{row}, {t:%F %T.%f}" for t, row in zip(TIMES, BARE, strict=True)),
    ],
    "ragged": [HEAD, *(row + "," * (n % 3) for n, row in enumerate(PLAIN))],
    "magnitude": [HEAD + ",Absolute acceleration (g)", *(row + ",1" for row in PLAIN)],
    "wrapping counter": [
        "fs = 100",
        "seq,x (g),y (g)",
        *(f"{n % 256},{row}" for n, row in enumerate(BARE)),
    ],
    "whole seconds": ["time,x (g),y (g)", *(row[:19] + row[26:] for row in STAMPED)],
    "stall": [HEAD, *(f"{max(n, 150 * (n >= 100)) / 100},{row}" for n, row in enumerate(BARE))],
    "lost power": ["time,x (g),y (g)", *STAMPED, "2026-04-0" + "\0" * 500],
}


@pytest.mark.parametrize("name", TABLES)
def test_a_loggers_table_gives_the_clean_ones_result(tmp_path, name):
    recording, values, lost = read(tmp_path, TABLES[name], end="")
    assert (recording.rate_hz, recording.channels, lost) == (100, ("x", "y"), 0)
    np.testing.assert_allclose(values, VALUES, atol=1e-12)


@pytest.mark.parametrize(
    "title, rate_hz",
    [
        ("Sample rate: 1,000 Hz", 1000),
        ("Sample rate: 1 000 Hz", 1000),
        ("Sample rate: 2.048000e+03", 2048),
        ("Sample rate: 2 kS/s Range: 4 g", 2000),
        ("Sample rate: 10 ms", 100),
        ("Sampling rate (kHz): 0,5", 500),
        ("Sampling rate = 100 samples per second", 100),
        ("Sample rate,200,200,200", 200),
        ("sample_rate_hz=51.2, channels=2", 51.2),
        ("FS: 2 g ODR: 125 Hz", 125),
        ("Baud rate: 9600, rate: 100", 100),
        ("dt = 1.0E+00 ms", 1000),
        ("dt = .02", 50),
        ("FS = 16g", None),
        ("Baud rate: 9600", None),
    ],
)
def test_a_title_gives_the_rate_only_where_it_means_it(tmp_path, title, rate_hz):
    lines = [f"# {title}", "x (g)\ty (g)", *(row.replace(",", "\t") for row in BARE)]
    if rate_hz:
        assert read(tmp_path, lines)[0].rate_hz == rate_hz
    else:
        with pytest.raises(InputError, match="`rate_hz`"):
            read(tmp_path, lines)


def test_a_row_of_rates_gives_one_for_each_channel(tmp_path):
    assert read(tmp_path, ["time_s,x (g),y (g)", "Sample rate,100,100", *PLAIN])[0].rate_hz == 100


@pytest.mark.parametrize(
    "names",
    [
        ("Girder F", "Girder G"),
        ("V_1", "T_1"),
        ("windward", "leeward"),
        ("compression chord", "restraint"),
    ],
)
def test_a_channel_is_not_lost_to_a_name_that_resembles_something_else(tmp_path, names):
    assert read(tmp_path, [",".join(["time", *names]), *PLAIN], unit="g")[0].channels == names


@pytest.mark.parametrize("heading, rate_hz", [("micros", None), ("t_us", None), ("timestamp", 100)])
def test_a_count_since_power_on_is_no_date(tmp_path, heading, rate_hz):
    rows = [f"{400_000_000 + 10_000 * index},{row}" for index, row in enumerate(BARE)]
    recording, _, lost = read(tmp_path, [f"{heading},x (g),y (g)", *rows], rate_hz=rate_hz)
    assert (recording.rate_hz, recording.start, lost) == (100, None, 0)


def test_decimal_commas_are_found_after_a_start_of_zeros(tmp_path):
    _, values, _ = read(
        tmp_path, ["x (g);y (g)", *["0;0"] * 300, *["1,002;0,998"] * 300], rate_hz=100
    )
    np.testing.assert_allclose(values[-1], [1.002, 0.998])


def test_a_spreadsheets_error_in_a_single_column_keeps_its_place(tmp_path):
    cells = list(map(str, VALUES[:, 0]))
    _, values, _ = read(
        tmp_path, ["x (g)", *cells[:-3], "#N/A", "#DIV/0!", *cells[-3:], "end"], rate_hz=100
    )
    np.testing.assert_allclose(values[:, 0], np.insert(VALUES[:, 0], [597, 597], np.nan))


@pytest.mark.parametrize(
    "between, missing", [([","] * 40, 40), (["x (g),y (g)"], 2), (["#DIV/0!,NaN"], 1)]
)
def test_without_times_empty_rows_and_a_restart_are_not_joined_over(tmp_path, between, missing):
    _, values, _ = read(tmp_path, ["x (g),y (g)", *BARE[:300], *between, *BARE[300:]], rate_hz=100)
    np.testing.assert_allclose(values, np.insert(VALUES, [300] * missing, np.nan, axis=0))


@pytest.mark.parametrize(
    "lines, message",
    [
        (["x (g),y (g)", "about 0.1,0.2", *BARE], "'about 0.1' in line 2"),
        (
            ["time (s),y (g),z (g),x (g)", *(f"{row},(0.5)" for row in PLAIN)],
            r"'\(0.5\)' in line 2",
        ),
        ([HEAD, *PLAIN[:400], *(row + " g" for row in PLAIN[400:])], "g' in line 402"),
        ([HEAD, *PLAIN[:400], "4.0,1,2,3", *PLAIN[401:]], "Line 402 .* more than the 3"),
        (["time,x (g),y (g)", *STAMPED[:400], "noon,1,2", *STAMPED[401:]], "'noon' in line 402"),
        (
            ["time,x (g),y (g)", *(row.replace(",", " IST,", 1) for row in STAMPED)],
            "IST' in line 2",
        ),
        (
            [
                "t (s),x (g)",
                *(f"{min(n, 9000) / 100 + max(0, n - 9000) / 125},{n % 7}" for n in range(20_000)),
            ],
            "steady",
        ),
        ([",".join(["0.5"] * 2000)] * 3, "row per sample"),
    ],
)
def test_what_cannot_be_read_surely_is_named(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, lines, rate_hz=100 if lines[0].startswith("x") else None)


@pytest.mark.parametrize(
    "head, spell",
    [
        ("Date,Time,Air (°C)", lambda t: f"{t:%d/%m/%Y,%H:%M}"),
        ("time,temperature", lambda t: f"{t.timestamp() * 1000:.0f}"),
        ("year,month,day,hour,air", lambda t: f"{t:%Y,%m,%d,%H}"),
    ],
)
def test_a_weather_stations_table_gives_the_temperature(tmp_path, head, spell):
    hours = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(800)]
    (tmp_path / "air.csv").write_text(
        "\n".join([head, *(f"{spell(hour)},{hour.day}" for hour in hours)])
    )
    np.save(tmp_path / "a_20260304_1230.npy", VALUES)
    (recording,) = open_recordings(
        tmp_path, ReadOptions(rate_hz=100, unit="g", temperature=tmp_path / "air.csv")
    )
    assert next(recording.blocks()).temperature_c == 4


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.integers(1, 599), st.sampled_from(["", ",,", "# a, note", "   "])), max_size=8
    )
)
def test_lines_without_samples_change_nothing_wherever_they_fall(tmp_path, extras):
    rows = list(STAMPED)
    for place, line in extras:
        rows[place] += "\n" + line
    _, values, lost = read(tmp_path, ["time,x (g),y (g)", *rows])
    assert lost == 0
    np.testing.assert_allclose(values, VALUES)
