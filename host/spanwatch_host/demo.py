"""The whole product on a simulated bridge, by the commands that users run."""

import shlex
import subprocess
import sys
from pathlib import Path

from spanwatch_host.progress import Progress
from spanwatch_shared.errors import SpanwatchError


def run_demo(folder: Path, progress: Progress) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for command in (
        "simulate --out baseline.csv",
        "simulate --out healthy.csv --minutes 45 --seed 1",
        "simulate --out damaged.csv --minutes 45 --seed 2 --damage 0.3",
        "build baseline.csv --out bridge.swm",
        "evaluate bridge.swm --healthy healthy.csv --damaged damaged.csv --report report.html",
    ):
        progress(f"\n$ spanwatch {command}")
        if subprocess.run([sys.executable, "-m", "spanwatch_host.cli", *shlex.split(command)], cwd=folder).returncode:
            raise SpanwatchError(f"The demo stopped at: spanwatch {command}")
    progress(f"\nAll of this data is simulated. Open the report: {(folder / 'report.html').resolve().as_uri()}")
