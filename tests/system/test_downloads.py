"""Raw signal leaves the hub as files that other programs read."""

import numpy as np
import obspy
import pandas as pd
import pytest

from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_shared.protocol.captures import PAGE_PIECES, Cause, Piece, quantise
from tests.commands import spanwatch
from tests.rig import an_entry

START, RATE_HZ, LENGTH, LOST = 1_790_000_000.25, 125.0, 50, 7
SAMPLES = np.random.default_rng(0).normal([0, 0, 9.8], 0.01, ((PAGE_PIECES + 10) * LENGTH, 3))
SAMPLES[3, 1] = np.nan
KEPT = np.arange(len(SAMPLES)) // LENGTH != LOST


@pytest.fixture(scope="module")
def download(running_site):
    """The hub holds a recording of over a page of pieces, one of them lost, and a shock from a day later."""
    pieces = [
        (
            START + at / RATE_HZ,
            Piece(Cause.RECORD, 1, at, 0.0, RATE_HZ, *quantise(SAMPLES[at : at + LENGTH])),
        )
        for at in range(0, len(SAMPLES), LENGTH)
        if KEPT[at]
    ]
    pieces.append(
        (START + 86400, Piece(Cause.EVENT, 2, 0, 0.0, RATE_HZ, *quantise(SAMPLES[50:150])))
    )
    running_site.deliver(
        "pier-2", "captures", (an_entry(n, body, time=t) for n, (t, body) in enumerate(pieces))
    )
    words = ("download", "--site", running_site.site.folder, "--node", "pier-2")
    return lambda *more, **options: spanwatch(*words, *more, **options)


def test_csv_has_every_sample_at_its_time_and_reads_back_as_a_recording(download, tmp_path):
    recorded, shock = download("--out", tmp_path).stdout.splitlines()
    table = pd.read_csv(recorded, parse_dates=["time"], index_col="time")
    assert list(table.columns) == ["x (m/s2)", "y (m/s2)", "z (m/s2)"]
    np.testing.assert_allclose(table, SAMPLES[KEPT], atol=2e-6)
    seconds = (table.index - pd.Timestamp(START, unit="s", tz="UTC")).total_seconds()
    np.testing.assert_allclose(seconds, np.flatnonzero(KEPT) / RATE_HZ, atol=1e-4)
    [recording] = open_recordings(shock)
    assert (recording.start, recording.rate_hz) == pytest.approx((START + 86400, RATE_HZ), abs=1e-3)


def test_obspy_reads_the_miniseed_with_its_gaps(download, tmp_path):
    for _ in range(2):
        download("--until", "2026-09-21", "--out", file := tmp_path / "one.mseed")
    stream = obspy.read(file).merge().sort()
    assert [trace.id for trace in stream] == ["XX.PIER2..HNX", "XX.PIER2..HNY", "XX.PIER2..HNZ"]
    assert all(
        (each.stats.starttime, each.stats.sampling_rate) == (obspy.UTCDateTime(START), RATE_HZ)
        for each in stream
    )
    read = np.column_stack([trace.data.filled(np.nan) for trace in stream])
    np.testing.assert_allclose(read, np.where(KEPT[:, None], SAMPLES, np.nan), atol=2e-6)
    assert open_recordings(file, ReadOptions(unit="m/s2"))[0].channels == ("HNX", "HNY", "HNZ")


def test_a_download_lists_what_there_is_and_overwrites_nothing_else(download, tmp_path):
    assert [line.split()[1] for line in download().stdout.splitlines()] == [
        "cause",
        "record",
        "event",
    ]
    assert "2 captures" in download("--out", tmp_path / "all.csv", expect=2).stderr
    assert "no capture 5" in download("--capture", 5, "--out", tmp_path, expect=2).stderr
    (mine := tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    download("--since", "2026-09-22", "--out", mine, expect=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a,b\n1,2\n"]
