"""Many short jobs on this machine's cores. A local Dask cluster takes seconds to start, and more memory."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from spanwatch_host.running.runner import THREAD_LIMITS, Failure, attempt
from spanwatch_shared.errors import SpanwatchError

_Result = TypeVar("_Result")
_WORKER_SETTINGS = {
    **dict.fromkeys(THREAD_LIMITS, "1"),
    # By default glibc returns each large array to the kernel, and asking for it again takes a sixth of the time.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    # One heap for all threads, and for Arrow too, saves 20 MB in each worker that reads text.
    "MALLOC_ARENA_MAX": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


class LocalPool:
    """Starts its processes at the first job that needs them, and keeps them until it is closed.

    They are loky's, which start in a notebook too, and do not run a user's script again.
    """

    def __init__(self, count: int | None = None) -> None:
        """By default, use a process for each core. With 1, jobs run in this process."""
        self._count = count
        self._executor: Any = None

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def run(
        self, jobs: Mapping[str, Callable[[], _Result]]
    ) -> Iterator[tuple[str, _Result | Failure]]:
        """Give each job's name and result, as they finish."""
        if self._count == 1 or len(jobs) < 2:
            yield from ((name, attempt(job)) for name, job in jobs.items())
            return
        from joblib.externals import loky

        self._executor = self._executor or loky.ProcessPoolExecutor(
            self._count or loky.cpu_count(),
            initializer=_serve,
            initargs=(os.getpid(),),
            env=_WORKER_SETTINGS,
        )
        try:
            names = {self._executor.submit(attempt, job): name for name, job in jobs.items()}
            for future in as_completed(names):
                yield names.pop(future), future.result()
        except BrokenProcessPool as error:
            raise SpanwatchError(
                "A worker process was killed, perhaps for lack of memory. What is done is kept: "
                "run it again with fewer `workers`."
            ) from error


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
