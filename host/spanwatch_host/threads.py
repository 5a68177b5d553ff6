"""Keeps NumPy and scikit-learn on one thread where their matrices are small."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenBLAS's threads spin between calls: they gain nothing here, and on a busy machine cost several times over."""
    with _controller(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, so it is done again only after an import may have brought one."""
    return ThreadpoolController()
