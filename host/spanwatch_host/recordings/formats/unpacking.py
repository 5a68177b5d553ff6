"""Packed files, each unpacked to a temporary file to be read."""

import csv
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import dropwhile
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from spanwatch_host.reading.workbooks import WORKBOOKS, open_workbook
from spanwatch_host.recordings.formats.packed import COMPRESSED, holder_of, is_packed, plain_name
from spanwatch_shared.errors import InputError

MOST_MEMBERS = 100_000
_FREELY_UNPACKED_BYTES = 1 << 28
_MOST_COMPRESSION = 200


def members_of(path: Path) -> list[Path]:
    """What a zip or a workbook holds."""
    with ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if len(entries) > MOST_MEMBERS:
        raise InputError(
            f"{path} holds over {MOST_MEMBERS:,} files. Unpack it, and give the folder."
        )
    _check_size(sum(entry.file_size for entry in entries), path)
    if path.suffix.lower() not in WORKBOOKS:
        names = (_inside(entry.filename) for entry in entries)
        return [path / name for name in dict.fromkeys(names) if name]
    with open_workbook(path) as book:
        return [path / name for name in book.sheet_names]


class Unpacked:
    """A file that can be opened by its `path` for as long as this is kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        holder = holder_of(path)
        if not is_packed(path):
            return
        folder = tempfile.mkdtemp(prefix="spanwatch-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, plain_name(path).name)
        if holder and holder.suffix.lower() in WORKBOOKS:
            _write_sheet(holder, path.name, self.path)
            return
        with _stream(path, holder) as source, self.path.open("wb") as target:
            while piece := source.read(1 << 20):
                target.write(piece)
                _check_size(target.tell(), holder or path)


def unpacked(path: Path) -> Unpacked:
    status = (holder_of(path) or path).stat()
    return _unpacked_once(path, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=1)
def _unpacked_once(path: Path, changed_ns: int, size: int) -> Unpacked:
    return Unpacked(path)


@contextmanager
def _stream(path: Path, holder: Path | None) -> Iterator[Any]:
    module = COMPRESSED.get(path.suffix.lower())
    decompress: Any = import_module(module).open if module else closing
    if holder is None:
        with decompress(path) as stream:
            yield stream
        return
    with ZipFile(holder) as archive:
        entry, *namesakes = (
            each
            for each in archive.infolist()
            if holder / _inside(each.filename) == path and not each.is_dir()
        )
        if any(each.CRC != entry.CRC for each in namesakes):
            raise InputError(
                f"{holder} holds different files that are all called {path.name}. "
                "Unpack it, keeping each under a name of its own, and give the folder."
            )
        # Python bounds what one read unpacks only for these two methods.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InputError(
                f"{path} is packed in an unusual way. Unpack {holder.name}, and give the folder."
            )
        with archive.open(entry) as member, decompress(member) as stream:
            yield stream


def _inside(name: str) -> str:
    """An entry's name as a path that cannot lead out of its archive."""
    return "/".join(
        part.replace(":", "_") for part in name.replace("\\", "/").split("/") if part.strip(".")
    )


def _write_sheet(workbook: Path, sheet_name: str, target: Path) -> None:
    """Write a sheet as delimited text, from its first filled row on."""
    with open_workbook(workbook) as book, target.open("w", newline="", encoding="utf-8") as table:
        writer = csv.writer(table, delimiter="\t")
        rows = dropwhile(lambda row: all(cell is None for cell in row), book.rows(sheet_name))
        width = 0
        for row in rows:
            width = max(width, len(row))
            padding = [None] * (width - len(row)) if row else []
            writer.writerow([*row, *padding])


def _check_size(size: int, packed: Path) -> None:
    if size > _FREELY_UNPACKED_BYTES and size > _MOST_COMPRESSION * packed.stat().st_size:
        raise InputError(
            f"{packed} unpacks to over {_MOST_COMPRESSION} times its size, as no signal does."
        )
