"""Every entry point that the manual names, in a warm process, on a small input, the usual one and ten times that."""

import argparse
import re
import tempfile
from collections import deque
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import UNTIL, bridge_id, write_inputs
from benchmarks.timing import add_choices, compare_sizes, of_call
from spanwatch_host import forecast
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.metrics import evaluate
from spanwatch_host.evaluation.scores import score
from spanwatch_host.recordings import ReadOptions, from_array, open_recordings
from spanwatch_host.running.runner import Workers
from spanwatch_host.workbench import comparison, tuning
from spanwatch_host.workbench.fleet import build_fleet
from spanwatch_host.workbench.sources import in_folders
from spanwatch_host.workbench.studies.design import load_study
from spanwatch_host.workbench.studies.running import run_study
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import load_bundle, save_bundle
from spanwatch_shared.detector import Detector
from tests.models import small_bundle


def feed(bundle, samples, block_rows):
    detector = Detector(bundle)
    for start in range(0, len(samples), block_rows):
        detector.feed(Block(samples[start : start + block_rows], 100.0))


def signal_jobs(folder, out):
    baseline, healthy, damaged = (
        open_recordings(folder / f"{name}.csv") for name in ("baseline", "healthy", "damaged")
    )
    samples, rng, plan = np.load(folder / "baseline.npy"), np.random.default_rng(0), Plan()
    bundle, workers = cache(lambda: build(baseline, plan, rng)), Workers()
    return {
        "open_recordings": lambda: open_recordings(folder / "baseline.csv"),
        "build": bundle,
        "save_bundle": lambda: save_bundle(bundle(), out / "m.swm"),
        "load_bundle": lambda: load_bundle(out / "m.swm"),
        "score": lambda: deque(score(bundle(), baseline), 0),
        "score, from_array": lambda: deque(
            score(bundle(), [from_array(samples, rate_hz=100, unit="m/s2")]), 0
        ),
        "Detector.feed, a second at a time": lambda: feed(bundle(), samples, 100),
        "Detector.feed, all at once": lambda: feed(bundle(), samples, len(samples)),
        "evaluate": lambda: evaluate(bundle(), healthy, damaged),
        "tune": lambda: tuning.tune(prepare(baseline, plan, rng).rows, plan.training, 3, rng),
        "compare": lambda: comparison.compare(
            baseline, healthy, damaged, plan, rng, methods=["ga", "l1", "pca"]
        ),
        "run_study": lambda: run_study(
            load_study(str(folder / "study.toml")), folder, out / "study", workers, 0
        ),
        "build_fleet": lambda: build_fleet(
            in_folders(folder / "nodes", out), out, ReadOptions(), plan, workers
        ),
    }


def forecast_jobs(folder, out, size):
    inspections = cache(lambda: forecast.read_inspections(folder / "inventory.csv"))
    model, question = cache(lambda: forecast.fit(inspections())), forecast.Question(UNTIL)
    ranking = cache(lambda: forecast.rank(model(), inspections(), question))
    return {
        "read_inspections": inspections,
        "Inspections.joined": lambda: inspections().joined(inspections()),
        "forecast.fit": model,
        "save_model": lambda: forecast.save_model(model(), out / "m.swf"),
        "load_model": lambda: forecast.load_model(out / "m.swf"),
        "predict": lambda: forecast.predict(model(), inspections(), question),
        "rank": ranking,
        "records": lambda: forecast.records(ranking()),
        "outlook": lambda: forecast.outlook(model(), inspections(), question),
        "what_if": lambda: forecast.what_if(model(), inspections(), bridge_id(7, size), question),
    }


def costs_at(root, only, size):
    write_inputs(root / size, size)
    with tempfile.TemporaryDirectory() as out:
        jobs = signal_jobs(root / size, Path(out)) | forecast_jobs(root / size, Path(out), size)
        yield from ((name, of_call(job)) for name, job in jobs.items() if re.search(only, name))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the inputs, 2 GB, for another run")
    add_choices(parser)
    options = parser.parse_args()
    small_bundle()  # Loads the libraries.
    with tempfile.TemporaryDirectory() as scratch:
        compare_sizes(
            options.sizes, partial(costs_at, options.folder or Path(scratch), options.only)
        )


if __name__ == "__main__":
    main()
