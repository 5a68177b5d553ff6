"""The hub's imports of inspections. Each is kept on its own, so that it can be listed and removed."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import FailFast, Field, StrictBool, StrictInt

from spanwatch_host.hub.domain.sizes import check_size
from spanwatch_host.hub.services.forecasts.jobs import Files, digest
from spanwatch_shared.atomic import atomic_path, write_atomically
from spanwatch_shared.errors import InputError

MAX_FILE_BYTES = 1 << 30
READER = 1
"""Raised whenever files come to be read better, so that sending one again is worth a new import."""
_UPLOAD_KEPT_S = 86400
_UNLISTED = "earlier"
"""The id of what a release before 0.3 had joined into one file."""


@dataclass(frozen=True)
class ImportRequest:
    uploads: Annotated[list[str], FailFast()]
    """What `POST /api/inspections/uploads` answered for each file."""
    columns: dict[str, str] | None = None
    """Field → heading, or - for none."""
    scale: str | None = None
    """WORST:BEST"""
    replace: StrictBool = False
    """Remove every other import."""
    preview: StrictBool = False
    """Say what would be read, and change nothing."""
    seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] = 0
    match: StrictBool | None = None
    """Whether rows without a state are of the hub's structures with their ids. Needed where most ids are the hub's."""
    confirms: str | None = None
    """The `confirms` of a preview. The import is then refused unless it does just what that showed."""

    @property
    def id(self) -> str:
        """The same files, read in the same way, are the same import however often they are sent."""
        return digest([sorted(set(self.uploads)), self.columns or {}, self.scale or None])[:8]

    def confirmation(self, records: "list[ImportRecord]") -> str:
        """Name this import together with the hub's imports, which it joins or replaces."""
        others = [(record.id, record.time) for record in records]
        return digest([self.id, self.replace, bool(self.match), others])


class ImportRecord(msgspec.Struct):
    id: str
    time: float
    files: list[str]
    account: list[str]
    """What was read, ending with a line that sums it up."""
    matched: bool = False
    """Whether its rows without a state were given that of the hub's structures."""
    reader: int = 0

    def __str__(self) -> str:
        return f"{', '.join(self.files) or self.id} ({self.account[-1]})"


class ImportStore:
    """One small file lists the imports, so an import is there whole or not at all."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._list = files.folder / "imports.json"
        self._uploads = files.folder / ".uploads"
        if files.inspections.exists() and not self._list.exists():
            with atomic_path(files.imported(_UNLISTED)) as draft:
                shutil.copyfile(files.inspections, draft)
            account = ["All that was imported before the hub kept a list"]
            self.keep([ImportRecord(_UNLISTED, files.inspections.stat().st_mtime, [], account)])

    def records(self) -> list[ImportRecord]:
        """Oldest first. Where two have a structure and year, the later counts."""
        return (
            msgspec.json.decode(self._list.read_bytes(), type=list[ImportRecord])
            if self._list.exists()
            else []
        )

    def changed(self) -> float | None:
        return self._list.stat().st_mtime if self._list.exists() else None

    def keep(self, records: list[ImportRecord]) -> None:
        write_atomically(self._list, msgspec.json.encode(records))
        kept = {self._files.imported(record.id) for record in records}
        for path in set(self._files.imported("").parent.glob("*.parquet")) - kept:
            path.unlink()

    async def upload(self, name: str, pieces: AsyncIterator[bytes]) -> str:
        """Hold a file for a day, outside backups, and give its id."""
        self._uploads.mkdir(parents=True, exist_ok=True)
        for folder in self._uploads.iterdir():
            if folder.stat().st_mtime < time.time() - _UPLOAD_KEPT_S:
                shutil.rmtree(folder, ignore_errors=True)
        content = hashlib.sha256()
        with tempfile.TemporaryDirectory(dir=self._uploads) as scratch:
            path = Path(scratch, name.encode()[-200:].decode(errors="ignore"))
            with path.open("wb") as file:
                async for piece in pieces:
                    file.write(piece)
                    content.update(piece)
                    check_size(file.tell(), MAX_FILE_BYTES)
            folder = self._uploads / content.hexdigest()
            folder.mkdir(exist_ok=True)
            if not any(folder.iterdir()):
                path.replace(folder / path.name)
            os.utime(folder)
        return folder.name

    def uploaded(self, uploads: list[str]) -> list[Path]:
        held = {path.parent.name: path for path in self._uploads.glob("*/*")}
        if not uploads or not set(uploads) <= set(held):
            raise InputError("The hub does not hold those files. Send them again.")
        return [held[upload] for upload in dict.fromkeys(uploads)]

    def discard(self, uploads: list[str]) -> None:
        for folder in self._uploads.glob("*"):
            if folder.name in uploads:
                shutil.rmtree(folder, ignore_errors=True)
