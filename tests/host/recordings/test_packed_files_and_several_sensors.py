"""Packed files, several sensors, raw counts and the seismic formats."""

import bz2
import gzip
import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter
from obspy import Trace, UTCDateTime
from obspy.core.inventory import (
    Channel,
    InstrumentSensitivity,
    Inventory,
    Network,
    Response,
    Station,
)
from pymseed import MS3TraceList

from benchmarks.logger_files import START, WRITERS, iso_csv
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats import unpacking
from spanwatch_host.recordings.summary import channel_table, examine, figures
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY
from tests.commands import spanwatch

COUNTS = np.random.default_rng(0).integers(-30_000, 30_000, size=(600, 3), dtype=np.int32)
VALUES = COUNTS / 1e6


def samples(recording):
    return np.concatenate([block.samples for block in recording.blocks()])


def read(place, **options):
    (recording,) = open_recordings(place, ReadOptions(**options))
    return recording


def seed(path, code, counts, rate_hz=100, late_s=0):
    traces, (station, channel) = MS3TraceList(), code.split(".")
    source = f"FDSN:XX_{station}__{'_'.join(channel)}"
    traces.add_data(
        source,
        np.ascontiguousarray(counts),
        "i",
        rate_hz,
        starttime_seconds=START.timestamp() + late_s,
    )
    traces.to_file(path)


@pytest.mark.parametrize("name", ["iso.csv", "a.mat", "a.tdms"])
@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".zip"])
def test_a_packed_file_reads_as_the_plain_one(tmp_path, name, suffix):
    WRITERS[name](plain := tmp_path / name, VALUES)
    path = tmp_path / (name + suffix)
    if suffix == ".zip":
        with ZipFile(path, "w") as archive:
            archive.write(plain, f"../export/{name}")
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2}[suffix].compress(plain.read_bytes()))
    np.testing.assert_allclose(samples(read(path)), VALUES * GRAVITY)
    assert read(tmp_path).channels == ("x", "y", "z"), "a copy is no second sensor"


