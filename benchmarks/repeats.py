"""31 runs of the paper's search through `run_study`, workers' start included, on Z24's damage tests."""

import argparse
import os
import resource
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from spanwatch_host.running.runner import Workers
from spanwatch_host.workbench.studies.design import load_study
from spanwatch_host.workbench.studies.running import run_study


def used_s():
    return sum(
        sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24", type=Path)
    data, study = parser.parse_args().z24, load_study("pruning-paper-z24-tests")
    study = replace(
        study, models=study.models[:1], spans={"long": study.spans["long"]}, grids=study.grids[-1:]
    )
    with TemporaryDirectory() as out:
        run_study(replace(study, grids=()), data, Path(out), Workers(count=1))
        start, used = time.perf_counter(), used_s()
        runs = run_study(study, data, Path(out), Workers(count=2)).rows[1:]
    print(
        f"{len(runs)} runs, {sum(run['generations'] for run in runs):,} generations: "
        f"{time.perf_counter() - start:.0f} s by the clock at a load of {os.getloadavg()[0]:.1f}; "
        f"{used_s() - used:.0f} s of CPU, {sum(run['cpu_s'] for run in runs):.0f} s of it searching"
    )


if __name__ == "__main__":
    main()
