"""Builds models on the hub, one at a time, each as a job in a process of its own."""

import threading
from importlib.util import find_spec
from pathlib import Path

import msgspec

from spanwatch_host.hub.services.jobs.records import Job, JobKind
from spanwatch_host.hub.services.jobs.runner import Jobs
from spanwatch_host.running.progress import Progress
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError


class BuildOrder(msgspec.Struct, frozen=True):
    node: str
    person: str
    reason: str = ""
    replacing_since: float | None = None
    """None extends the baseline."""


class BuildWork(msgspec.Struct, frozen=True):
    """An order with its places, which are not stored: a site can be restored into another folder."""

    order: BuildOrder
    site: str
    out: str


class Builds:
    def __init__(self, site: Site, jobs: Jobs) -> None:
        self._site = site
        self._jobs = jobs
        self._lock = threading.Lock()
        self._kind = JobKind("build", BuildOrder, self._build, has_own_page=True)
        jobs.register(self._kind)

    @property
    def lacks(self) -> str:
        """What this hub would need to build and flash by itself."""
        if not self._site.signing_key.exists():
            return "the signing key"
        return "" if find_spec("tensorflow") else "the host extra"

    def require_able(self) -> None:
        if self.lacks:
            raise InputError(
                f"This hub lacks {self.lacks}. The node's page shows the commands to run."
            )

    def file_of(self, node: str) -> Path:
        """Locate the model that was last built for a node."""
        return self._site.folder / "builds" / f"{node}.swm"

    def job_of(self, node: str) -> Job | None:
        return self._jobs.latest(self._kind.name, node)

    def start(self, order: BuildOrder) -> None:
        self.require_able()
        with self._lock:
            job = self.job_of(order.node)
            if job and not job.has_ended:
                raise InputError(f"A model for {order.node} is being built already.")
            self._jobs.submit(self._kind, order.node, order)

    def _build(self, order: BuildOrder, progress: Progress) -> None:
        out = self.file_of(order.node)
        out.parent.mkdir(exist_ok=True)
        work = BuildWork(order, str(self._site.folder), str(out))
        self._jobs.processes.run(f"{__package__}.worker", work, progress)
