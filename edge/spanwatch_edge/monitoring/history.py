"""The signal of the last minutes, held small, so that an alarm can show what came before it."""

import zlib
from collections import deque
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.protocol.captures import Rounded, rounded

MOST_BYTES = 700_000
"""A node has about 1 MB to spare."""


@dataclass(frozen=True, slots=True)
class HeldPiece:
    """Consecutive samples, rounded to their noise and compressed. Positions count the samples of this run."""

    first: int
    stop: int
    rate_hz: float
    temperature_c: float | None
    offsets: list[float]
    steps: list[float]
    packed: bytes

    def samples(self) -> Floats:
        planes = np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(
            2, len(self.steps), -1
        )
        folded = np.ascontiguousarray(planes.T).view("<u2")[..., 0]
        changes = (folded >> 1) ^ -(folded & 1)
        numbers = np.cumsum(changes, axis=0, dtype="<u2").view("<i2")
        return Rounded(self.offsets, self.steps, numbers).samples()


def hold(samples: Floats, first: int, rate_hz: float, temperature_c: float | None) -> HeldPiece:
    """Pack up to a piece's worth of samples, of shape (samples, channels)."""
    piece = rounded(samples, to_noise=True)
    changes = piece.numbers.T.copy()
    changes[:, 1:] -= piece.numbers.T[:, :-1]
    # With the sign in the lowest bit, the high bytes are nearly all zero, and are set apart to cost nothing.
    folded = ((changes << 1) ^ (changes >> 15)).astype("<i2")
    deflater = zlib.compressobj(wbits=9, memLevel=5, strategy=zlib.Z_RLE)
    planes = folded.view(np.uint8).reshape(-1, 2).T
    packed = b"".join(
        deflater.compress(plane.tobytes()) + deflater.flush(zlib.Z_BLOCK) for plane in planes
    )
    return HeldPiece(
        first,
        first + len(samples),
        rate_hz,
        temperature_c,
        piece.offsets,
        piece.steps,
        packed + deflater.flush(),
    )


class History:
    """The newest pieces, oldest first, within `MOST_BYTES`."""

    def __init__(self) -> None:
        self.pieces: deque[HeldPiece] = deque()
        self._bytes = 0

    def add(self, piece: HeldPiece, keep_from: int) -> None:
        """Add `piece`, and forget those that end before the position `keep_from`."""
        self.pieces.append(piece)
        self._bytes += len(piece.packed)
        while self.pieces and (self._bytes > MOST_BYTES or self.pieces[0].stop <= keep_from):
            self._bytes -= len(self.pieces.popleft().packed)
