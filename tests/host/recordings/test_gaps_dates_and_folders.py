from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.streams import in_sequence
from spanwatch_host.recordings.timing import GapFinder, read_clock
from spanwatch_host.recordings.writing import write_recording
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

VALUES = np.round(np.random.default_rng(0).normal(scale=0.01, size=(400, 2)), 6)
START = datetime(2026, 3, 25, 14, 5, tzinfo=UTC)
IN_G = {"rate_hz": 100, "unit": "g"}


def samples_of(recording):
    return np.concatenate([block.samples for block in recording.blocks()])


def table(path, head, row, *, start=START, skip=(), encoding="utf-8", tail=""):
    lines = [
        row(index, start + timedelta(milliseconds=10 * index), x, y)
        for index, (x, y) in enumerate(VALUES)
        if index not in skip
    ]
    path.write_bytes((head + "\n".join(lines) + "\n" + tail).encode(encoding))
    return path


def dated(i, t, x, y):
    return f"{t.isoformat(timespec='milliseconds')},{x},{y}"


DATED = "time,x (g),y (g)\n"


@pytest.mark.parametrize(
    "head, row, options, has_date",
    [
        (DATED, dated, {}, True),
        ("Time [s],x [g],y [g]\n", lambda i, t, x, y: f"{i / 100},{x},{y}", {}, False),
        (
            "t_ms,x (mg),y (m/s²)\n",
            lambda i, t, x, y: f"{10 * i},{x * 1000},{y * GRAVITY}",
            {},
            False,
        ),
        (
            "timestamp,x,y\n",
            lambda i, t, x, y: f"{t.timestamp() * 1000:.0f},{x},{y}",
            {"unit": "g"},
            True,
        ),
        (",x,y\n", lambda i, t, x, y: f"{i},{x},{y}", IN_G, False),
        (
            "Pier 2\n\nZeit;x;y\ns;g;g\n",
            lambda i, t, x, y: f"{i / 100};{x};{y}\r".replace(".", ","),
            {},
            False,
        ),
        ("# Sample rate: 100 Hz\n# unit: g\nx\ty\n", lambda i, t, x, y: f"{x}\t{y}", {}, False),
        (
            "Date,Time,x (g),y (g)\n",
            lambda i, t, x, y: f"{t:%d.%m.%Y,%H:%M:%S.%f},{x},{y}",
            {},
            True,
        ),
        ("time,x (g),y (g)\n", lambda i, t, x, y: f"{t:%m/%d/%Y %I:%M:%S.%f %p},{x},{y}", {}, True),
        ("time,x (g),y (g)\n", lambda i, t, x, y: f"{t:%H:%M:%S.%f},{x},{y}", {}, False),
        ("time,x (g),y (g)\n", lambda i, t, x, y: f"{t.isoformat()},{x},{y}\n", {}, True),
        (
            "node,t,x,strain,y,battery\n",
            lambda i, t, x, y: f"pier2,{i / 100},{x},7,{y},3.3",
            {"unit": "g"},
            False,
        ),
        (
            "",
            lambda i, t, x, y: f"  {i / 100:.2f}  {x:12.6f} {y:12.6f}",
            {"unit": "g", "channels": ("x", "y")},
            False,
        ),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, head, row, options, has_date):
    (recording,) = open_recordings(table(tmp_path / "a.csv", head, row), ReadOptions(**options))
    assert (recording.rate_hz, recording.channels) == (100, ("x", "y"))
    assert recording.start == (START.timestamp() if has_date else None)
    np.testing.assert_allclose(samples_of(recording), VALUES * GRAVITY, atol=1e-9)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_footers_and_temperature_columns(tmp_path, encoding):
    head, row = "time,x (g),y (g),Temp (°F)\n", lambda *cells: dated(*cells) + ",50"
    (recording,) = open_recordings(
        table(tmp_path / "a.CSV", head, row, encoding=encoding, tail="End,of,the,data\n")
    )
    np.testing.assert_allclose(samples_of(recording), VALUES * GRAVITY)
    assert [block.temperature_c for block in recording.blocks()] == [10]


def test_a_gap_is_never_joined_over(tmp_path):
    (recording,) = open_recordings(
        table(tmp_path / "a.csv", DATED, dated, skip=[50, *range(200, 230)])
    )
    assert recording.rate_hz == 100
    assert [(block.lost, len(block.samples)) for block in recording.blocks()] == [
        (0, 50),
        (1, 149),
        (30, 170),
    ]


def test_a_gap_is_not_joined_over_when_written_as_npy(tmp_path):
    (recording,) = open_recordings(table(tmp_path / "a.csv", DATED, dated, skip=range(200, 230)))
    write_recording(recording, tmp_path / "a.npy")
    expected = VALUES * GRAVITY
    expected[200:230] = np.nan
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, rtol=1e-6)


@given(
    st.sampled_from([50, 128, 800]),
    st.sampled_from([0, 0.05, 0.2]),
    st.integers(5, 5000),
    st.integers(0, 99),
)
def test_rounded_and_jittered_times_give_the_rate_and_only_the_true_gap(
    rate_hz, jitter, lost, seed
):
    numbers = np.arange(20_000) + lost * (np.arange(20_000) >= 7000)
    seconds = np.round(
        (numbers + np.random.default_rng(seed).normal(scale=jitter, size=20_000)) / rate_hz, 3
    )
    clock = read_clock(seconds, "s", None, "a")
    assert clock.rate_hz == pytest.approx(rate_hz, rel=1e-4)
    ((row, count),) = GapFinder(clock, "a").find(seconds)
    assert row == 7000 and count == pytest.approx(lost, abs=2, rel=0.01)


