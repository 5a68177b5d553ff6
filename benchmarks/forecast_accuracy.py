"""Forecast errors on real inspections: back-tests, the chance of poor, another owner's bridges, and the paper's test.

python -m benchmarks.forecast_accuracy INSPECTIONS_FOLDER
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.forecast import Inspections, Question, fit, predict, read_inspections
from spanwatch_host.forecast.inventory.fields import KEY
from spanwatch_host.forecast.models.history import history_of, latest
from spanwatch_host.forecast.models.transitions import powers
from spanwatch_host.forecast.validation import rivals
from spanwatch_host.forecast.validation.backtest import METHODS, backtest
from spanwatch_host.forecast.validation.compare import compare
from tests.commands import spanwatch

ONTARIO = "ontario/bridge_condition_open_data_2020_en.csv"
BAND_EDGES = [0.02, 0.1, 0.4]
LEAST_IN_BAND = 50


def ontario_bridges(folder: Path) -> Inspections:
    """Without the ratings from before a bridge's year built."""
    inspections = read_inspections(folder / ONTARIO)
    return inspections.where(inspections.table["category"] == "bridge")


def rmse(errors) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def report_chance(chance, markov, poor) -> None:
    """Print both Brier scores, and each band of 50 cases with whether it is within a fifth of what was found."""
    cases = pd.DataFrame({"said": np.asarray(chance), "found": np.asarray(poor)})
    print(
        f"    Brier {rmse(chance - poor) ** 2:.5f}, Markov's {rmse(markov - poor) ** 2:.5f}; said → found",
        end="",
    )
    for _, band in cases.groupby(np.searchsorted(BAND_EDGES, cases["said"])):
        if len(band) >= LEAST_IN_BAND:
            said, found = band.mean()
            verdict = "within" if abs(said - found) <= found / 5 else "MISSED"
            print(f" {said:.1%} → {found:.1%} of {len(band)}, {verdict};", end="")
    print()


