"""One module for each file format. Each has `read(path, options) -> Contents`, and is imported when it is needed."""

from importlib import import_module
from pathlib import Path

from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError

MODULES = {".csv": "text", ".tsv": "text", ".txt": "text", ".dat": "text", ".mat": "mat", ".npy": "npy"}


def read_contents(path: Path, options: ReadOptions) -> Contents:
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    module = MODULES.get(path.suffix.lower())
    if module is None:
        raise InputError(f"{path} is not a recording that Spanwatch reads. It reads {', '.join(MODULES)}.")
    contents: Contents = import_module(f"{__name__}.{module}").read(path, options)
    return contents
