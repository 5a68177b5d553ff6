"""How the cores are used: small matrices get one thread each, and independent jobs run side by side."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 4
"""Past this, they mostly wait for the interpreter's lock."""


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenBLAS's threads spin between calls: they gain nothing here, and on a busy machine cost several times over."""
    with _controller(len(sys.modules)).limit(limits=1):
        yield


def cores() -> int:
    """To use. Where OMP_NUM_THREADS is 1, as in each of Dask's workers, other processes have the other cores."""
    return (
        1 if os.environ.get("OMP_NUM_THREADS") == "1" else min(os.cpu_count() or 1, _MOST_THREADS)
    )


def in_parallel(job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`map` on several threads, for jobs that spend their time in NumPy. Call it under `one_thread`."""
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(job, items))
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Has another thread fetch the next item, which must not be None, while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, so it is done again only after an import may have brought one."""
    return ThreadpoolController()