@pytest.mark.parametrize(
    "matrix", [VALUES, VALUES.T, np.column_stack([np.arange(400) / 100, VALUES])]
)
@pytest.mark.parametrize("suffix", [".npy", ".mat"])
def test_a_matrix_reads_either_way_round_and_its_time_is_no_channel(tmp_path, matrix, suffix):
    path = tmp_path / f"a{suffix}"
    np.save(path, matrix) if suffix == ".npy" else savemat(
        path, {"acceleration": matrix, "note": "pier 2"}
    )
    (recording,) = open_recordings(path, ReadOptions(**IN_G))
    assert (recording.channels, recording.named) == (("ch1", "ch2"), False)
    np.testing.assert_allclose(samples_of(recording), VALUES * GRAVITY)


def test_a_labelled_mat_file_is_chosen_from_by_name(tmp_path):
    savemat(tmp_path / "a.mat", {"data": VALUES, "labelshulp": np.array(["R1V ", "99T "])})
    (recording,) = open_recordings(tmp_path, ReadOptions(channels=("99T",)))
    assert recording.rate_hz == 100
    np.testing.assert_allclose(samples_of(recording), VALUES[:, 1:] * GRAVITY)


@pytest.mark.parametrize(
    "head, row, options, message",
    [
        ("x (g),y (g)\n", lambda i, t, x, y: f"{x},{y}", {}, "`rate_hz`"),
        ("time,x,y\n", dated, {}, "`unit`"),
        (DATED, dated, {"rate_hz": 125}, "sampled at 100 Hz, but `rate_hz` is 125"),
        (DATED, dated, {"unit": "m/s2"}, "in g, but `unit`"),
        ("x,y\n", lambda i, t, x, y: f"{x},{y}", {"rate_hz": 100, "unit": "volts"}, "not a unit"),
        ("x,y\n", lambda i, t, x, y: f"{x},{y}", {"rate_hz": 0, "unit": "g"}, "rate of 0"),
        (DATED, dated, {"channels": ("z",)}, "channels x, y, not z"),
        (
            DATED,
            lambda i, t, x, y: dated(i, t, "oops" if i == 300 else x, y),
            {},
            "'oops' in line 302",
        ),
        (
            DATED,
            lambda i, t, x, y: dated(i, t - timedelta(hours=i >= 300), x, y),
            {},
            "back by 3599.99 s at data row 301",
        ),
        (DATED, lambda i, t, x, y: f"01/02/2026 {t:%H:%M:%S.%f},{x},{y}", {}, "`day_first=True`"),
        ("time,x (g),y (g)\n", lambda i, t, x, y: f"{10 * i},{x},{y}", {}, "no stated unit"),
        (DATED, lambda *_: "", {}, "no rows of numbers"),
    ],
)
def test_an_ambiguous_or_broken_table_names_its_cause(tmp_path, head, row, options, message):
    with pytest.raises(InputError, match=message):
        samples_of(*open_recordings(table(tmp_path / "a.csv", head, row), ReadOptions(**options)))


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".mat"])
@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01\x00", bytes(range(256)) * 4])
def test_an_empty_or_foreign_file_is_refused(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"a{suffix}"):
        open_recordings(tmp_path, ReadOptions(**IN_G))


def test_folders_and_globs_give_each_file_once_in_natural_order(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("deep/run10.npy", "deep/run2.npy", "deep/.draft.npy"):
        np.save(tmp_path / name, VALUES)
    (tmp_path / "README.txt").write_text("notes")
    recordings = open_recordings([tmp_path, tmp_path / "*" / "run*.npy"], ReadOptions(**IN_G))
    assert [each.name.rpartition("/")[2] for each in recordings] == ["run2.npy", "run10.npy"]


def test_a_range_of_dates_cuts_into_files_and_only_timestamps_that_meet_join(tmp_path):
    for name, offset_s in (("c", 0), ("b", 4), ("a", 60), ("d", 90)):
        table(tmp_path / f"{name}.csv", DATED, dated, start=START + timedelta(seconds=offset_s))
    recordings = open_recordings(
        tmp_path,
        ReadOptions(since=START + timedelta(seconds=1), until=datetime(2026, 3, 25, 14, 6, 2)),
    )
    assert [
        (each.pause_s is not None, len(each.block.samples)) for each in in_sequence(recordings)
    ] == [
        (True, 300),
        (False, 400),
        (True, 200),
    ]


def test_a_start_in_the_name_dates_a_file_and_temperatures_come_from_their_own(tmp_path):
    np.save(tmp_path / "pier2_20260325_140500.npy", VALUES)
    (tmp_path / "air.csv").write_text("time,temperature\n2026-03-25 14:00,4\n2026-03-25 14:10,6\n")
    (recording,) = open_recordings(tmp_path, ReadOptions(**IN_G, temperature=tmp_path / "air.csv"))
    assert [(block.time, block.temperature_c) for block in recording.blocks()] == [
        (START.timestamp(), 5)
    ]
