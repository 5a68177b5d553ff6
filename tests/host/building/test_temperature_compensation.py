import csv
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.temperature import fit_frequencies
from spanwatch_host.evaluation.scores import score
from spanwatch_host.recordings import from_array
from spanwatch_host.simulation import Scene, simulate
from spanwatch_host.simulation.climate import frequency_factor, temperature_c
from spanwatch_shared.bundle.rule import FrequencyRule, Rule
from spanwatch_shared.detector.temperature import expect
from tests.commands import spanwatch
from tests.models import QUICK, signal

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
FROST, THAW, SUMMER = 385.15, 455.6, 560.6


def on(day, minutes=12, stretch=1.0):
    return simulate(
        Scene(weather=True, stretch=stretch),
        minutes,
        round(day * 100),
        start=NEW_YEAR + day * 86400,
        name=str(day),
    )


@cache
def model(season):
    days = np.arange(0, 365, 4.3) if season == "year" else np.arange(190, 198, 0.6)
    return build(
        [on(day, 8) for day in days], Plan(training=QUICK, pruning=None), np.random.default_rng(0)
    )


def last(bundle, recording):
    return list(score(bundle, [recording]))[-1].report


def test_the_simulated_year_has_frost_and_heat():
    assert (
        temperature_c(NEW_YEAR + FROST * 86400) < -2 < 20 < temperature_c(NEW_YEAR + SUMMER * 86400)
    )


def test_the_fit_finds_the_bend_at_freezing_and_its_wider_scatter():
    rng = np.random.default_rng(0)
    celsius = rng.uniform(-9, 28, 3000)
    values = np.log([frequency_factor(each, 0) for each in celsius]) + rng.normal(
        size=3000
    ) * np.where(celsius < 2, 0.008, 0.002)
    fitted = fit_frequencies(values[:, None], celsius, celsius * np.nan, np.zeros(1), Rule())
    tried = np.array([-8, -3, -1, 1, 15, 27])
    expected = expect(fitted, tried, np.zeros(6), FrequencyRule())
    assert expected.centre[:, 0] == pytest.approx(
        [np.log(frequency_factor(each, 0)) for each in tried], abs=0.003
    )
    assert expected.below[1, 0] > 3 * expected.below[4, 0]


@pytest.mark.parametrize("day", [FROST, THAW, SUMMER])
def test_a_years_baseline_is_healthy_in_every_season_and_sees_a_3_percent_fall(day):
    sound, softened = last(model("year"), on(day)), last(model("year"), on(day, 26, stretch=0.97))
    assert (sound.state, sound.stiffened, softened.state) == ("healthy", False, "alarm")
    assert sound.frequencies_hz[0] == pytest.approx(
        4.556 * frequency_factor(sound.temperature_c, 0), rel=0.01
    )


def test_a_summers_baseline_is_out_of_range_in_frost_but_still_sees_a_large_fall():
    frozen = last(model("summer"), on(FROST))
    assert (frozen.state, frozen.reason[:26]) == ("out_of_range", "The baseline has seen only")
    assert last(model("summer"), on(FROST, 26, stretch=0.9 / frozen.stretch)).state == "alarm"


def test_heat_past_the_baseline_is_allowed_its_softening():
    def at_45(stretch):
        return last(
            model("summer"),
            from_array(signal(26, stretch=stretch), rate_hz=100, unit="m/s2", temperature_c=45.0),
        ).state

    assert (at_45(frequency_factor(45, 0)), at_45(0.9 * frequency_factor(45, 0))) == (
        "out_of_range",
        "alarm",
    )


def test_a_lost_thermometer_raises_no_alarm_in_any_weather_that_the_baseline_saw():
    for day, stretch, state in (
        (FROST, 1.0, "healthy"),
        (SUMMER, 1.0, "healthy"),
        (SUMMER, 0.94, "alarm"),
    ):
        samples = np.concatenate([block.samples for block in on(day, 26, stretch=stretch).blocks()])
        assert last(model("year"), from_array(samples, rate_hz=100, unit="m/s2")).state == state


def test_a_table_of_frequencies_is_compensated_too(tmp_path):
    def write(name, rows):
        lines = [
            f"{NEW_YEAR + index * 2 * 86400:.0f},{4 * factor:.4f},{9 * factor:.4f},{celsius},0"
            for index, (celsius, factor) in enumerate(rows)
        ]
        (tmp_path / name).write_text("\n".join(["date,f1,f2,Temp,label", *lines]))

    write(
        "healthy.csv",
        [(celsius, frequency_factor(celsius, 0)) for celsius in np.arange(-8, 25, 0.25)],
    )
    write(
        "now.csv",
        [
            (-6, frequency_factor(-6, 0)),
            (-6, 1.0),
            (20, frequency_factor(20, 0)),
            (38, frequency_factor(38, 0)),
        ],
    )
    spanwatch(
        "frequencies", "now.csv", "--healthy", "healthy.csv", "--out", "out.csv", cwd=tmp_path
    )
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["state"] for row in rows] == ["healthy", "watch", "healthy", "out_of_range"]
    assert float(rows[1]["f1_expected"]) == pytest.approx(4 * frequency_factor(-6, 0), rel=0.003)
