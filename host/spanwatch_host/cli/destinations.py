"""Refuses, before any work is done, an output that could not be written or would cost the user a file."""

import re
from collections.abc import Sequence
from pathlib import Path

from spanwatch_shared.errors import InputError

HTML = rb'<!doctype html>.{0,200}<link rel="icon" href="data:,">'
_HEAD_BYTES = 1024


def check_output(
    out: Path,
    suffixes: Sequence[str] = (),
    inputs: Sequence[str | Path] = (),
    *,
    begins: bytes = b"",
) -> None:
    """`begins` is a pattern for the start of this kind of output, where a suffix cannot tell it from users' data.

    In `--out data/*.csv`, with the output's name forgotten, the shell makes the first recording the output.
    """
    if suffixes and out.suffix.lower() not in suffixes:
        raise InputError(f"{out} should end in {' or '.join(suffixes)}.")
    if not out.exists():
        return
    if not out.is_file():
        raise InputError(f"{out} is not a plain file. Name a file to write.")
    if any(Path(each).exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input, and would be lost. Write to another file.")
    with out.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    holds_data = len(head) == _HEAD_BYTES or len(head.splitlines()) > 1
    if holds_data and not re.match(begins, head, re.DOTALL):
        raise InputError(
            f"{out} holds something that this command did not write. Name another file, or delete it."
        )
