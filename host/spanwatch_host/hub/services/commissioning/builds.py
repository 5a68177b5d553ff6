"""Builds models on the hub, one at a time. Each is the `spanwatch` command in a process of its own."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError

_NICE = 5


@dataclass(frozen=True)
class BuildJob:
    state: Literal["waiting", "running", "failed"]
    said: str = ""
    """Its latest progress, or why it failed."""


class Builds:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._jobs: dict[str, BuildJob] = {}
        self._queue = ThreadPoolExecutor(1, "build")
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._closed = False

    @property
    def lacks(self) -> str:
        """What this hub would need to build and flash by itself."""
        if not self._site.signing_key.exists():
            return "the signing key"
        return "" if find_spec("tensorflow") else "the host extra"

    def require_able(self) -> None:
        if self.lacks:
            raise InputError(f"This hub lacks {self.lacks}. The node's page shows the commands to run.")

    def file_of(self, node: str) -> Path:
        """The model that was last built for it."""
        return self._site.folder / "builds" / f"{node}.swm"

    def job_of(self, node: str) -> BuildJob | None:
        return self._jobs.get(node)

    def start(self, node: str, words: Sequence[str]) -> None:
        """`words` follow `spanwatch baseline`."""
        self.require_able()
        with self._lock:
            if (job := self._jobs.get(node)) and job.state != "failed":
                raise InputError(f"A model for {node} is being built already.")
            self.file_of(node).parent.mkdir(exist_ok=True)
            self._jobs[node] = BuildJob("waiting")
            self._queue.submit(self._run, node, words)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.terminate()
        self._queue.shutdown(cancel_futures=True)

    def _run(self, node: str, words: Sequence[str]) -> None:
        try:
            self._build(node, words)
        except (InputError, OSError) as error:
            self._jobs[node] = BuildJob("failed", str(error))
        else:
            del self._jobs[node]

    def _build(self, node: str, words: Sequence[str]) -> None:
        places = [f"--node={node}", f"--site={self._site.folder}", f"--out={self.file_of(node)}"]
        command = [sys.executable, "-P", "-m", "spanwatch_host.cli", "baseline", *words, *places]
        with self._lock:
            if self._closed:
                return
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
            )
        with process:
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, min(os.nice(0) + _NICE, 19))
            self._jobs[node], error = BuildJob("running"), ""
            for line in map(str.strip, process.stderr or ()):
                if error or line.startswith("Error: "):
                    error = f"{error} {line.removeprefix('Error: ')}".strip()
                elif line:
                    self._jobs[node] = BuildJob("running", line[:300])
        if code := process.returncode:
            raise InputError(error[:1000] or f"It ended with code {code}. The hub may have too little memory.")
