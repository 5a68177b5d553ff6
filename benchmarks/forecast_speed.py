"""Time and memory of forecasts: one WOA-ELM beside mealpy, then Ontario and a simulated nation through the commands.

python -m benchmarks.forecast_speed INSPECTIONS_FOLDER

mealpy pins an old NumPy but runs on a new one. Keep it out of the environment:
`pip install --no-deps --target PEERS mealpy`, and put PEERS on PYTHONPATH.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.forecast_accuracy import ONTARIO, ontario_bridges
from spanwatch_host import forecast
from spanwatch_host.forecast.learning.elm import NEURONS, fit_woa_elm
from spanwatch_host.forecast.learning.woa import ITERATIONS, WHALES
from spanwatch_host.forecast.models.history import history_of
from spanwatch_host.forecast.models.paper import screened_encoder
from spanwatch_shared.arrays import Floats


def cpu_ms(job: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def fit_with_mealpy(inputs: Floats, targets: Floats) -> None:
    from mealpy import WOA, FloatVar

    def error(whale: Floats) -> float:
        layer = whale.reshape(-1, NEURONS)
        hidden = 1 / (1 + np.exp(-(inputs @ layer[:-1] + layer[-1])))
        return float(np.sqrt(np.mean((hidden @ (np.linalg.pinv(hidden) @ targets) - targets) ** 2)))

    bound = np.ones(NEURONS * (inputs.shape[1] + 1))
    problem = {
        "obj_func": error,
        "bounds": FloatVar(lb=-bound, ub=bound),
        "minmax": "min",
        "log_to": None,
    }
    WOA.OriginalWOA(epoch=ITERATIONS, pop_size=WHALES).solve(problem, seed=0)


def report_one_fit(folder: Path) -> None:
    rows = (
        history_of(ontario_bridges(folder), "overall")
        .dropna(subset="age")
        .sample(539, random_state=0)
    )
    encoder = screened_encoder(rows)
    inputs, condition = encoder.encode(rows), rows["condition"].to_numpy()
    ours = cpu_ms(
        lambda: fit_woa_elm(inputs, condition, np.random.default_rng(0), owners=encoder.owners)
    )
    print(
        f"One WOA-ELM fit, 539 rows of {inputs.shape[1]} inputs, one thread: {ours:.0f} ms of CPU"
    )
    if find_spec("mealpy"):
        theirs = cpu_ms(lambda: fit_with_mealpy(inputs.astype(float), condition))
        print(f"  mealpy with a pseudo-inverse: {theirs:.0f} ms, {theirs / ours:.1f} times as long")
    else:
        print("  mealpy is not installed, so there is no ratio")


def command(*words: object) -> float:
    start = time.perf_counter()
    line = [sys.executable, "-m", "spanwatch_host.cli", "forecast", *map(str, words)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - start
    if status:
        raise SystemExit(f"{' '.join(line)} failed")
    print(
        f"  {words[0]}: {elapsed:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB"
    )
    return elapsed


def report_commands(name: str, inspections: Path, scratch: Path, *question: object) -> None:
    print(name)
    model, out = scratch / "model.swf", scratch / "forecast.csv"
    total = command("fit", inspections, "--out", model) + command(
        "predict", model, inspections, *question, "--out", out
    )
    print(
        f"  together {total:.1f} s; the forecast is {out.stat().st_size / 1e6:,.0f} MB; load {os.getloadavg()[0]:.1f}"
    )


def report_queries(inspections_file: Path, scratch: Path) -> None:
    inspections, model = (
        forecast.read_inspections(inspections_file),
        forecast.load_model(scratch / "model.swf"),
    )
    question, bridge = (
        forecast.Question(inspections.last_year + 10),
        inspections.table["id"].iloc[0],
    )
    what_if = cpu_ms(lambda: forecast.what_if(model, inspections, bridge, question))
    ranking = cpu_ms(lambda: forecast.rank(model, inspections, question), 1)
    outlook = cpu_ms(lambda: forecast.outlook(model, inspections, question), 1)
    print(
        f"  from Python, in ms of CPU: a what-if {what_if:.0f}, the ranking {ranking:,.0f}, the outlook {outlook:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ontario/")
    parser.add_argument("--bridges", type=int, default=620_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, ontario = Path(name), options.folder / ONTARIO
        report_commands(
            "All of Ontario, ten years of every scenario", ontario, scratch, "--until", 2030
        )
        nation = scratch / "nation.csv"
        print(f"{options.bridges:,} simulated bridges with five inspections each")
        command(
            "simulate",
            "--bridges",
            options.bridges,
            "--years",
            10,
            "--last-year",
            2024,
            "--out",
            nation,
        )
        question = "--until", 2034, "--scenario", "as_before"
        report_commands(
            "Ten years of as_before for their four components",
            nation,
            scratch / "nation",
            *question,
        )
        with threadpool_limits(1):
            print("Ontario")
            report_queries(ontario, scratch)
            print("The simulated bridges")
            report_queries(nation, scratch / "nation")
            report_one_fit(options.folder)


if __name__ == "__main__":
    main()
