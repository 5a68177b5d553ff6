"""WAV, through libsndfile."""

from collections.abc import Iterator
from pathlib import Path

import soundfile

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import chunk_rows
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS

_FULL_SCALES = {
    "PCM_U8": 2**7,
    "PCM_16": 2**15,
    "PCM_24": 2**23,
    "PCM_32": 2**31,
    "FLOAT": 1,
    "DOUBLE": 1,
}


def read(path: Path, options: ReadOptions) -> Contents:
    info = soundfile.info(path)
    if (full_scale := _FULL_SCALES.get(info.subtype)) is None:
        raise InputError(
            f"{path} is compressed as {info.subtype_info}, which changes the signal. Save it as PCM."
        )

    def chunks() -> Iterator[Floats]:
        return (
            run * full_scale
            for run in soundfile.blocks(path, chunk_rows(info.channels), always_2d=True)
        )

    column = Column(unit=COUNTS if full_scale > 1 else None, is_acceleration=True)
    return Contents(
        columns=[column] * info.channels,
        chunks=chunks,
        rate_hz=float(info.samplerate),
        rows=info.frames,
    )
