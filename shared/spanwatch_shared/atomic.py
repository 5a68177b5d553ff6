"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path, *, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty hidden file that replaces `target`, durably, if the block ends without an error.

    The file keeps the target's suffix, because some writers choose their format by it.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.stem}.{secrets.token_hex(4)}{target.suffix}")
    draft.touch(mode=mode, exist_ok=False)
    try:
        yield draft
        _sync(draft)
        draft.replace(target)
        if os.name == "posix":
            _sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(target: Path, content: bytes | str, *, mode: int = 0o666) -> None:
    with atomic_path(target, mode=mode) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
