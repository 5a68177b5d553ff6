"""Forecast errors on real inspections: the back-tests, and the paper's experiment.

python -m benchmarks.forecast_accuracy INSPECTIONS_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.forecast import Inspections, read_inspections
from spanwatch_host.forecast.backtest import METHODS, backtest
from spanwatch_host.forecast.compare import compare

ONTARIO = "ontario/bridge_condition_open_data_2020_en.csv"


def ontario_bridges(folder: Path) -> tuple[Inspections, Inspections]:
    """Without the ratings from before a bridge's year built, as the published baselines have it, and with them."""
    inspections = read_inspections(folder / ONTARIO)
    listed = pd.read_csv(folder / ONTARIO, index_col=0).rename(index=str.strip)
    listed = listed.loc[inspections.table["id"]].reset_index()
    bridges = listed["CATEGORY"] == "Bridge"
    return inspections.where(bridges & ~(listed["YEAR BUILT"] > inspections.table["year"])), inspections.where(bridges)


def report_backtests(name: str, inspections: Inspections, origin: int, horizons: list[int], seeds: int) -> None:
    runs = [backtest(inspections, origin=origin, horizons=horizons, seed=seed) for seed in range(seeds)]
    print(f"\n{name}, from {origin}: RMSE at seed 0 of {', '.join(METHODS)}")
    for scores in zip(*(run.scores for run in runs), strict=True):
        first, ours = scores[0], [score.rmse[METHODS[0]] for score in scores]
        print(
            f"  {first.component:14} +{first.horizon:<2} n={first.cases:<5}",
            *(f"{rmse:6.3f}" for rmse in first.rmse.values()),
            f" covered {first.coverage:.1%}; {seeds} seeds give {min(ours):.3f}–{max(ours):.3f}",
        )


def report_paper(bridges: Inspections, samples: int) -> None:
    runs = [pd.DataFrame(compare(bridges, "overall", seed=seed).summary()).T for seed in range(samples)]
    mean = pd.concat(runs).groupby(level=0, sort=False).mean()
    print(f"\nThe paper's protocol: ten splits of each of {samples} samples of 539 rows")
    print(mean[["MAE", "MRE", "RMSE", "R", "RMSE_best"]].round(3).to_string())
    for method in ("WOA-ELM", "WOA-ELM, no gains"):
        for column, label in (("RMSE", "mean"), ("RMSE_best", "best of ten, which flatters")):
            gains = np.array([1 - run.at[method, column] / run.at["ELM", column] for run in runs])
            print(f"  {method} under ELM, {label}: {gains.mean():.1%} (samples {gains.min():.1%} to {gains.max():.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ontario/ and maryland/")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    bridges, with_predecessors = ontario_bridges(options.folder)
    report_backtests("Ontario's bridges", bridges, 2010, [2, 5, 10], options.seeds)
    report_backtests(
        "The same with the ratings of replaced bridges", with_predecessors, 2010, [2, 5, 10], options.seeds
    )
    report_backtests("Maryland", read_inspections(options.folder / "maryland"), 2017, [5], options.seeds)
    report_paper(bridges, options.seeds)


if __name__ == "__main__":
    main()
