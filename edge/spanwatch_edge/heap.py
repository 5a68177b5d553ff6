"""The node's memory: measures it, and keeps glibc from holding what the node has finished with."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_libc: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def keep_small() -> None:
    """Call before any thread starts: each would otherwise keep megabytes of its own."""
    if _IS_GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 1)
        # Left alone, these rise to fit the largest array yet, and the heap stays as large as loading a model made it.
        _libc.mallopt(_M_MMAP_THRESHOLD, 2**19)
        _libc.mallopt(_M_TRIM_THRESHOLD, 2**21)


def give_back() -> None:
    if _IS_GLIBC:
        _libc.malloc_trim(0)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
