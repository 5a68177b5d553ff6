"""Z24's year of hourly frequencies: how many short baselines, begun on any date, alarm falsely or catch the damage."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.weather import DAMAGED_ROWS, DAY_S, rows_of
from spanwatch_host.evaluation.frequencies import judge_frequencies, read_frequencies
from spanwatch_host.recordings import ReadOptions


def trials(table, days):
    """For a baseline from every third day: the healthy rows in alarm, and whether it catches the damage."""
    times, healthy = table.times, np.arange(len(table.times)) < len(table.times) - DAMAGED_ROWS
    for start in np.arange(times[0], times[healthy][-1], 3 * DAY_S):
        end = start + days * DAY_S
        known, later = (
            healthy & (times >= a) & (times < b) for a, b in ((start, end), (end, end + 90 * DAY_S))
        )
        if known.sum() >= 30 and later.sum() >= 100:
            false, damage = (
                judge_frequencies(rows_of(table, known), rows_of(table, rows))
                for rows in (later, ~healthy)
            )
            yield np.flatnonzero(later)[np.array(false.states) == "alarm"], "alarm" in damage.states


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", type=Path, help="year.csv, with f1 to f4 and a temperature for each hour"
    )
    table = read_frequencies(parser.parse_args().table, None, ReadOptions())
    blind = replace(table, temperatures_c=table.temperatures_c * np.nan)
    for label, each in (("with temperature", table), ("without", blind)):
        for days in (2, 7):
            false, caught = zip(*trials(each, days), strict=True)
            print(
                f"{days} days, {label}: {sum(len(rows) > 0 for rows in false)} of {len(false)} alarm falsely, "
                f"and {sum(caught)} catch the damage",
                flush=True,
            )


if __name__ == "__main__":
    main()
