import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from nptdms import ChannelObject, TdmsFile, TdmsWriter
from pymseed import MS3TraceList
from pyuff import UFF
from scipy.io import savemat

from benchmarks.logger_files import COUNTS_PER_G, START, WRITERS, lvm_header
from spanwatch_host.reading import delimited
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats import hdf5, mat, uff
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

VALUES = np.round(np.random.default_rng(0).normal(scale=0.01, size=(7000, 3)), 6)
REAL = Path(__file__).parents[4] / "shared/data/recordings"
OPTIONS = {"a.npy": ReadOptions(rate_hz=100, unit="g"), "a.mseed": ReadOptions(unit="ug")}
NAMES = {"a.npy": "ch1 ch2 ch3", "a.mseed": "HNE HNN HNZ", "a.zip": "03 05 07"}
NAMES |= dict.fromkeys(("a.uff", "text.uff"), "7+X 7+Y 7+Z")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("spanwatch_host.recordings.recording._CHUNK_ROWS", 1024)
    monkeypatch.setattr(uff, "_SCAN_BYTES", 5000)
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 30_000)


def read(path, **options):
    (recording,) = open_recordings(path, ReadOptions(**options))
    return recording, np.concatenate([block.samples for block in recording.blocks()]) / GRAVITY


def gaps(recording):
    return [block.lost for block in recording.blocks() if block.lost]


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_its_rate_names_start_and_samples(tmp_path, name):
    WRITERS[name](tmp_path / name, VALUES)
    recording, values = read(tmp_path / name, **vars(OPTIONS.get(name, ReadOptions())))
    assert (recording.rate_hz, " ".join(recording.channels)) == (100, NAMES.get(name, "x y z"))
    assert recording.start == (None if name in ("a.npy", "blanks.txt") else START.timestamp())
    assert not gaps(recording)
    np.testing.assert_allclose(values, VALUES, atol=1e-9)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_gives_its_first_samples_or_an_error_that_names_it(tmp_path, name):
    WRITERS[name](path := tmp_path / name, VALUES)
    whole = path.read_bytes()
    for size in (7, 200, len(whole) // 2 + 3):
        path.write_bytes(whole[:size])
        try:
            _, values = read(path, **vars(OPTIONS.get(name, ReadOptions())))
        except InputError as error:
            assert name in str(error)
        else:
            np.testing.assert_allclose(values[:-1, 0], VALUES[: len(values) - 1, 0], atol=1e-9)


def uff_function(direction, kind, layout, body):
    axis = "{:10}    0    0    0 NONE                 {:20}".format
    lines = ["    -1", kind, "pier", "NONE", "25-Mar-26 14:05:00", "NONE", "NONE"]
    lines += [
        f"    1         0    0         0 NONE               7{direction:4} NONE               0   0"
    ]
    lines += [f"{layout:10}      6999         1  0.00000E+00  1.00000E+01  0.00000E+00"]
    lines += [axis(17, "ms"), axis(12, "g"), axis(0, "NONE"), axis(0, "NONE"), ""]
    return "\r\n".join(lines).encode() + body + b"    -1\r\n"


def test_uff_in_single_precision_text_or_either_byte_order_reads_as_pyuff_reads_it(tmp_path):
    x, y, z = VALUES[:6999].T
    text = "".join(
        "".join(f"{value:13.5E}" for value in x[n : n + 6]) + "\r\n" for n in range(0, len(x), 6)
    )
    binary = "    58b{:6}     2          11{:12}     0     0           0           0".format
    (tmp_path / "a.uff").write_bytes(
        b"    -1\n  9999\nsomething else\n    -1\n"
        + uff_function(1, "    58", 2, text.encode())
        + uff_function(2, binary(1, 4 * len(y)), 2, y.astype("<f4").tobytes())
        + uff_function(-3, binary(2, 8 * len(z)), 4, z.astype(">f8").tobytes() + b"\r\n")
    )
    recording, values = read(tmp_path)
    assert (recording.rate_hz, recording.channels) == (100, ("7+X", "7+Y", "7-Z"))
    np.testing.assert_allclose(values, VALUES[:6999], atol=1e-8)
    np.testing.assert_allclose(
        values.T, [each["data"] for each in UFF(str(tmp_path / "a.uff")).read_sets()[1:]]
    )


@pytest.mark.parametrize("name", ["a.uff", "text.uff"])
def test_uff_cut_short_does_not_lose_its_last_channel_unnoticed(tmp_path, name):
    WRITERS[name](path := tmp_path / name, VALUES)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="not a whole"):
        read(path)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.parquet"])
