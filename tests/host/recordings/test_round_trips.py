"""Each format that Spanwatch writes is read back, by Spanwatch and by another program, though the rate drifts."""

import numpy as np
import obspy
import pandas as pd
import pytest

import spanwatch as sw
from spanwatch_host.recordings.pieces import StoredPiece, from_pieces
from spanwatch_host.recordings.steady_rate import at_steady_rate
from spanwatch_host.recordings.writing import csv_parts, write_recording, write_replay
from spanwatch_host.recordings.writing_miniseed import miniseed_parts
from spanwatch_shared.protocol.captures import Cause, Piece, quantise

START = 1_790_000_000.25
LENGTH = 1000
PIECES = 60
LOST = 41
SAMPLES = np.random.default_rng(0).normal([0, 0, 9.8], 0.01, (PIECES * LENGTH, 3))
KEPT = np.arange(len(SAMPLES)) // LENGTH != LOST
WITH_GAP = np.where(KEPT[:, None], SAMPLES, np.nan)
RATES = {
    "drifts": np.linspace(249.8, 250.3, PIECES).round(2),
    "is measured late": np.repeat([250, 243.1, 243.2], [8, 40, 12]),
    "is slow": np.repeat([249.61, 249.63], [40, 20]),
}


def capture(rates_hz, pause=0):
    """As a node sends it, with one piece lost. `pause` is how many more samples went by then."""
    rows = [
        StoredPiece(
            number,
            START,
            ("x", "y", "z"),
            Piece(
                Cause.RECORD,
                1,
                number * LENGTH + pause * (number > LOST),
                0.0,
                float(rate_hz),
                *quantise(SAMPLES[number * LENGTH :][:LENGTH]),
            ),
        )
        for number, rate_hz in enumerate(rates_hz)
        if number != LOST
    ]
    return from_pieces("pier-2", 1, lambda after, limit: [r for r in rows if r.seq > after][:limit])


def as_miniseed(recording, folder):
    (path := folder / "a.mseed").write_bytes(b"".join(miniseed_parts(recording)))
    return path


def as_csv(recording, folder):
    parts = csv_parts(at_steady_rate(recording))
    (path := folder / "a.csv").write_bytes(b"".join(parts))
    return path


def as_replay(recording, folder):
    write_replay(sw.read(as_csv(recording, folder)), path := folder / "a.npy")
    return path


def with_gaps(recording):
    return np.concatenate(
        [
            part
            for block in recording.blocks()
            for part in (np.full((block.lost, len(recording.channels)), np.nan), block.samples)
        ]
    )


@pytest.mark.parametrize("write", [as_miniseed, as_csv, as_replay])
@pytest.mark.parametrize("rates_hz", RATES.values(), ids=RATES)
def test_a_capture_reads_back_with_its_samples_gap_start_and_rate(tmp_path, write, rates_hz):
    [recording] = sw.read(write(capture(rates_hz), tmp_path), unit="m/s2")
    blocks = list(recording.blocks())
    samples = np.concatenate([block.samples for block in blocks])
    np.testing.assert_allclose(samples, SAMPLES[KEPT], atol=2e-6)
    assert [block.lost for block in blocks if block.lost] == pytest.approx([LENGTH], rel=0.005)
    assert recording.start == pytest.approx(START, abs=1e-3)
    assert recording.rate_hz == pytest.approx(np.median(rates_hz), rel=1e-3)


def test_a_bare_array_has_the_samples_with_nan_for_the_gap(tmp_path):
    write_recording(capture(RATES["drifts"]), path := tmp_path / "a.npy")
    np.testing.assert_allclose(np.load(path), WITH_GAP, atol=2e-6)


@pytest.mark.parametrize("rates_hz", RATES.values(), ids=RATES)
def test_obspy_merges_the_miniseed_under_the_nominal_rates_band_code(tmp_path, rates_hz):
    stream = obspy.read(as_miniseed(capture(rates_hz), tmp_path)).merge().sort()
    assert [trace.stats.channel for trace in stream] == ["CNX", "CNY", "CNZ"]
    read = np.column_stack([trace.data.filled(np.nan) for trace in stream])
    np.testing.assert_allclose(read, WITH_GAP, atol=2e-6)


@pytest.mark.parametrize(
    ("rate_hz", "band"), [(79.9, "H"), (240.2, "H"), (250.3, "C"), (961, "C"), (998, "F")]
)
def test_the_band_code_goes_by_the_nominal_rate(tmp_path, rate_hz, band):
    stream = obspy.read(as_miniseed(capture([rate_hz] * 2), tmp_path))
    assert {trace.stats.channel[0] for trace in stream} == {band}


def test_the_times_of_a_csv_file_follow_the_drift(tmp_path):
    rates_hz = RATES["drifts"]
    last = pd.read_csv(as_csv(capture(rates_hz), tmp_path), parse_dates=["time"])["time"].iloc[-1]
    expected = START + (LENGTH / rates_hz).sum() - 1 / rates_hz[-1]
    assert last.timestamp() == pytest.approx(expected, abs=1e-3)


def test_after_a_pause_miniseed_goes_on_at_the_true_time(tmp_path):
    recording = capture(RATES["drifts"], pause=750_000)
    [resumed] = [block.time for block in recording.blocks() if block.lost]
    stream = obspy.read(as_miniseed(recording, tmp_path)).select(channel="CNZ").sort()
    assert stream[-1].stats.starttime.timestamp == pytest.approx(resumed, abs=1e-3)


def test_miniseed_whose_rate_changes_is_read_with_no_sample_lost_or_doubled(tmp_path):
    traces = []
    time = obspy.UTCDateTime(START)
    for part, rate_hz in zip(np.split(SAMPLES[:, 2], 3), (250, 249.2, 250.9), strict=True):
        header = {"channel": "CNZ", "sampling_rate": rate_hz, "starttime": time}
        traces.append(obspy.Trace(part.astype(np.float32), header))
        time += len(part) / rate_hz
    obspy.Stream(traces).write(path := tmp_path / "a.mseed", "MSEED")
    [recording] = sw.read(path, unit="m/s2")
    np.testing.assert_allclose(with_gaps(recording), SAMPLES[:, 2:], atol=2e-6)
    assert recording.rate_hz == pytest.approx(250.03, abs=0.01)
