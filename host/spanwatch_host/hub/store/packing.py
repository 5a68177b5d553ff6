"""Makes reports and raw signal small, and gives back the very text that the node sent.

Neither knows a report's fields, so a new one needs no change here.
"""

import binascii
import io
import struct
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import soundfile

END = b"\x1e"
"""Ends a line. JSON holds no control character but white space, so this and the zero that pads are free to use."""
_TABLE = struct.Struct("<II")
_SAMPLES = struct.Struct("<IH")
_MOST_PADDING = 4
_FLAC_CHANNELS = 8
"""More channels than FLAC takes are set end to end."""
_FLAC_RATE_HZ = 48_000
"""FLAC needs one. The piece keeps its own."""


def pack_lines(lines: Sequence[bytes]) -> bytes:
    """Lines with as many commas are set under one another, field by field, and compressed down each column of letters.

    Names and leading digits then cost next to nothing, and a digit that varies about its 3.3 bits.
    """
    alike: dict[int, list[list[bytes]]] = {}
    for line in lines:
        fields = (line + END).replace(b",", b",\0").split(b"\0")
        alike.setdefault(len(fields), []).append(fields)
    return _deflate(map(_table, alike.values()))


def unpack_lines(data: bytes) -> bytes:
    """The lines, each followed by `END`, in no certain order."""
    tables = zlib.decompress(data)
    at = 0
    parts = []
    while at < len(tables):
        height, width = _TABLE.unpack_from(tables, at)
        parts.append(
            np.frombuffer(tables, np.uint8, height * width, at + _TABLE.size)
            .reshape(width, -1)
            .T.tobytes()
        )
        at += _TABLE.size + height * width
    return b"".join(parts).translate(None, b"\0")


def pack_piece(body: str, data: str, channel_count: int) -> tuple[str, bytes]:
    """A piece's JSON without its Base64 `data`, and that data as FLAC. Oddly spelt data stays where it is."""
    raw = binascii.a2b_base64(data)
    at = body.find(data)
    if at < 0 or binascii.b2a_base64(raw, newline=False).decode() != data:
        return body, b""
    numbers = np.frombuffer(raw, "<i2").reshape(-1, channel_count)
    flac = io.BytesIO()
    tracks = numbers.T.reshape(channel_count if channel_count <= _FLAC_CHANNELS else 1, -1).T
    soundfile.write(flac, tracks, _FLAC_RATE_HZ, format="FLAC", compression_level=1.0)
    return body[:at] + body[at + len(data) :], _SAMPLES.pack(at, channel_count) + flac.getvalue()


def unpack_piece(body: str, packed: bytes | None) -> str:
    if not packed:
        return body
    at, channel_count = _SAMPLES.unpack_from(packed)
    tracks, _ = soundfile.read(io.BytesIO(packed[_SAMPLES.size :]), dtype="int16")
    numbers = tracks.T.reshape(channel_count, -1).T.astype("<i2")
    return body[:at] + binascii.b2a_base64(numbers.tobytes(), newline=False).decode() + body[at:]


def _table(rows: list[list[bytes]]) -> bytes:
    columns = list(zip(*rows, strict=True))
    widths = [max(map(len, column)) for column in columns]
    text = b"".join(map(b"".join, rows))
    if sum(widths) * len(rows) > _MOST_PADDING * len(text):
        return _TABLE.pack(1, len(text)) + text
    letters = [
        np.array(column, f"S{width}").view(np.uint8).reshape(-1, width).T.tobytes()
        for column, width in zip(columns, widths, strict=True)
    ]
    return _TABLE.pack(len(rows), sum(widths)) + b"".join(letters)


def _deflate(parts: Iterable[bytes]) -> bytes:
    """Each part gets a code of its own. Only runs are matched: in random digits, a search for more costs room."""
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    return (
        b"".join(deflater.compress(part) + deflater.flush(zlib.Z_BLOCK) for part in parts)
        + deflater.flush()
    )