def test_a_wide_file_is_read_in_little_memory_and_a_wider_one_is_refused(
    tmp_path, monkeypatch, name
):
    monkeypatch.setattr("spanwatch_host.recordings.recording._CHUNK_VALUES", 1 << 18)

    def write(shape):
        values = np.zeros(shape, np.float32)
        if name == "a.h5":
            with h5py.File(tmp_path / name, "w") as file:
                file["acc"] = values
        else:
            np.save(tmp_path / name, values) if name == "a.npy" else pd.DataFrame(
                values
            ).to_parquet(tmp_path / name)

    write((16_000, 1024))
    tracemalloc.start()
    try:
        (recording,) = open_recordings(tmp_path, ReadOptions(rate_hz=100, unit="g"))
        assert sum(len(block.samples) for block in recording.blocks()) == 16_000
        assert tracemalloc.get_traced_memory()[1] < 16_000 * 1024 * 4
    finally:
        tracemalloc.stop()
    write((1100, 1025))
    with pytest.raises(InputError, match="1,025 columns"):
        read(tmp_path, rate_hz=100, unit="g")


def test_a_compressed_mat_file_is_limited_by_what_it_unpacks_to(tmp_path, monkeypatch):
    savemat(
        tmp_path / "a.mat", {"fs": 100, "run": {"acc": np.zeros((50_000, 3))}}, do_compression=True
    )
    monkeypatch.setattr(mat, "MAX_LOADED_BYTES", 1_201_000)
    assert read(tmp_path, unit="g")[1].shape == (50_000, 3)
    monkeypatch.setattr(mat, "MAX_LOADED_BYTES", 1_200_000)
    with pytest.raises(InputError, match="unpacks to"):
        read(tmp_path, unit="g")


@pytest.mark.parametrize("lying", [False, True])
@pytest.mark.parametrize("chunks", [(7000, 1), (1, 3), (1500, 2)])
def test_compressed_hdf5_reads_in_chunks_of_any_shape_up_to_the_limit(
    tmp_path, monkeypatch, chunks, lying
):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        values, shape = (VALUES.T, chunks[::-1]) if lying else (VALUES, chunks)
        file.create_dataset("acc", data=values, chunks=shape, compression="gzip").attrs.update(
            fs=100, unit="g"
        )
    np.testing.assert_allclose(read(tmp_path)[1], VALUES)
    monkeypatch.setattr(hdf5, "MAX_LOADED_BYTES", chunks[0] * 24 - 1)
    with pytest.raises(InputError, match="shorter chunks"):
        read(tmp_path)


def seed_file(path, *runs):
    path.parent.mkdir(exist_ok=True)
    for channel, first, stop in runs:
        traces, counts = (
            MS3TraceList(),
            np.rint(VALUES[first:stop, "ENZ".index(channel[2])] * COUNTS_PER_G),
        )
        source, start = f"FDSN:XX_PIER__{'_'.join(channel)}", START.timestamp() + first / 100
        traces.add_data(source, counts.astype(np.int32), "i", 100, starttime_seconds=start)
        traces.to_file(path, max_record_length=512)


