"""Independent jobs on Dask: on local workers, or on a cluster. One job's failure is that job's alone."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar
from uuid import uuid4

from spanwatch_shared.errors import InputError, SpanwatchError

_Result = TypeVar("_Result")
_WORKER_BYTES = 3 * 2**30
_CONNECT_S = 10
_JOBS_A_THREAD = 8
_ONE_AT_A_TIME = threading.Lock()
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


@dataclass(frozen=True, kw_only=True)
class Workers:
    count: int | None = None
    """Local processes: by default one for each core, as far as memory allows. With 1, jobs run in this process."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers see the recordings at the same paths."""

    def __post_init__(self) -> None:
        if self.count is not None and (self.scheduler or self.count < 1):
            raise InputError("Give either `workers`, 1 or more, or `scheduler`.")


@dataclass(frozen=True)
class Failure:
    reason: str
    bad_input: bool = False


_KILLED = Failure("Every worker that tried it died, perhaps for lack of memory.")


class Runner:
    """Starts its workers at the first job and keeps them until it is closed, so each loads TensorFlow once."""

    def __init__(self, workers: Workers, most_jobs: int) -> None:
        self._workers = workers
        self._most_jobs = most_jobs
        self._stack = ExitStack()
        self._client: Any = None

    def close(self) -> None:
        self._stack.close()

    def run(
        self, jobs: Mapping[str, Callable[[], _Result]]
    ) -> Iterator[tuple[str, _Result | Failure]]:
        """Each job's name and result, as they finish. A job whose worker dies is run again on another."""
        if not jobs:
            return
        if not self._workers.scheduler and self._local_count() == 1:
            yield from ((name, attempt(job)) for name, job in jobs.items())
            return
        suspects = []
        for name, result in self._distribute(jobs):
            if result is _KILLED:
                suspects.append(name)
            else:
                yield name, result
        # Dask blames a worker's death on the jobs that were waiting there too, so each gets a turn alone.
        for name in suspects:
            yield from self._distribute({name: jobs[name]})

    def _distribute(
        self, jobs: Mapping[str, Callable[[], _Result]]
    ) -> Iterator[tuple[str, _Result | Failure]]:
        from distributed import KilledWorker, as_completed

        client = self._client = self._client or self._connect()
        names: dict[object, str] = {}
        waiting = as_completed(loop=client.loop)
        unsent = enumerate(jobs.items())

        def top_up() -> None:
            """The scheduler holds a copy of each job's network, so a long study is handed over a part at a time."""
            room = _JOBS_A_THREAD * max(1, sum(client.nthreads().values())) - len(names)
            for place, (name, job) in islice(unsent, max(0, room)):
                # The job goes inside a callable, or Dask would search its arguments for keys and collections.
                future = client.submit(
                    partial(_alone, job), key=f"spanwatch-{uuid4().hex}", priority=-place
                )
                names[future.key] = name
                waiting.add(future)

        top_up()
        for future in waiting:
            try:
                result = future.result()
            except KilledWorker:
                result = _KILLED
            except (
                Exception
            ) as error:  # The cluster's own errors, and those of a worker with another Spanwatch.
                raise SpanwatchError(
                    f"The workers could not finish ({type(error).__name__}: {error}). What is done is kept."
                ) from error
            yield names.pop(future.key), result
            future.release()
            top_up()

    def _local_count(self) -> int:
        if self._workers.count:
            return min(self._workers.count, self._most_jobs)
        from dask.system import CPU_COUNT
        from distributed.system import MEMORY_LIMIT

        return int(max(1, min(CPU_COUNT, MEMORY_LIMIT // _WORKER_BYTES, self._most_jobs)))

    def _connect(self) -> Any:
        import dask
        from distributed import Client, LocalCluster

        if address := self._workers.scheduler:
            try:
                return self._stack.enter_context(
                    Client(address, timeout=_CONNECT_S, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {address} ({error}). Start one, or leave `scheduler` out."
                ) from error
        settings: dict[str, object] = {
            # Dask's default makes the allocator return memory so eagerly that array code spends its time in the kernel.
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
            "distributed.scheduler.allowed-failures": 1,
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "500ms",
        }
        self._stack.enter_context(dask.config.set(settings))
        self._stack.callback(
            _restore_environment, dict(os.environ)
        )  # Dask sets its workers' variables in this process too.
        # TensorFlow's converter gives the root logger a handler, through which Dask would tell of every connection.
        log = logging.getLogger("distributed")
        self._stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        cluster = LocalCluster(
            n_workers=self._local_count(),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # Without these throwaway keys, any user of this machine could run code on the workers.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env={name: os.environ.get(name, "1") for name in THREAD_LIMITS},
        )
        return self._stack.enter_context(
            Client(self._stack.enter_context(cluster), set_as_default=False)
        )


def _restore_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _alone(job: Callable[[], _Result]) -> _Result | Failure:
    """A cluster's worker may have many threads, but a job sets its process's thread limits and reads its CPU clock."""
    with _ONE_AT_A_TIME:
        return attempt(job)


def attempt(job: Callable[[], _Result]) -> _Result | Failure:
    try:
        return job()
    except SpanwatchError as error:
        return Failure(str(error), isinstance(error, InputError))
    except OSError as error:
        return Failure(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), bad_input=True
        )
    except Exception as error:  # Whatever one job meets, the other hundreds must go on.
        return Failure(f"{type(error).__name__}: {error}")
