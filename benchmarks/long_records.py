"""Long records of real structures' frequencies, by `frequencies`: a masonry palace and tower, KW51, and Z24's year."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from benchmarks.weather import DAMAGED_ROWS, DAY_S, rows_of
from spanwatch_host.evaluation.frequencies import (
    FrequencyTable,
    judge_frequencies,
    read_frequencies,
)
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.errors import InputError

MATLAB_EPOCH_DAY = 719529


def unix(dates):
    return np.array(dates, dtype="M8[s]").astype(float)


def table_of(hertz, celsius, times):
    names = [f"f{number + 1}" for number in range(hertz.shape[1])]
    return FrequencyTable(
        names, np.where(hertz > 0, hertz, np.nan), celsius + np.zeros(len(times)), times
    )


def read_palace(folder):
    stored = loadmat(folder / "Monitoring_data_Consoli_o.mat")
    times = (stored["day_no_vect"].ravel() - MATLAB_EPOCH_DAY) * DAY_S
    return table_of(stored["Resonant_frequencies"], np.nan, times)


def read_towers(folder):
    """With each of its thermometers, and with none."""
    times = (np.loadtxt(folder / "Dates.txt") - MATLAB_EPOCH_DAY) * DAY_S
    hertz = np.loadtxt(folder / "Resonant_frequencies.txt")
    return [
        table_of(hertz, celsius, times)
        for celsius in (*np.loadtxt(folder / "Temperature.txt").T, np.nan)
    ]


def read_kw51(folder):
    text = (folder / "bridgebeat_data.js").read_text()
    stored = json.JSONDecoder().raw_decode(text[text.index("{") :])[0]
    return table_of(
        np.array(stored["f"])[:, None], np.array(stored["T"]), unix(stored["date"]) + DAY_S / 2
    )


def states(table, baseline, judged, ratios=1.0):
    """Of the judged rows that have a frequency, once those are multiplied by `ratios`."""
    rows = rows_of(replace(table, frequencies_hz=table.frequencies_hz * ratios), judged)
    found = np.array(judge_frequencies(rows_of(table, baseline), rows).states)
    return found[found != ""]


def shares(found):
    return f"{np.mean(found == 'alarm'):.1%} in alarm, {np.isin(found, ['watch', 'alarm']).mean():.1%} flagged"


def fails(table, baseline, judged):
    try:
        found = states(table, baseline, judged)
    except InputError:
        print("    refused")
        return True
    print(f"    {shares(found)}")
    return "alarm" in found


def within(table, first, days):
    return (table.times >= unix(first)) & (table.times < unix(first) + days * DAY_S)


def palace(folder):
    table = read_palace(folder)
    year = within(table, "2017-07-05", 365)
    later = table.times > table.times[year].max()
    for drop in (0, 0.015, 0.03):
        print(
            f"Palace, first mode {drop:.1%} lower: {shares(states(table, year, later, 1 - drop * np.eye(5)[0]))}"
        )
    starts = ["2017-07-05", "2017-10-01", "2018-01-01", "2018-04-01", "2018-07-01"]
    short = [
        within(table, *each)
        for each in [(starts[0], 90), *((start, 30) for start in starts), ("2018-03-01", 7)]
    ]
    failed = sum(
        fails(table, baseline, table.times > table.times[baseline].max()) for baseline in short
    )
    print(f"Palace, short baselines that are refused or alarm: {failed} of {len(short)}")


def tower(folder):
    periods = [
        ("2019-02-13", 3),
        ("2019-02-13", 8),
        ("2019-02-18", 4),
        ("2019-02-13", 15),
        ("2019-02-28", 99),
    ]
    trials = [
        (table, within(table, *period)) for table in read_towers(folder) for period in periods
    ]
    failed = sum(fails(table, baseline, ~baseline) for table, baseline in trials)
    print(f"Tower, baselines that are refused or alarm: {failed} of {len(trials)}")


def kw51(folder):
    table = read_kw51(folder)
    baseline = table.times < unix("2019-04-01")
    before = table.times < unix("2019-05-15")
    after = table.times > unix("2019-09-28")
    print(f"KW51, before the retrofit: {shares(states(table, baseline, before & ~baseline))}")
    print(f"KW51, after it: {shares(states(table, baseline, after))}")
    print(f"KW51, backwards: {shares(states(table, after, before))}")


def fortnights(folder):
    table = rows_of(
        read_frequencies(folder / "year.csv", None, ReadOptions()), slice(-DAMAGED_ROWS)
    )
    numbers, days = np.divmod((table.times - table.times[0]) / DAY_S, 14)
    growth = np.clip((days - 1) / 3, 0, 1)[:, None]
    cases = {
        "healthy": np.zeros(4),
        "mode 1": np.eye(4)[0],
        "mode 3": np.eye(4)[2],
        "all modes": np.ones(4),
    }
    for name, modes in cases.items():
        flagged = []
        for number in np.unique(numbers):
            rows = numbers == number
            late = days[rows] >= 9
            if late.sum() >= 24 and (
                name == "healthy" or np.mean(table.temperatures_c[rows] > 2) >= 0.7
            ):
                found = states(table, numbers % 3 != number % 3, rows, 1 - 0.01 * growth * modes)
                flagged.append(np.isin(found[late], ["watch", "alarm"]).mean() >= 0.5)
        print(f"Z24's fortnights, {name}: {sum(flagged)} of {len(flagged)} flagged")


def main():
    trials = {each.__name__: each for each in (palace, tower, kw51, fortnights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="with the records' files under their own names, and year.csv"
    )
    parser.add_argument("--only", nargs="+", choices=trials, default=trials)
    options = parser.parse_args()
    for name in options.only:
        trials[name](options.folder)


if __name__ == "__main__":
    main()