def test_miniseed_day_files_join_by_channel_with_their_gaps_and_records_in_any_order(tmp_path):
    seed_file(
        tmp_path / "HNE.D/XX.PIER..HNE.D.2026.084",
        ("HNE", 5000, 7000),
        ("HNE", 0, 3000),
        ("HNE", 900, 2000),
    )
    seed_file(
        tmp_path / "HNZ.D/XX.PIER..HNZ.D.2026.084",
        ("HNZ", 10, 3000),
        ("HNZ", 5000, 7000),
        ("HHZ", 0, 7000),
    )
    recording, values = read(tmp_path, unit="ug")
    assert (recording.channels, gaps(recording)) == (("HNE", "HNZ"), [2000])
    expected = np.delete(VALUES[:, ::2], np.s_[3000:5000], axis=0)
    expected[:10, 1] = np.nan
    np.testing.assert_allclose(values, expected, atol=1e-9)
    assert read(tmp_path)[0].unit == "counts"


def test_tdms_groups_at_two_rates_are_chosen_between_by_name(tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [
                ChannelObject(
                    "deck", "z", VALUES[:, 0], {"unit_string": "g", "wf_increment": 0.01}
                ),
                ChannelObject(
                    "deck", "gauge", VALUES[:, 2], {"unit_string": "strain", "wf_increment": 0.01}
                ),
                ChannelObject(
                    "cable", "z", VALUES[:, 1], {"unit_string": "g", "wf_increment": 0.002}
                ),
            ]
        )
    with pytest.raises(InputError, match="cable/z at 500 Hz; deck/z at 100 Hz"):
        read(tmp_path)
    recording, values = read(tmp_path, channels=("cable/z",))
    assert recording.rate_hz == 500
    np.testing.assert_allclose(values, VALUES[:, 1:2])


