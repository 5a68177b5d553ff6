"""The bytes of a Linux IIO buffer, as the kernel's Documentation/iio/iio_devbuf.rst describes them."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_TYPE = re.compile(
    r"([bl])e:([su])(\d{1,2})/(8|16|32|64)(?:X([1-9]\d?))?(?:>>(\d{1,2}))?", re.ASCII
)


@dataclass(frozen=True)
class ScanType:
    big_endian: bool
    signed: bool
    bits: int
    storage_bits: int
    repeat: int
    shift: int

    @property
    def size(self) -> int:
        return self.storage_bits // 8 * self.repeat

    def values(self, stored: NDArray[np.unsignedinteger]) -> NDArray[np.integer]:
        """The bits above the value and below it may hold anything."""
        at_top = stored.astype(np.uint64) << np.uint64(64 - self.bits - self.shift)
        if self.signed:
            return at_top.view(np.int64) >> np.int64(64 - self.bits)
        return at_top >> np.uint64(64 - self.bits)


def parse_type(text: str) -> ScanType:
    """Raises ValueError unless `text` is `[be|le]:[s|u]bits/storagebits[Xrepeat][>>shift]`, with bits that fit."""
    if match := _TYPE.fullmatch(text.strip()):
        bits = int(match[3])
        storage_bits = int(match[4])
        repeat = int(match[5] or 1)
        shift = int(match[6] or 0)
        if 0 < bits <= storage_bits - shift:
            return ScanType(match[1] == "b", match[2] == "s", bits, storage_bits, repeat, shift)
    raise ValueError(f"{text.strip()[:40]!r} is not a type of IIO channel, such as le:s12/16>>4")


class ScanFormat:
    """Each channel is aligned to its own size, and the whole scan to the largest."""

    def __init__(self, types: dict[str, ScanType]) -> None:
        """`types` is in the order of the channels' indices."""
        self._types = types
        offsets = []
        end = 0
        for each in types.values():
            offsets.append(end + -end % each.size)
            end = offsets[-1] + each.size
        self.size = end + -end % max(each.size for each in types.values())
        formats = [
            f"{'>' if each.big_endian else '<'}u{each.storage_bits // 8}" for each in types.values()
        ]
        self._dtype = np.dtype(
            {"names": list(types), "formats": formats, "offsets": offsets, "itemsize": self.size}
        )

    def decode(self, data: bytes) -> dict[str, NDArray[np.integer]]:
        """Each channel's raw values in whole scans; of a repeated element, the first."""
        scans = np.frombuffer(data, self._dtype)
        return {name: each.values(scans[name]) for name, each in self._types.items()}
