"""WAV, through libsndfile."""

import struct
from collections.abc import Iterator
from pathlib import Path

import soundfile

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, check_length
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
_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">"}
_UNKNOWN_SIZES = (range(0x7FFF_0000, 0x8000_0001), range(0xFFFF_0000, 0x1_0000_0000))
"""What programs put in the header when they write to a pipe, and cannot go back to give the size."""


def read(path: Path, options: ReadOptions) -> Contents:
    info = soundfile.info(path)
    if (full_scale := _FULL_SCALES.get(info.subtype)) is None:
        raise InputError(
            f"{path} is compressed as {info.subtype_info}, which changes the signal. Save it as PCM."
        )
    _check_is_whole(path)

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


def _check_is_whole(path: Path) -> None:
    """Compare the samples with the size that the header states. libsndfile takes what there is in silence."""
    with path.open("rb") as file:
        order = _BYTE_ORDERS.get(file.read(12)[:4])
        stated = 0
        while order and len(head := file.read(8)) == 8:
            name, size = struct.unpack(f"{order}4sI", head)
            body = file.tell()
            if name == b"ds64":  # RF64 keeps its sizes here.
                stated = int.from_bytes(file.read(16)[8:], "little")
            if name == b"data":
                if not stated and not any(size in sizes for sizes in _UNKNOWN_SIZES):
                    stated = size
                check_length(str(path), stated, path.stat().st_size - body, "bytes of samples")
                return
            file.seek(body + size + size % 2)
