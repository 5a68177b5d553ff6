"""The paths of compressed files, of the files in a zip and of the sheets of a workbook.

A file inside another has the path of that other, and then its own name: `export.zip/pier.csv`, `run.xlsx/Sheet1`.
"""

from pathlib import Path

from spanwatch_host.reading.workbooks import WORKBOOKS

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
"""Python's module for each."""


def holder_of(path: Path) -> Path | None:
    """The zip or workbook that it is in."""
    return None if path.exists() else next(filter(Path.is_file, path.parents), None)


def plain_name(path: Path) -> Path:
    """The name that tells its format, once it is unpacked."""
    if path.parent.suffix.lower() in WORKBOOKS and path.parent.is_file():
        return path.with_name(f"{path.name}.csv")
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED or holder_of(path) is not None
