"""Files that are cut short, that contradict themselves, or that claim far more than they hold."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
import soundfile
from openpyxl.styles import Font
from pymseed import MS3TraceList

from benchmarks.logger_files import WRITERS
from spanwatch_host.forecast import read_inspections
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_shared.errors import InputError

VALUES = np.random.default_rng(0).normal(scale=0.01, size=(600, 3)).round(5)


def samples(place, **options):
    (recording,) = open_recordings(place, ReadOptions(**options))
    return np.concatenate([block.samples for block in recording.blocks()])


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])


@pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory and time are Linux's")
def test_spoiled_files_end_in_a_result_or_an_input_error():
    run = subprocess.run(
        [sys.executable, "-m", "benchmarks.fuzz", "--inputs", "300"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert " read\n" in run.stdout and " refused\n" in run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory and time are Linux's")
def test_the_fuzzer_notices_a_crash_and_each_cap(tmp_path):
    script = """
import sys
from pathlib import Path
from benchmarks import fuzz
fuzz.MOST_CPU_S = 0.2
fuzz.MOST_WRITTEN = 1000
fuzz.set_caps()
for read in (
    lambda path: [][0],
    lambda path: bytes(2 * fuzz.MOST_MEMORY),
    lambda path: path.write_bytes(bytes(2000)),
    lambda path: [None for _ in iter(int, 1) if False],
):
    print(fuzz.outcome_of(Path(sys.argv[1]), read).split()[0])
