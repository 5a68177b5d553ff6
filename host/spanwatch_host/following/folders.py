"""The folder that a logger writes to, and how its changes are found without opening a file."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from spanwatch_host.recordings.finding import is_hidden
from spanwatch_shared.errors import InputError

_CLOCK_STEP_S = 2.5
"""Some file systems date a folder's changes to two seconds, so a second change may leave its date as it was."""
_SWEEP_SHARE = 0.01
"""The share of the time that may go to looking at every file, which alone shows an old one rewritten in place."""


class Stamp(NamedTuple):
    """What shows that a file has changed."""

    size: int
    modified: float


class Folder(Protocol):
    """Names are relative to it, with `/` between their parts. Methods raise `OSError` while it is out of reach."""

    label: str
    """How messages name it. It holds no secret."""
    root: Path
    """Where `fetch` gives its files."""
    poll_s: float
    """The least time between polls while nothing is new."""

    def scan(self, watched: Collection[str]) -> dict[str, Stamp]:
        """List at least the new files and those of `watched` that exist. Others may be listed too."""

    def fetch(self, name: str, stamp: Stamp) -> Path:
        """Give a file on this machine."""

    def release(self, name: str, *, is_needed_again: bool = False) -> None:
        """Let go of what `fetch` gave."""


def open_folder(place: str, state: Path) -> Folder:
    """Open a path, or an address of S3 or SFTP. `state` is the node's own folder."""
    if "://" not in place:
        return LocalFolder(Path(place), state)
    from spanwatch_host.following.remote import RemoteFolder

    return RemoteFolder(place, state / "fetched")


@dataclass
class _Listing:
    modified_ns: int
    since: float
    """When that date was first seen, on the monotonic clock."""
    is_final: bool
    files: set[str]
    folders: list[str]


class LocalFolder:
    """Lists again only the subfolders whose date has changed."""

    poll_s = 0.5

    def __init__(self, root: Path, state: Path) -> None:
        if not root.is_dir():
            raise InputError(f"There is no folder {root}. Give the one that the logger writes to.")
        self.label = str(root)
        self.root = root
        self._state = os.path.relpath(state.resolve(), root.resolve()).replace(os.sep, "/") + "/"
        self._listings: dict[str, _Listing] = {}
        self._sweep_due = 0.0

    def scan(self, watched: Collection[str]) -> dict[str, Stamp]:
        started = time.monotonic()
        is_sweep = started >= self._sweep_due
        before = {} if is_sweep else self._listings
        listings: dict[str, _Listing] = {}
        stamps = {}
        for name in {*self._new_files("", before, listings), *watched}:
            with suppress(FileNotFoundError, NotADirectoryError):
                # At 100,000 files, making a Path for each costs more than the call.
                status = os.stat(f"{self.label}/{name}")  # noqa: PTH116
                stamps[name] = Stamp(status.st_size, status.st_mtime)
        self._listings = listings
        if is_sweep:
            self._sweep_due = started + (time.monotonic() - started) / _SWEEP_SHARE
        return stamps

    def fetch(self, name: str, stamp: Stamp) -> Path:
        return self.root / name

    def release(self, name: str, *, is_needed_again: bool = False) -> None:
        """Leave the file alone: it is the logger's."""

    def _new_files(
        self, prefix: str, before: dict[str, _Listing], listings: dict[str, _Listing]
    ) -> Iterator[str]:
        old = before.get(prefix)
        try:
            listing = self._list(prefix, old)
        except (FileNotFoundError, NotADirectoryError):
            if not prefix:
                raise
            return
        except PermissionError:
            if not prefix:
                raise
            yield prefix.removesuffix("/")  # It is told of as a file that is not read.
            return
        listings[prefix] = listing
        if listing is not old:
            yield from (prefix + name for name in listing.files - (old.files if old else set()))
        for name in listing.folders:
            if (inner := f"{prefix}{name}/") != self._state:
                yield from self._new_files(inner, before, listings)

    def _list(self, prefix: str, old: _Listing | None) -> _Listing:
        path = f"{self.label}/{prefix}"
        now = time.monotonic()
        modified_ns = os.stat(path).st_mtime_ns  # noqa: PTH116
        since = now
        if old and old.modified_ns == modified_ns:
            if old.is_final or now - old.since < _CLOCK_STEP_S:
                return old
            since = old.since
        listing = _Listing(modified_ns, since, since < now, set(), [])
        with os.scandir(path) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_file():
                    listing.files.add(entry.name)
                elif entry.is_dir(follow_symlinks=False):
                    listing.folders.append(entry.name)
        return listing