def report_ontario(folder: Path, origin: int, horizons: list[int], seeds: int) -> None:
    """As a user of that year would have run it: the commands, on a file that holds nothing later."""
    listed = pd.read_csv(folder / ONTARIO, dtype=str).query("CATEGORY == 'Bridge'")
    listed = listed[~(listed["YEAR BUILT"].astype(float) > origin)]
    cut = listed.drop(columns=[name for name in listed if name.isdecimal() and int(name) > origin])
    cut[["CURRENT BCI", "LAST INSPECTION DATE"]] = ""
    for name in ("LAST MAJOR REHAB", "LAST MINOR REHAB"):
        cut[name] = cut[name].mask(cut[name].astype(float) > origin)
    with tempfile.TemporaryDirectory() as scratch:
        cut.to_csv(Path(scratch, "cut.csv"), index=False)
        past, runs = read_inspections(Path(scratch, "cut.csv")), []
        for seed in range(seeds):
            spanwatch("forecast", "fit", "cut.csv", "--out", "m.swf", "--seed", seed, cwd=scratch)
            words = (
                "m.swf",
                "cut.csv",
                "--until",
                origin + max(horizons),
                "--scenario",
                "as_before",
                "--out",
                "f.csv",
            )
            spanwatch("forecast", "predict", *words, cwd=scratch)
            runs.append(pd.read_csv(Path(scratch, "f.csv")).set_index(["id", "year"]))
    history = history_of(past, "overall")
    last = latest(history).set_index(past.newest["id"].astype(str)).query("year >= @origin - 1")
    # Each state of this chain ends on a multiple of five points, as poor does.
    raised = history.assign(condition=np.ceil(history["condition"] * 20 - 1e-6) / 20)
    chain = powers(rivals.markov_matrix(raised, 20), 20)
    forecasters = {
        "Markov": rivals.markov_chain(history, 20),
        "boosting": rivals.gradient_boosting(history, 0),
    }
    found = read_inspections(listed).table.astype({"id": str})
    print(f'\nOntario\'s bridges from {origin}: RMSE, and its ratio to "same as last time"')
    for horizon in horizons:
        later = found[
            found["year"].between(origin + horizon - 1, origin + horizon)
            & found["id"].isin(last.index)
        ]
        truth = later.drop_duplicates("id", keep="last").set_index(["id", "year"])["overall"]
        start = last.loc[truth.index.get_level_values("id")]
        years = truth.index.get_level_values("year").to_numpy() - start["year"].to_numpy()
        same, ours = (
            rmse(100 * start["condition"].to_numpy() - truth),
            [run.loc[truth.index] for run in runs],
        )
        errors = [rmse(each["mean"] - truth) for each in ours]
        others = {
            name: rmse(100 * rival(start, years) - truth) for name, rival in forecasters.items()
        }
        print(
            f"  +{horizon:<2} n={len(truth)} same {same:.2f};",
            *(
                f"{name} {error:.2f} ({error / same:.3f});"
                for name, error in ({"ours": errors[0]} | others).items()
            ),
            f"covered {truth.between(ours[0]['low'], ours[0]['high']).mean():.1%};",
            f"{seeds} seeds give {min(errors) / same:.3f}–{max(errors) / same:.3f}",
        )
        state = np.ceil(start["condition"].to_numpy() * 20 - 1e-6).astype(int)
        markov = chain[years, state, : 60 // 5 + 1].sum(axis=1)
        report_chance(ours[0]["chance_poor"], markov, truth <= 60)


def report_maryland(inspections: Inspections, seeds: int) -> None:
    runs = [backtest(inspections, origin=2017, horizons=[5], seed=seed) for seed in range(seeds)]
    print(f"\nMaryland from 2017: RMSE at seed 0 of {', '.join(METHODS)}; the chance of poor")
    for scores in zip(*(run.scores for run in runs), strict=True):
        first, ours = scores[0], [score.rmse[METHODS[0]] for score in scores]
        name, forecasts = first.component, runs[0].forecasts
        later = (
            inspections.table.query("year > 2017")
            .dropna(subset=name)
            .drop_duplicates(KEY, keep="last")
        )
        cases = later[[*KEY, "year", name]].merge(forecasts[forecasts["component"] == name])
        chain = powers(rivals.markov_matrix(history_of(inspections.until(2017), name), 9), 20)
        markov = chain[
            cases["year"] - cases["rated"], cases[METHODS[1]].round().astype(int), :5
        ].sum(axis=1)
        print(
            f"  {name:14} n={first.cases:<5}",
            *(f"{error:6.3f}" for error in first.rmse.values()),
            f" covered {first.coverage:.1%}; {seeds} seeds give {min(ours):.3f}–{max(ours):.3f}",
        )
        report_chance(cases["chance_poor"], markov, cases[name] <= 4)


def report_one_edition(folder: Path) -> None:
    """Print how the age-based model, fitted on one year's file alone, does on the next file's decks."""
    past = read_inspections(folder / "maryland/MD17.txt")
    forecast = predict(fit(past), past, Question(2022, ["as_before"], ["deck"]))
    later = read_inspections(folder / "maryland/MD22.txt").table
    cases = later[[*KEY, "year", "deck"]].dropna().merge(forecast)
    print(
        f"\nMaryland, from its 2017 file alone: n={len(cases)}, RMSE {rmse(cases['mean'] - cases['deck']):.3f}; "
        f"covered {cases['deck'].between(cases['low'], cases['high']).mean():.1%}"
    )


def report_foreign(name: str, known: Inspections, foreign: Inspections, origins: list[int]) -> None:
    """Decks three to six years on, beside the mean later rating in `known` for each rating."""
    model, cases = fit(known), []
    moves = known.table.merge(known.table, on=KEY, suffixes=("", "_later")).eval(
        "years = year_later - year"
    )
    means = moves[moves["years"].between(3, 6)].groupby("deck")["deck_later"].mean()
    for origin in origins:
        past = foreign.until(origin)
        last = past.newest.query("year > @origin - 2")[[*KEY, "year", "deck"]].dropna()
        forecast = predict(model, past, Question(origin + 6, ["as_before"], ["deck"]))
        both = (
            foreign.table[[*KEY, "year", "deck"]]
            .dropna()
            .merge(forecast)
            .merge(last, on=KEY, suffixes=("", "_then"))
        )
        cases.append(both[(both["year"] - both["year_then"]).between(3, 6)])
    cases = pd.concat(cases)
    table = cases["deck_then"].map(means).fillna(cases["deck_then"])
    print(
        f"\n{name}: n={len(cases)}, RMSE {rmse(cases['mean'] - cases['deck']):.3f}; a table of mean next ratings "
        f"{rmse(table - cases['deck']):.3f}; covered {cases['deck'].between(cases['low'], cases['high']).mean():.1%}; "
        f"{cases['note'].str.contains('no history from').mean():.0%} have the note"
    )


def report_paper(bridges: Inspections, samples: int) -> None:
    runs = [
        pd.DataFrame(compare(bridges, "overall", seed=seed).summary()).T for seed in range(samples)
    ]
    mean = pd.concat(runs).groupby(level=0, sort=False).mean()
    print(f"\nThe paper's protocol: ten splits of each of {samples} samples of 539 rows")
    print(mean[["MAE", "MRE", "RMSE", "R", "RMSE_best"]].round(3).to_string())
    for method in ("WOA-ELM", "WOA-ELM, no gains"):
        for column, label in (("RMSE", "mean"), ("RMSE_best", "best of ten, which is optimistic")):
            gains = np.array([1 - run.at[method, column] / run.at["ELM", column] for run in runs])
            print(
                f"  {method} under ELM, {label}: {gains.mean():.1%} (samples {gains.min():.1%} to {gains.max():.1%})"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds ontario/, maryland/ and states/infobridge_panel.csv"
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--only", choices=["earlier", "ontario", "maryland", "foreign", "paper"], nargs="+"
    )
    options = parser.parse_args()
    folder, seeds = options.folder, options.seeds
    maryland, panel = (
        read_inspections(folder / "maryland"),
        read_inspections(folder / "states/infobridge_panel.csv"),
    )
    panel = panel.where(panel.table["jurisdiction"] != "MD")
    reports = {
        "earlier": lambda: [
            report_ontario(folder, year, [2, 2010 - year], seeds) for year in (2004, 2005, 2006)
        ],
        "ontario": lambda: report_ontario(folder, 2010, [2, 5, 10], seeds),
        "maryland": lambda: report_maryland(maryland, seeds),
        "foreign": lambda: [
            report_foreign(
                "Ten other states, from Maryland's model", maryland, panel, [2002, 2007, 2012, 2017]
            ),
            report_foreign("Maryland, from those states' model", panel, maryland, [2017]),
            report_one_edition(folder),
        ],
        "paper": lambda: report_paper(ontario_bridges(folder), seeds),
    }
    for name in options.only or reports:
        reports[name]()


if __name__ == "__main__":
    main()
