"""A capture, which a node sent to the hub in pieces, as a recording."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec

from spanwatch_host.recordings.recording import Recording
from spanwatch_shared.blocks import Block
from spanwatch_shared.protocol.captures import PAGE_PIECES, Piece


class StoredPiece(msgspec.Struct):
    seq: int
    time: float
    channels: tuple[str, ...]
    piece: Piece


def from_pieces(
    node: str, capture: int, page: Callable[[int, int], list[StoredPiece]]
) -> Recording:
    """`page(after, limit)` gives the next pieces whose `seq` is over `after`. The capture has at least one."""
    [first] = page(-1, 1)
    numbers = tuple(str(place + 1) for place in range(len(first.piece.steps)))
    channels = first.channels if len(first.channels) == len(numbers) else numbers

    def blocks() -> Iterator[Block]:
        time = first.time
        position = first.piece.position
        after = -1
        while True:
            rows = page(after, PAGE_PIECES)
            for piece in (row.piece for row in rows):
                if len(piece.steps) != len(channels) or piece.position < position:
                    continue
                samples = piece.samples()
                lost = piece.position - position
                time += lost / piece.rate_hz
                yield Block(samples, piece.rate_hz, time, lost, piece.temperature_c)
                time = time + len(samples) / piece.rate_hz
                position = piece.position + len(samples)
            if len(rows) < PAGE_PIECES:
                return
            after = rows[-1].seq

    return Recording(
        name=f"{node} at {datetime.fromtimestamp(first.time, UTC):%Y-%m-%d %H:%M:%S} (capture {capture})",
        rate_hz=first.piece.rate_hz,
        unit="m/s2",
        channels=channels,
        named=channels != numbers,
        start=first.time,
        node=node,
        blocks=blocks,
    )
