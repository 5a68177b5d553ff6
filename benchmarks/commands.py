"""Every command that needs no hub, as users run it, on a small input, the usual one and ten times that."""

import argparse
import re
import shlex
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.inputs import BRIDGES, MINUTES, UNTIL, write_inputs
from benchmarks.timing import add_choices, compare_sizes, of_command
from tests.commands import SPANWATCH, SPANWATCH_NODE

_TESTS = "--healthy healthy.csv --damaged damaged.csv"
_FORECAST = f"model.swf inventory.csv --until {UNTIL}"
JOBS = {
    "--help": "",
    "simulate": "--minutes {minutes} --out out/simulated.csv",
    "inspect": "baseline.csv",
    "inspect --report": "out/inspect.html baseline.csv",
    "build": "baseline.csv --out small.swm",
    "train": "baseline.csv --out base.swm",
    "prune": "base.swm baseline.csv --out out/pruned.swm",
    "prune --layer": "decoder --proportion 0.3 base.swm baseline.csv --out out/paper.swm",
    "front": "base.swm baseline.csv",
    "export": "small.swm --out out/small.tflite",
    "export --qat": "small.swm baseline.csv --out out/integer.swm",
    "score": "small.swm baseline.csv --out out/scores.csv",
    "evaluate": f"small.swm {_TESTS} --report out/evaluation.html",
    "frequencies": "frequencies.csv --healthy frequencies.csv --out out/judged.csv",
    "tune": "baseline.csv --trials 3 --out out/tuned.toml",
    "compare": f"baseline.csv {_TESTS} --methods ga,l1,pca,mahalanobis",
    "study": "study.toml --out out/study",
    "fleet build": "nodes --out out/models",
    "forecast simulate": "--bridges {bridges} --out out/inventory.csv",
    "forecast fit": "inventory.csv --out model.swf",
    "forecast predict": f"{_FORECAST} --out out/forecast.csv",
    "forecast predict --report": f"out/forecast.html {_FORECAST} --out out/forecast.csv",
    "forecast rank": _FORECAST,
    "forecast outlook": _FORECAST,
    "forecast plan": f"{_FORECAST} --budget 1e7 --out out/plan.csv",
    "forecast backtest": "inventory.csv",
    "forecast compare": "inventory.csv --component deck",
}
_MAKERS = {"small.swm": "build", "base.swm": "train", "model.swf": "forecast fit"}


def costs_at(root, only, size):
    folder = root / size
    write_inputs(folder, size)
    shutil.rmtree(folder / "out", ignore_errors=True)

    def run(name):
        words = shlex.split(
            f"{name} {JOBS[name].format(minutes=MINUTES[size], bridges=BRIDGES[size])}"
        )
        for file in _MAKERS.keys() & words:
            if _MAKERS[file] != name and not (folder / file).exists():
                run(_MAKERS[file])
        return of_command(
            SPANWATCH,
            *words,
            cwd=folder,
            repeats=3 if name in ("--help", "score", "inspect") else 1,
        )

    yield from ((name, run(name)) for name in JOBS if re.search(only, name))
    if re.search(only, "node bench"):
        yield "node bench", of_command(SPANWATCH_NODE, "bench", "--model", "small.swm", cwd=folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the inputs, 2 GB, for another run")
    add_choices(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare_sizes(
            options.sizes, partial(costs_at, options.folder or Path(scratch), options.only)
        )


if __name__ == "__main__":
    main()
