"""Reads rows straight from the pages of a SQLite file and its log, trusting no page to lead to another.

SQLite reaches a row only through the file's header, its schema and a tree, and believes its log only up to the first
fault. So one bad page can hide every row. The format is described at https://www.sqlite.org/fileformat2.html.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PAGE_BYTES = 4096
_FILE_STARTS = [
    b"SQLite format 3\0\x10\0%b\0\x40\x20\x20" % versions for versions in (b"\1\1", b"\2\2")
]
_TABLE_LEAF = 13
_MOST_LOCAL_BYTES = PAGE_BYTES - 35
_LEAST_LOCAL_BYTES = (PAGE_BYTES - 12) * 32 // 255 - 23
_LONGEST_ROW_BYTES = 1_000_000
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_FRAME_BYTES = _FRAME_HEADER_BYTES + PAGE_BYTES

Value = int | bytes


class Row(NamedTuple):
    place: int
    """Where `Pages.row_at` finds it again."""
    id: int
    values: list[Value]
    """Text is left as bytes, and NULL is 0."""


class _Frame(NamedTuple):
    """The header of a page in the log."""

    number: int
    is_commit: bool
    salt: bytes


class Pages:
    """A file and its log, open for reading. A place counts the bytes of the first, then those of the second."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._file_pages = math.ceil(path.stat().st_size / PAGE_BYTES)
        log = Path(f"{path}-wal")
        self._log = log.open("rb") if log.exists() else None
        self._frames = [self._frame(index) for index in range(_frame_count(log))]
        salt = self._salt()
        self._current = [index for index, frame in enumerate(self._frames) if frame.salt == salt]
        self._committed = max(
            (index + 1 for index in self._current if self._frames[index].is_commit), default=0
        )
        self._newest = {
            self._frames[index].number: self._file_pages + index for index in self._current
        }

    def close(self) -> None:
        self._file.close()
        if self._log:
            self._log.close()

    def would_mislead_sqlite(self) -> bool:
        """Tell whether the file's header is damaged, or the log has a fault that hides a later commit."""
        if self._file_pages and self._page(0)[:24] not in _FILE_STARTS:
            return True
        return self._committed > 0 and not self._log_is_whole(self._committed)

    def rows(self) -> Iterator[Row]:
        """Yield all that looks like a row, old versions and damaged ones too."""
        return self._rows(
            [*range(self._file_pages), *(self._file_pages + index for index in self._current)]
        )

    def uncommitted_rows(self) -> Iterator[Row]:
        """Yield the rows after the log's last commit: of a write that was cut short, or whose commit is damaged."""
        return self._rows(
            self._file_pages + index for index in self._current if index >= self._committed
        )

    def row_at(self, place: int) -> Row:
        index, start = divmod(place, PAGE_BYTES)
        return self._row(self._page(index), index, start)

    def _rows(self, indexes: Iterable[int]) -> Iterator[Row]:
        for index in indexes:
            page = self._page(index)
            count = min(int.from_bytes(page[3:5]), PAGE_BYTES // 4) if page[0] == _TABLE_LEAF else 0
            for start in struct.unpack_from(f">{count}H", page, 8):
                with suppress(IndexError, ValueError):
                    yield self._row(page, index, start)

    def _row(self, page: bytes, index: int, start: int) -> Row:
        size, at = _varint(page, start)
        row_id, at = _varint(page, at)
        if size > _LONGEST_ROW_BYTES:
            raise ValueError("the row is too long")
        local = size
        if size > _MOST_LOCAL_BYTES:
            local = _LEAST_LOCAL_BYTES + (size - _LEAST_LOCAL_BYTES) % (PAGE_BYTES - 4)
            local = local if local <= _MOST_LOCAL_BYTES else _LEAST_LOCAL_BYTES
        record = page[at : at + local]
        next_number = int.from_bytes(page[at + local : at + local + 4])
        while len(record) < size:
            if not next_number:
                raise ValueError("the row ends early")
            overflow = self._page(self._newest.get(next_number, next_number - 1))
            record += overflow[4:]
            next_number = int.from_bytes(overflow[:4])
        return Row(index * PAGE_BYTES + start, row_id, _values(record))

    def _page(self, index: int) -> bytes:
        in_log = index - self._file_pages
        if in_log >= 0:
            page = self._read_log(_frame_start(in_log) + _FRAME_HEADER_BYTES, PAGE_BYTES)
        else:
            self._file.seek(index * PAGE_BYTES)
            page = self._file.read(PAGE_BYTES)
        return page.ljust(PAGE_BYTES, b"\0")

    def _read_log(self, start: int, size: int) -> bytes:
        if self._log is None:
            return b""
        self._log.seek(start)
        return self._log.read(size)

    def _frame(self, index: int) -> _Frame:
        number, size_after_commit, salt = struct.unpack(
            ">II8s", self._read_log(_frame_start(index), 16)
        )
        return _Frame(number, size_after_commit > 0, salt)

    def _salt(self) -> bytes:
        """Find the mark of the frames since the log last restarted: in its header, or else in the first whole frame."""
        if self._header_is_whole():
            return self._read_log(16, 8)
        whole = (frame for index, frame in enumerate(self._frames) if self._frame_is_whole(index))
        return next((frame.salt for frame in whole if frame.number), b"")

    def _log_is_whole(self, count: int) -> bool:
        return (
            self._header_is_whole()
            and self._current[:count] == list(range(count))
            and all(map(self._frame_is_whole, range(count)))
        )

    def _header_is_whole(self) -> bool:
        header = self._read_log(0, _LOG_HEADER_BYTES)
        return (
            header.startswith(b"\x37\x7f\x06") and _checksum(header[:24], bytes(8)) == header[24:]
        )

    def _frame_is_whole(self, index: int) -> bool:
        before = self._read_log(_frame_start(index - 1) + 16 if index else 24, 8)
        frame = self._read_log(_frame_start(index), _FRAME_BYTES)
        return _checksum(frame[:8] + frame[_FRAME_HEADER_BYTES:], before) == frame[16:24]


def _frame_count(log: Path) -> int:
    return max(0, log.stat().st_size - _LOG_HEADER_BYTES) // _FRAME_BYTES if log.exists() else 0


def _frame_start(index: int) -> int:
    return _LOG_HEADER_BYTES + index * _FRAME_BYTES


def _checksum(content: bytes, before: bytes) -> bytes:
    """Carry the log's checksum on over `content`, in this machine's byte order, as SQLite wrote it."""
    first, second = struct.unpack(">II", before)
    for even, odd in struct.iter_unpack("=II", content):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)


def _varint(content: bytes, start: int) -> tuple[int, int]:
    """Read a number of up to 56 bits. Also return where it ends."""
    number = 0
    for at in range(start, start + 8):
        number = number << 7 | content[at] & 0x7F
        if content[at] < 0x80:
            return number, at + 1
    raise ValueError("the number is too long")


def _values(record: bytes) -> list[Value]:
    header_bytes, at = _varint(record, 0)
    start = header_bytes
    values: list[Value] = []
    while at < header_bytes:
        code, at = _varint(record, at)
        is_bytes = code >= len(_INTEGER_BYTES)
        size = (code - 12) // 2 if is_bytes else _INTEGER_BYTES[code]
        content = record[start : start + size]
        start += size
        if is_bytes:
            values.append(content)
        else:
            values.append(1 if code == 9 else int.from_bytes(content, signed=True))
    return values
