"""A recording as miniSEED 2, which every seismic tool reads."""

import re
from collections.abc import Iterator

import numpy as np

from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.steady_rate import at_steady_rate

_BANDS = ((1000, "F"), (250, "C"), (80, "H"), (10, "B"), (1.5, "M"), (0, "L"))
"""SEED's codes, each with its lowest nominal rate."""
_CLOCK_ERROR = 0.03
"""A nominal 250 Hz may be measured this much lower. Sensors that run at 240 and 960 Hz lie just beyond it."""


def miniseed_parts(recording: Recording) -> Iterator[bytes]:
    """Write 32-bit floats at one rate, as tools join no traces whose rates differ. Lost and unusable samples are gaps."""
    from pymseed import DataEncoding, MS3Record

    recording = at_steady_rate(recording, drift=0)
    record = MS3Record(reclen=512, encoding=DataEncoding.FLOAT32)
    record.formatversion = 2
    record.samprate = recording.rate_hz
    sources = _source_ids(recording)
    for block in recording.blocks():
        records: list[bytes] = []
        channels = block.samples.T.astype(np.float32, order="C")
        for source, samples in zip(sources, channels, strict=True):
            record.sourceid = source
            edges = np.flatnonzero(np.diff(np.isfinite(samples), prepend=0, append=0))
            for start, stop in edges.reshape(-1, 2):
                record.starttime = 1000 * round(1e6 * ((block.time or 0) + start / block.rate_hz))
                records += record.generate(samples[start:stop], "f")
        yield b"".join(records)


def _source_ids(recording: Recording) -> list[str]:
    """SEED has room for the last 5 letters of a node's name, and for the last of a channel's if that tells it apart."""
    station = re.sub("[^A-Z0-9]", "", (recording.node or "").upper())[-5:]
    band = next(
        code for lowest_hz, code in _BANDS if recording.rate_hz >= lowest_hz * (1 - _CLOCK_ERROR)
    )
    ends = [name[-1:].upper() for name in recording.channels]
    if len(set(ends)) == len(ends) and all(re.fullmatch("[A-Z0-9]", end) for end in ends):
        return [f"FDSN:XX_{station}__{band}_N_{end}" for end in ends]
    return [f"FDSN:XX_{station}_{place + 1:02}_{band}_N_1" for place in range(len(ends))]
