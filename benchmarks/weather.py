"""A year's weather: Z24's table of frequencies, its waveforms stretched to follow that table, and a simulated year."""

import argparse
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks import z24
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.evaluation.frequencies import (
    FrequencyTable,
    judge_frequencies,
    read_frequencies,
)
from spanwatch_host.evaluation.metrics import auc
from spanwatch_host.evaluation.scores import score
from spanwatch_host.recordings import ReadOptions, from_array
from spanwatch_host.simulation import Scene, simulate

HOUR_S, DAY_S = 3600, 86400
DAMAGED_ROWS = 457
NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()


def rows_of(table, which):
    return FrequencyTable(
        table.names, table.frequencies_hz[which], table.temperatures_c[which], table.times[which]
    )


def year_table(table):
    healthy = len(table.times) - DAMAGED_ROWS
    fitted = int(0.75 * healthy)
    scores = judge_frequencies(
        rows_of(table, slice(fitted)), rows_of(table, slice(fitted, None))
    ).scores
    sound, damaged = np.split(scores, [healthy - fitted])
    print(
        f"Year table: AUC {auc(sound, damaged):.4f}, {np.mean(damaged > 1):.1%} caught, {np.mean(sound > 1):.2%} false"
    )


def model(recordings):
    return build(recordings, Plan(), np.random.default_rng(0))


def judged(bundle, recordings):
    return [each.report for each in score(bundle, recordings) if each.report.score is not None]


def stretched_waveforms(table, signals):
    """Fold 1's healthy recordings, each played at the rate that gives it one healthy hour's first frequency."""
    trial, rng = next(z24.main_protocol(signals)), np.random.default_rng(0)
    hours = np.arange(len(table.times) - DAMAGED_ROWS)
    factors = table.frequencies_hz[:, 0] / np.median(table.frequencies_hz[hours, 0])
    odd_weeks = (table.times[hours] // (7 * DAY_S)) % 2 == 1

    def played(sources, chosen, fall=1.0, with_temperature=True):
        return [
            from_array(
                np.concatenate(
                    [block.samples for block in sources[number % len(sources)].blocks()]
                ),
                rate_hz=z24.RATE_HZ * factors[hour] * fall,
                unit="m/s2",
                name=str(hour),
                temperature_c=table.temperatures_c[hour] if with_temperature else None,
            )
            for number, hour in enumerate(chosen)
        ]

    fitted, tested = (
        np.sort(rng.choice(hours[weeks], 144, replace=False)) for weeks in (odd_weeks, ~odd_weeks)
    )

    # Each recording is played several times, and its name keeps all of those on one side of the hold-out.
    def training(**more):
        return [
            replace(each, name=str(number % len(trial.training)))
            for number, each in enumerate(played(trial.training, fitted, **more))
        ]

    for label, bundle, warm in (
        ("compensated", model(training()), True),
        ("the same hours without temperature", model(training(with_temperature=False)), False),
        ("the recordings as they are", model(trial.training), False),
    ):
        shares = []
        for fall in (1.0, 0.96):
            reports = judged(bundle, played(trial.healthy, tested, fall, warm))
            shares.append(np.mean([report.score > 1 for report in reports]))
        print(
            f"Stretched waveforms, {label}: {shares[0]:.2%} false reports; a further 4% fall caught in {shares[1]:.1%}",
            flush=True,
        )


def sampled(first_day, days, seed, every_hours=6, stretch=1.0):
    starts = NEW_YEAR + first_day * DAY_S + np.arange(0, days * 24, every_hours) * HOUR_S
    scene = Scene(weather=True, stretch=stretch)
    return [
        simulate(scene, 10, seed + number, start=start, name=f"{start:.0f}")
        for number, start in enumerate(starts)
    ]


def hours_to_alarm(bundle, first_day, stretch):
    reports = judged(bundle, sampled(first_day, 2, 900_000 + first_day, stretch=stretch))
    alarm = next((report.time for report in reports if report.state == "alarm"), None)
    return None if alarm is None else round(float(alarm - NEW_YEAR - first_day * DAY_S) / HOUR_S, 1)


def simulated_year():
    bundle = model(sampled(0, 365, 0, every_hours=23))
    print(
        "Simulated held-out year:",
        dict(Counter(str(report.state) for report in judged(bundle, sampled(365, 365, 10_000)))),
    )
    print(
        "  hours to an alarm after a 3% fall, by month:",
        [hours_to_alarm(bundle, 380 + 30 * month, 0.97) for month in range(12)],
        flush=True,
    )


def summer_week():
    week, winter = sampled(190, 7, 20_000), sampled(197, 240, 30_000, every_hours=13)
    bundle = model(week)
    print(
        "A summer week, run through the winter:",
        dict(Counter(str(report.state) for report in judged(bundle, winter))),
    )
    summer = np.median([report.stretch for report in judged(bundle, week)])
    days = range(335, 430, 15)

    def weather_on(day):
        return np.median([report.stretch for report in judged(bundle, sampled(day, 1, 0))])

    print(
        "  hours to an alarm 10% below the summer:",
        [hours_to_alarm(bundle, day, 0.9 * summer / weather_on(day)) for day in days],
    )
    extended = model([*week, *winter])
    print(
        "  extended, the next winter:",
        dict(Counter(str(report.state) for report in judged(extended, sampled(700, 90, 40_000)))),
    )
    print(
        "  extended, hours to an alarm after a 3% fall:",
        [hours_to_alarm(extended, 365 + day, 0.97) for day in days],
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["table", "waveforms", "year", "summer"])
    parser.add_argument("--z24", type=Path)
    parser.add_argument(
        "--table", type=Path, help="year.csv, with f1 to f4 and a temperature for each hour"
    )
    options = parser.parse_args()
    table = options.table and read_frequencies(options.table, None, ReadOptions())
    {
        "table": lambda: year_table(table),
        "waveforms": lambda: stretched_waveforms(table, z24.load(options.z24)),
        "year": simulated_year,
        "summer": summer_week,
    }[options.part]()


if __name__ == "__main__":
    main()