def test_a_mat_file_of_version_7_3_reads_as_an_older_one(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:

        def text(name, letters):
            item = file.create_dataset(
                name, data=np.array([[ord(letter)] for letter in letters], np.uint16)
            )
            item.attrs["MATLAB_class"] = np.bytes_("char")
            return item.ref

        file["acc"], file["Fs"] = VALUES.T, [[100.0]]
        text("unit", "g")
        names = file.create_dataset(
            "names", data=[[text(f"#refs#/{n}", f"a{n}")] for n in "xyz"], dtype=h5py.ref_dtype
        )
        names.attrs["MATLAB_class"] = np.bytes_("cell")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    recording, values = read(tmp_path)
    assert (recording.rate_hz, recording.channels) == (100, ("ax", "ay", "az"))
    np.testing.assert_allclose(values, VALUES)


@pytest.mark.parametrize(
    "layout", ["vectors", "struct", "records", "time and matrix", "time in matrix"]
)
def test_named_arrays_are_channels_and_their_time_is_not(tmp_path, layout):
    seconds = np.arange(7000) / 100 + 3 * (np.arange(7000) >= 500)
    vectors = {"t": seconds, "x": VALUES[:, 0], "y": VALUES[:, 1], "z": VALUES[:, 2]}
    if layout == "records":
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("log", data=pd.DataFrame(vectors).to_records(index=False)).attrs[
                "unit"
            ] = "g"
    else:
        variables = {
            "vectors": vectors,
            "struct": {"run": vectors},
            "time and matrix": {"time": seconds, "acc": VALUES},
            "time in matrix": {"acc": np.column_stack([seconds, VALUES])},
        }
        savemat(tmp_path / "a.mat", variables[layout] | {"unit": "g"})
    recording, values = read(tmp_path)
    assert (recording.rate_hz, gaps(recording)) == (100, [300])
    np.testing.assert_allclose(values, VALUES)


def test_several_matrices_are_named_and_can_be_chosen_from(tmp_path):
    savemat(tmp_path / "a.mat", {"raw": 2 * VALUES, "clean": VALUES, "fs": 100, "unit": "g"})
    with pytest.raises(InputError, match=r"several matrices \(raw, clean\).*raw:1"):
        read(tmp_path)
    np.testing.assert_allclose(read(tmp_path, channels=("clean:3",))[1], VALUES[:, 2:])


def test_hdf5_that_claims_more_than_it_holds_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("acc", shape=(10**12, 3), dtype="f4", chunks=(1000, 3))
    with pytest.raises(InputError, match="does not hold them"):
        read(tmp_path, rate_hz=100, unit="g")


@pytest.mark.parametrize("index", ["zoned", "text", "numbers"])
def test_a_pandas_table_in_parquet_keeps_its_index_out_of_the_channels(tmp_path, index):
    times = pd.date_range(START, periods=7000, freq="10ms").tz_convert("Europe/Zurich")
    indices = {"zoned": times, "text": times.astype(str), "numbers": pd.Index(np.arange(7000) + 5)}
    table = pd.DataFrame(VALUES, indices[index], ["x", "y", "z"]).assign(node="pier")
    table.attrs = {"unit": "g", "fs": 100}
    table.to_parquet(tmp_path / "a.parquet")
    recording, values = read(tmp_path)
    assert (recording.rate_hz, recording.start) == (
        100,
        None if index == "numbers" else START.timestamp(),
    )
    np.testing.assert_allclose(values, VALUES)


@pytest.mark.parametrize(
    "x_column, x0_runs_on", [(True, True), (True, False), (False, True), (False, False)]
)
def test_lvm_segments_join_only_where_their_times_meet(tmp_path, x_column, x0_runs_on):
    text = f"LabVIEW Measurement\t\nDecimal_Separator\t,\nX_Columns\t{'One' if x_column else 'No'}\n***End_of_Header***\n"
    for number, rows in enumerate(np.split(VALUES, 70)):
        second = number + 5 * (number >= 40)
        x0 = second * x0_runs_on
        text += lvm_header(f"14:{5 + second // 60:02}:{second % 60:02},0", x0).replace(".", ",")
        for index, (x, y, z) in enumerate(rows):
            comment = "\ta lorry" if index == 7 else ""
            text += f"{x0 + index / 100 if x_column else ''}\t{x}\t{y}\t{z}{comment}\n".replace(
                ".", ","
            )
    (tmp_path / "a.lvm").write_text(text, newline="\r\n" if x_column else "\r")
    recording, values = read(tmp_path)
    assert (recording.rate_hz, recording.start, gaps(recording)) == (100, START.timestamp(), [500])
    np.testing.assert_allclose(values, VALUES)


@pytest.mark.skipif(not REAL.exists(), reason="the real logger files are not beside the checkout")
@pytest.mark.parametrize(
    "name, rate_hz, shape, start, first",
    [
        (
            "munich/reference_load_100Hz.csv",
            100,
            (72000, 1),
            "2022-11-04 08:36:24.897",
            4.93101433676202e-05,
        ),
        ("lvm/ambient_testVI.lvm", 1651.613, (72000, 1), "2022-02-10 09:59:53.189069", 0.00298),
        ("tdms/good_tdms_2.tdms", 250, (15000, 8), "2022-06-04 00:02:00.001783", 0.9691352),
        ("uff/MPSTD_Set001.uff", 3200, (222400, 4), "2024-10-08 10:27:07", 0.0801483 / GRAVITY),
    ],
)
def test_real_logger_files_need_no_option(name, rate_hz, shape, start, first):
    recording, values = read(REAL / name)
    assert (recording.rate_hz, values.shape, gaps(recording)) == (pytest.approx(rate_hz), shape, [])
    assert recording.start == pytest.approx(
        datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp(), abs=1e-5
    )
    assert values[0, 0] == pytest.approx(first, rel=1e-4)
    if name.endswith(".tdms"):
        np.testing.assert_allclose(
            values, TdmsFile.read(REAL / name)["acceleration"].as_dataframe()
        )
        assert next(recording.blocks()).temperature_c == pytest.approx(12.9)
