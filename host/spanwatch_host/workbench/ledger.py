"""Finished work on disk, under a digest of all that it depends on, so that a rerun does only what is missing."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spanwatch_shared.atomic import write_atomically

_FORMAT = 1
"""Part of every digest: work stored in another format is not found, and so is done again."""


def digest(*settings: object) -> str:
    return hashlib.sha256(repr((_FORMAT, settings)).encode()).hexdigest()[:24]


def stamp(files: Iterable[Path]) -> str:
    """Changes when a file is added, removed or written to, but not when their folder is moved."""
    return digest(
        [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    )


class Ledger:
    def __init__(self, out: Path) -> None:
        self.folder = out / ".done"
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: str) -> Any:
        """None for work that is not done."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder / f"{key}.json").read_bytes())
        return None

    def put(self, key: str, figures: object) -> None:
        write_atomically(self.folder / f"{key}.json", json.dumps(figures))


def shape_name(widths: Sequence[int]) -> str:
    """Such as 64x32x64: with hyphens, a spreadsheet would take 12-8-12 for a date."""
    return "x".join(map(str, widths))


def shown(value: object) -> str:
    """A figure as a table shows it."""
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
