"""Many short jobs on this machine's cores. A local Dask cluster takes seconds to start, and twice the memory."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from spanwatch_host.running.runner import Failure, attempt
from spanwatch_shared.errors import SpanwatchError

_Result = TypeVar("_Result")
_ALONE_S = 0.5
"""Work that is done in this time does not pay for starting processes."""


def run_locally(
    jobs: Mapping[str, Callable[[], _Result]], workers: int | None = None
) -> Iterator[tuple[str, _Result | Failure]]:
    """Give each job's name and result as it finishes. By default there is a process for each core."""
    waiting = list(jobs.items())[::-1]
    deadline = time.monotonic() + _ALONE_S
    while waiting and (workers == 1 or len(waiting) == 1 or time.monotonic() < deadline):
        yield _named(*waiting.pop())
    if not waiting:
        return
    from joblib import Parallel, delayed

    parallel = Parallel(
        workers or -1,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_serve,
        initargs=(os.getpid(),),
    )
    try:
        yield from parallel(delayed(_named)(name, job) for name, job in reversed(waiting))
    except BrokenProcessPool as error:
        raise SpanwatchError(
            "A worker process was killed, perhaps for lack of memory. What is done is kept: "
            "run it again with fewer `workers`."
        ) from error


def _named(name: str, job: Callable[[], _Result]) -> tuple[str, _Result | Failure]:
    return name, attempt(job)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