"""
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert run.stdout.split() == ["IndexError", "MemoryError", "OSError", "TooSlow"], run.stderr


@pytest.mark.parametrize(
    "start, second",
    [
        (" 3/05/26, 10:04: 1.0", 1.0),
        (" 3/ 5/26, 10: 4: 1.5", 1.5),
        ("03/05/26, 10:04:  .5", 0.5),
    ],
)
def test_a_start_with_blanks_for_zeros_joins_the_other_channels(tmp_path, start, second):
    title = " 600 Accelerogram points at 100 pts/sec in units of g .      Format: (8f9.5)"
    lines = ["".join(f"{x:9.5f}" for x in row) for row in VALUES[:, 0].reshape(-1, 8)]
    for name, stamp in (("a", start), ("b", f"03/05/26, 10:04:{second:04.1f}")):
        text = "\n".join([f"Start time: {stamp} UTC (GPS)", title, *lines])
        (tmp_path / f"{name}.V1").write_text(text)
    (recording,) = open_recordings(tmp_path)
    assert recording.channels == ("a", "b")
    assert recording.start == datetime(2026, 3, 5, 10, 4, tzinfo=UTC).timestamp() + second


def test_a_column_of_times_may_have_blanks_for_zeros(tmp_path):
    rows = [f"2026-03-05 10:34:{n / 50:5.2f},{x}" for n, x in enumerate(VALUES[:, 0])]
    (tmp_path / "a.csv").write_text("\n".join(["time,z (g)", *rows]))
    (recording,) = open_recordings(tmp_path)
    assert recording.start == datetime(2026, 3, 5, 10, 34, tzinfo=UTC).timestamp()
    assert recording.rate_hz == pytest.approx(50)
    assert len(samples(tmp_path)) == 600


@pytest.mark.parametrize(
    "layout", [{}, {"format": "RF64"}, {"format": "WAVEX"}, {"endian": "BIG"}], ids=str
)
def test_a_wav_cut_in_half_is_refused(tmp_path, layout):
    soundfile.write(path := tmp_path / "a.wav", VALUES, 100, "PCM_16", **layout)
    assert len(samples(path)) == 600
    cut(path)
    with pytest.raises(InputError, match=r"a\.wav is cut short: it says that it has 3,600 bytes"):
        samples(path)


@pytest.mark.parametrize("size", [0xFFFF_FFFF, 0x7FFF_F000])
def test_a_wav_written_to_a_pipe_states_no_length(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", VALUES, 100, "PCM_16")
    content = path.read_bytes()
    path.write_bytes(content[:40] + size.to_bytes(4, "little") + content[44:])
    assert len(samples(path)) == 600


def test_a_knet_file_shorter_than_its_duration_is_refused(tmp_path):
    when = "2026/03/05 10:34:20"
    header = (
        f"Origin Time {when}\nLat. 38\nLong. 140\nDepth. (km) 7\nMag. 5\nStation Code ABC001\n"
        f"Station Lat. 39\nStation Long. 140\nStation Height(m) 3\nRecord Time {when}\n"
        "Sampling Freq(Hz) 100Hz\nDuration Time(s) 6\nDir. E-W\nScale Factor 2000(gal)/8388608\n"
        f"Max. Acc. (gal) 4\nLast Correction {when}\nMemo.\n"
    )
    (path := tmp_path / "a.EW").write_text(header + "".join(f"{n % 7:9}\n" for n in range(600)))
    assert len(samples(path)) == 600
    cut(path)
    with pytest.raises(InputError, match="says that it has 600 samples"):
        samples(path)


def write_lvm_with_its_count(path, values):
    WRITERS["a.lvm"](path, values)
    path.write_text(path.read_text().replace("\nDate", "\nSamples\t600\t600\t600\nDate"))


def write_miniseed_3(path, values):
    traces = MS3TraceList()
    traces.add_data("FDSN:XX_P__H_N_Z", values.ravel(), "d", 100, starttime_seconds=1.8e9)
    traces.to_file(path, format_version=3, encoding=5)


@pytest.mark.parametrize(
    "name, write",
    [
        ("a.tdms", WRITERS["a.tdms"]),
        ("a.mseed", WRITERS["a.mseed"]),
        ("a.mseed3", write_miniseed_3),
        ("a.lvm", write_lvm_with_its_count),
    ],
)
def test_a_file_that_stops_within_a_segment_is_read_with_a_warning(tmp_path, caplog, name, write):
    write(path := tmp_path / name, VALUES)
    samples(path, unit="g")
    assert "cut short" not in caplog.text
    cut(path, 0.92)
    samples(path, unit="g")
    assert caplog.text.count(f"{name} is cut short") == 1


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("second_name", ["pier/a.csv", "pier\\a.csv", "./pier/a.csv"])
def test_equal_names_in_a_zip_are_one_file_or_are_refused(tmp_path, second_name):
    WRITERS["iso.csv"](plain := tmp_path / "a.csv", VALUES)
    text = plain.read_text()
    for name, second in (("same.zip", text), ("other.zip", text.replace("x (g)", "w (g)"))):
        with ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("pier/a.csv", text)
            archive.writestr(second_name, second)
    same = tmp_path / "same.zip"
    np.testing.assert_array_equal(samples([same, same / "pier/a.csv"]), samples(plain))
    with pytest.raises(InputError, match=r"different files that are all called a\.csv"):
        samples(tmp_path / "other.zip")


def recording_rows(path):
    return len(samples(path))


def inspection_rows(path):
    return len(read_inspections(path).table)


@pytest.fixture(params=[recording_rows, inspection_rows])
def count_rows(request):
    return request.param


@pytest.fixture
def book(count_rows):
    book = openpyxl.Workbook()
    is_recording = count_rows is recording_rows
    book.active.append(["time (s)", "z (g)"] if is_recording else ["id", "year", "rating"])
    for n, x in enumerate(VALUES[:200, 0]):
        book.active.append([n / 100, x] if is_recording else [f"B{n}", 2020, 50 + n % 40])
    return book


def replace_in_zip(path, old, new):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize(
    "cell, place",
    [("XFD1", "column 16,384"), ("XFD201", "column 16,384"), ("A777777", "row 200,0")],
)
def test_a_workbook_with_one_far_value_is_refused(tmp_path, book, count_rows, cell, place):
    book.active[cell] = 1
    book.save(path := tmp_path / "a.xlsx")
    replace_in_zip(path, b'777777"', b'200000000000000000000000000000"')
    with pytest.raises(InputError, match=f"{place}.*Delete the stray cells"):
        count_rows(path)


def test_a_far_value_beside_a_short_table_is_refused(tmp_path, book, count_rows):
    book.active.delete_rows(30, 200)
    book.active["XFD1"] = 1
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="column 16,384 and row 1,"):
        count_rows(path)


def test_rows_that_share_a_number_count_towards_a_sheets_size(tmp_path, book, count_rows):
    book.active["A30000"] = 1
    book.active["ZZ30001"] = 1
    book.save(path := tmp_path / "a.xlsx")
    replace_in_zip(path, b'30001"', b'5"')
    with pytest.raises(InputError, match="column 702 and row 30,001"):
        count_rows(path)


def test_formatting_far_from_the_table_changes_nothing(tmp_path, book, count_rows):
    for cell in ("XFD1", "XFD100", "B5000", "XFD1048576"):
        book.active[cell].font = Font(bold=True)
    book.save(path := tmp_path / "a.xlsx")
    assert count_rows(path) == 200


def test_a_workbook_with_two_sheets_of_one_name_is_refused(tmp_path, book, count_rows):
    book.create_sheet("Other")
    book.save(path := tmp_path / "a.xlsx")
    replace_in_zip(path, b'"Other"', b'"Sheet"')
    with pytest.raises(InputError, match="two of one name"):
        count_rows(path)


def test_times_whose_step_vanishes_are_refused(tmp_path):
    rows = [f"{number}e-322,{value}" for number, value in enumerate(VALUES[:, 0])]
    (path := tmp_path / "a.csv").write_text("\n".join(["time (ns),z (g)", *rows]))
    with pytest.raises(InputError, match="do not rise"):
        open_recordings(path)


def test_a_time_too_far_to_count_the_samples_to_is_refused(tmp_path):
    rows = [f"{number / 100},{value}" for number, value in enumerate(VALUES[:, 0])]
    (path := tmp_path / "a.csv").write_text("\n".join(["time,z (g)", *rows, "1e308,0", "1e308,0"]))
    with pytest.raises(InputError, match="leap from 0 to 1e"):
        open_recordings(path)


def test_a_seconds_fraction_may_have_any_number_of_digits(tmp_path):
    rows = [f"2026-05-14T18:00:{number / 100:0403.400f},{number % 3}" for number in range(200)]
    (path := tmp_path / "a.csv").write_text("\n".join(["time,z (mg)", *rows]))
    assert open_recordings(path)[0].rate_hz == pytest.approx(100)


def test_a_short_header_over_an_empty_first_column_is_told_as_such(tmp_path):
    rows = [f",{x},{y},{z}" for x, y, z in VALUES]
    (path := tmp_path / "a.csv").write_text("\n".join(["x,y,z", *rows]))
    with pytest.raises(InputError, match="has 3 names"):
        open_recordings(path, ReadOptions(rate_hz=100, unit="g"))