def test_a_packed_files_faults_are_told_by_its_own_name(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(
        gzip.compress(b"x (g)\n" + b"0\n" * 99_999 + b"oops\n0\n")
    )
    with pytest.raises(InputError, match=r"a\.csv\.gz has 'oops' in line 100001"):
        samples(read(path, rate_hz=100))
    monkeypatch.setattr(unpacking, "_FREELY_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="200 times its size"):
        read(path.rename(tmp_path / "b.csv.gz"), rate_hz=100)


def test_a_workbook_and_a_folder_name_what_they_pass_over(tmp_path):
    times = pd.date_range(START.replace(tzinfo=None), periods=600, freq="10ms", name="time")
    with pd.ExcelWriter(tmp_path / "run.xlsx") as book:
        pd.DataFrame({"key": ["site"], "value": ["pier"]}).to_excel(
            book, sheet_name="About", index=False
        )
        pd.DataFrame(VALUES, times, ["x (g)", "y (g)", "z (g)"]).to_excel(book, sheet_name="Data")
    (tmp_path / "photo.jpg").write_text("?")
    (tmp_path / "Gyroscope.csv").write_text(
        "time,x,y,z\n" + "".join(f"{n / 100},1,{n % 3},3\n" for n in range(99))
    )
    (tmp_path / "bridges.csv").write_text(
        "Bridge ID,Year,Deck\n" + "".join(f"{n},2020,{n % 9}\n" for n in range(30))
    )
    found = json.loads(
        spanwatch("inspect", tmp_path, "--unit", "g", "--rate", "100", "--json").stdout
    )
    unread = {each["file"].removeprefix(f"{tmp_path}/") for each in found["passed_over"]}
    assert unread == {"photo.jpg", "Gyroscope.csv", "bridges.csv", "run.xlsx/About"}
    assert [(each["start"], each["samples"]) for each in found["recordings"]] == [
        (START.isoformat(), 600)
    ]
    np.testing.assert_allclose(samples(read(tmp_path / "run.xlsx/Data")), VALUES * GRAVITY)


def test_inspect_sums_up_several_files_and_takes_no_ratings_for_a_signal(tmp_path):
    for number in range(6):
        np.save(tmp_path / f"20260601_0{number}00.npy", VALUES)
    said = spanwatch("inspect", *tmp_path.iterdir(), "--rate", "100", "--unit", "g").stdout
    assert "6, of 36 s in all" in said and "2026-06-01T05:00:00" in said
    (path := tmp_path / "a.csv").write_text(
        "Bridge ID,Year,Deck\n" + "".join(f"{n},2020,{n % 9}\n" for n in range(30))
    )
    assert (
        json.loads(spanwatch("inspect", path, "--rate", "1", "--unit", "g", "--json").stdout)[
            "kind"
        ]
        == "inspections"
    )


def test_sensors_that_overlap_in_time_are_channels_of_one_recording(tmp_path):
    for hour in (1, 2):
        for sensor, late_s, values in (("deck", 0, VALUES[:, :1]), ("pier", 1, VALUES[:, 1:2])):
            np.save(tmp_path / f"run_{sensor}_20260601_0{hour}000{late_s}.npy", values)
    given = {"rate_hz": 100, "unit": "m/s2"}
    first, second = open_recordings(tmp_path, ReadOptions(**given))
    assert (first.channels, second.channels, second.start - first.start) == (
        *[("deck/ch1", "pier/ch1")] * 2,
        3600,
    )
    blank = np.full(100, np.nan)
    np.testing.assert_allclose(samples(first).T, [[*VALUES[:, 0], *blank], [*blank, *VALUES[:, 1]]])
    assert len(open_recordings(tmp_path, ReadOptions(**given, separate=True))) == 4


def test_channels_are_chosen_from_among_all_the_sensors(tmp_path):
    iso_csv(tmp_path / "a.csv", VALUES)
    iso_csv(tmp_path / "b.csv", -VALUES)
    np.testing.assert_allclose(
        samples(read(tmp_path, channels="b/z,a/x")) / GRAVITY, VALUES[:, [2, 0]] * [-1, 1]
    )
    assert read(tmp_path, channels="z").channels == ("a/z", "b/z")
    with pytest.raises(InputError, match="has channels a/x"):
        read(tmp_path, channels="c/z")


def test_counts_stay_counts_until_a_sensitivity_is_known(tmp_path):
    seed(tmp_path / "a.mseed", "P1.HNZ", COUNTS[:, 0])
    seed(tmp_path / "b.mseed", "P2.HNZ", COUNTS[:, 1])
    for options in ({}, {"unit": "g"}):
        recording = read(tmp_path, **options)
        assert (recording.channels, recording.unit, recording.calibrated) == (
            ("P1..HNZ", "P2..HNZ"),
            "counts",
            False,
        )
        np.testing.assert_array_equal(samples(recording), COUNTS[:, :2])
    assert "RMS (counts)" in channel_table(figures(examine(recording)))[0]
    np.testing.assert_allclose(
        samples(read(tmp_path, unit="g", sensitivity=1e6)), VALUES[:, :2] * GRAVITY
    )

    def station(code, value):
        response = Response(
            instrument_sensitivity=InstrumentSensitivity(value, 1, "M/S**2", "COUNTS")
        )
        return Station(code, 0, 0, 0, [Channel("HNZ", "", 0, 0, 0, 0, response=response)])

    Inventory([Network("XX", [station("P1", 4e5), station("P2", 2e5)])]).write(
        tmp_path / "s.xml", "STATIONXML"
    )
    np.testing.assert_allclose(
        samples(read(tmp_path, stations=tmp_path / "s.xml")), COUNTS[:, :2] / [4e5, 2e5]
    )
    seed(tmp_path / "c.mseed", "P3.HNZ", COUNTS[:, 1])
    with pytest.raises(InputError, match=r"no sensitivity for XX\.P3\.\.HNZ"):
        read(tmp_path, stations=tmp_path / "s.xml")


def test_a_seismometers_velocity_is_read_only_when_it_is_named(tmp_path):
    seed(path := tmp_path / "a.mseed", "P1.HHZ", COUNTS[:, 0])
    with pytest.raises(InputError, match="velocity"):
        read(path, unit="g")
    assert not read(path, channels="HHZ").calibrated


def test_channels_whose_measured_rates_differ_a_little_stay_in_step(tmp_path):
    for channel, rate_hz in (("HNE", 100), ("HNN", 99.99), ("HNZ", 100.01)):
        seed(
            tmp_path / "a.mseed",
            f"P1.{channel}",
            (np.arange(50_000) * 1000 / rate_hz).astype(np.int32),
            rate_hz,
        )
    milliseconds = samples(read(tmp_path))[:49_990]
    assert np.ptp(milliseconds, axis=1).max() <= 11


def test_sac_files_of_one_station_are_one_recording(tmp_path):
    for axis, values in zip("ENZ", VALUES.T, strict=True):
        header = {
            "station": "P1",
            "channel": f"HN{axis}",
            "sampling_rate": 100,
            "starttime": UTCDateTime(START),
        }
        Trace(values.astype("f4"), header).write(str(tmp_path / f"{axis}[1].sac"), "SAC")
    recording = read(tmp_path, unit="m/s2")
    assert (recording.channels, recording.rate_hz, recording.start) == (
        ("HNE", "HNN", "HNZ"),
        100,
        START.timestamp(),
    )
    np.testing.assert_allclose(samples(recording), VALUES, rtol=1e-6)


@pytest.mark.parametrize("subtype, shift", [("PCM_16", 16), ("PCM_24", 8), ("PCM_32", 0)])
def test_wav_gives_its_counts(tmp_path, subtype, shift):
    soundfile.write(tmp_path / "a.wav", COUNTS << shift, 100, subtype)
    assert (read(tmp_path).unit, read(tmp_path).rate_hz) == ("counts", 100)
    np.testing.assert_array_equal(samples(read(tmp_path)), COUNTS)


def test_tdms_keeps_restarts_offsets_and_other_measurements(tmp_path):
    def segment(late_s):
        start = np.datetime64(START.replace(tzinfo=None), "us") + np.timedelta64(late_s, "s")
        common = {
            "DateTime": np.datetime64("2026-01-01", "us"),
            "wf_increment": 0.01,
            "wf_start_time": start,
        }
        return [
            ChannelObject(
                "pier", name, values, common | {"unit_string": unit, "wf_start_offset": offset_s}
            )
            for name, unit, offset_s, values in zip(
                "abc", ("g", "g", "mm"), (0, 0.5, 0), VALUES.T, strict=True
            )
        ]

    with TdmsWriter(tmp_path / "a.tdms") as writer:
        for late_s in (0, 6, 3600):
            writer.write_segment(segment(late_s))
    recording = read(tmp_path)
    first, second = recording.blocks()
    assert (recording.start, len(first.samples), second.time) == (
        START.timestamp(),
        1250,
        START.timestamp() + 3600,
    )
    np.testing.assert_allclose(second.samples[50:, 1], VALUES[:, 1] * GRAVITY)
    np.testing.assert_allclose(second.others["c (mm)"][:600], VALUES[:, 2])


def test_uff_takes_latin_1_and_fortrans_exponents(tmp_path):
    WRITERS["text.uff"](path := tmp_path / "a.uff", VALUES)
    content = path.read_bytes().replace(b" g   ", " m/s²".encode("latin_1"))
    path.write_bytes(content.replace(b"e-0", b"D-0").replace(b"e+0", b"D+0"))
    assert (read(path).unit, read(path).rate_hz) == ("m/s2", 100)
    np.testing.assert_allclose(samples(read(path)), VALUES)
