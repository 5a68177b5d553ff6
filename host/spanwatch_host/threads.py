"""Keeps NumPy on one thread where its matrices are small."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401  (the controller finds only the libraries that are already loaded)
from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenBLAS's threads spin between calls: they gain nothing here, and on a busy machine cost several times over."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> Any:
    return ThreadpoolController()
