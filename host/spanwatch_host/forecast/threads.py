"""The matrix products here are small and many: on a busy machine, BLAS threads mostly wait for each other."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    with threadpool_limits(1):
        yield
