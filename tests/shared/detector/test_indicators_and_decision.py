"""The indicators of frequency, and the decision, on numbers alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import ErrorModel
from spanwatch_shared.detector.decision import decide
from spanwatch_shared.detector.frequency_judge import judge_series
from spanwatch_shared.detector.indicators import Reading, to_score
from spanwatch_shared.detector.indicators.common_drop import common_drop
from spanwatch_shared.detector.indicators.frequencies import compare
from spanwatch_shared.detector.indicators.pattern import pattern
from spanwatch_shared.detector.indicators.reconstruction import reconstruction
from spanwatch_shared.detector.memory import Memory

RULE = Rule()


def compared(*changes, celsius=np.nan, knots=(0.0,), days=1.0, frozen=False):
    flat = np.zeros((1 + len(changes), len(knots)))
    model = FrequencyModel(
        np.array(knots), flat, flat, flat, flat[:, 0], days, may_be_frozen=frozen
    )
    return compare(model, np.array([[np.nan, *changes]]), np.array([celsius]), 1.0, RULE)


def reading(score, indicator="pattern"):
    return Reading(indicator, score, 0.0, 1.0, wait_s=300.0)


def decided(scores, step_s=60.0, **more):
    memory = Memory()
    verdicts = (
        decide([each and reading(each)], step_s * at, memory, RULE, **more)
        for at, each in enumerate(scores)
    )
    return [verdict and verdict.state for verdict in verdicts]


@given(st.floats(-1, 1), st.floats(0, 1))
def test_a_score_rises_with_its_value_and_is_1_and_2_at_the_limits(value, more):
    assert 0 <= to_score(value, 0.02, 0.05) <= to_score(value + more, 0.02, 0.05)
    assert (to_score(0.02, 0.02, 0.05), to_score(0.05, 0.02, 0.05)) == pytest.approx((1, 2))


def test_pattern_sees_one_mode_drop_and_not_all_drop_or_some_rise():
    [local], [even], [frost] = (
        pattern(compared(*each), RULE) for each in ([0, -0.05, 0], [-0.05] * 3, [0.1, 0, 0.1])
    )
    assert (local.mode, local.value, local.score > 2) == (1, pytest.approx(0.05), True)
    assert max(even.score, frost.score) < 0.1
    assert pattern(compared(-0.05), RULE) == pattern(compared(-0.05, np.nan), RULE) == [None]


def test_the_limit_on_a_common_drop_narrows_with_a_thermometer_and_with_days():
    def limit(**baseline):
        return common_drop(compared(-0.2, -0.2, **baseline), RULE)[0].limit

    seen = {"celsius": 15.0, "knots": (10.0, 20.0)}
    assert limit() > limit(days=200) > limit(days=365)
    assert limit() > limit(**seen | {"celsius": 23.0}) > limit(**seen) > limit(**seen, days=365)
    assert (
        limit(celsius=15.0, knots=(-5.0, 3.0), frozen=True)
        > limit(frozen=True)
        > 0.11
        > 0.05
        > limit()
    )


def sudden_scores(times_s, ratios):
    """Of two modes. `ratios` has a row for each time, or one number for both."""
    ratios = np.array([np.broadcast_to(row, 2) for row in ratios], dtype=float)
    times_s = np.array(times_s, dtype=float)
    verdicts = judge_series(compared(0, 0).model, RULE, times_s, ratios, times_s * np.nan)
    return [
        next((each.score for each in found.readings if each.indicator == "sudden_change"), None)
        for found in verdicts
    ]


def test_a_sudden_change_is_kept_in_view_and_a_gap_allows_for_the_weather():
    assert sudden_scores(range(0, 60_000, 60), [0] * 20 + [-0.03] * 980)[-1] > 2
    assert sudden_scores([0, 60, 120, 7200], [0, 0, 0, -0.03])[-1] < 1
    assert sudden_scores([0], [0]) == [None]


@pytest.mark.parametrize(
    "after_the_dip", [0, -0.015, (np.nan, 0)], ids=["undone", "half undone", "mode missing"]
)
@pytest.mark.parametrize("before", [0, (0, np.nan)], ids=["whole reference", "a blank in it"])
def test_a_dip_of_six_minutes_is_not_held_against_the_weather_of_later_days(before, after_the_dip):
    warming = [-0.015 - 0.025 * minute / 2000 for minute in range(2000)]
    ratios = [before] * 30 + [-0.03] * 6 + [after_the_dip] * 60 + warming
    scores = sudden_scores(60 * np.arange(len(ratios)), ratios)
    assert scores[35] > 2
    assert max(scores[-1900:]) < 1


def test_the_weather_of_an_outage_is_no_step_and_later_weather_adds_to_none():
    assert max(sudden_scores(60 * np.r_[0:30, 2000:2060], [0] * 30 + [-0.025] * 60)[30:]) < 1
    scores = sudden_scores(
        60 * np.arange(1060), [0] * 30 + [-0.03] * 30 + list(np.linspace(-0.03, -0.09, 1000))
    )
    assert scores[-1] == pytest.approx(scores[59])


def test_a_return_from_a_sudden_rise_is_no_drop():
    assert max(sudden_scores(60 * np.arange(200), [0] * 30 + [0.03] * 40 + [0] * 130)[10:]) < 1
    assert max(sudden_scores(3600 * np.arange(30), [0] * 9 + [(0, 0.1)] * 6 + [0] * 15)[4:]) < 1


def test_a_step_outlasts_an_hour_without_signal_and_a_grave_one_its_partial_recovery():
    times_s = 60 * np.r_[0:40, 100:130]
    assert sudden_scores(times_s, [0] * 30 + [-0.03] * 40)[-1] > 2
    assert sudden_scores(60 * np.arange(200), [0] * 30 + [-0.09] * 10 + [-0.018] * 160)[-1] > 1


def test_reconstruction_raises_an_alarm_only_if_it_is_reliable_and_was_tried_on_whole_days():
    tried = ErrorModel(np.ones(1), 1.0, 2.0, 4.0, 8.0)
    assert reconstruction(20, tried, RULE, is_reliable=True).score > 2
    assert 1 < reconstruction(20, tried, RULE, is_reliable=False).score < 2
    assert (
        1 < reconstruction(20, replace(tried, alarm_limit=None), RULE, is_reliable=True).score < 2
    )
    assert reconstruction(np.nan, tried, RULE, is_reliable=True) is None


def test_an_alarm_takes_time_and_several_measurements():
    assert decided([3] * 5) == ["watch"] * 4 + ["alarm"]
    assert decided([0.1, 3, 3, 3], step_s=7200)[1:] == ["watch"] * 2 + ["alarm"]
    assert "alarm" not in decided([3, 3, 3, 3, 1.5] * 4)


def test_nothing_measured_neither_breaks_the_case_for_an_alarm_nor_clears_one():
    assert decided([3, 3, None, 3, 3, None, 3])[-1] == "alarm"
    assert decided([3] * 5 + [None] * 50 + [0.1])[-1] == "alarm"
    assert decided([3] * 5 + [0.1] * 10)[-2:] == ["alarm", "healthy"]


@given(st.lists(st.floats(0, 5), min_size=1, max_size=6))
def test_the_score_is_over_a_limit_only_if_an_indicator_is_and_names_that_one(scores):
    readings = [reading(score, str(number)) for number, score in enumerate(scores)]
    verdict = decide(readings, 60, Memory(), RULE)
    assert (verdict.score > 1, verdict.score >= 2) == (max(scores) > 1, max(scores) >= 2)
    assert verdict.deciding.score == max(scores)


def test_a_measurement_without_the_mode_that_dropped_does_not_speak_for_it():
    memory = Memory()
    for hour in range(0, 8, 2):
        decide([replace(reading(3), mode=0)], 3600 * hour, memory, RULE)
        decide([reading(0.1)], 3600 * (hour + 1), memory, RULE, changes=[np.nan, 0])
    assert memory.alarmed


def test_an_alarm_ends_only_once_the_structure_is_back_under_watch():
    assert set(decided([3] * 5 + [1.05] * 100)[4:]) == {"alarm"}


@pytest.mark.parametrize(
    ("calm", "missing", "ends"),
    [
        (reading(0.1), [1], True),
        (reading(0.1), [0], False),
        (reading(0.1, "common_drop"), [], False),
    ],
    ids=["another mode is missing", "its own is missing", "its indicator cannot measure"],
)
def test_an_alarm_is_ended_by_rows_that_measure_what_raised_it(calm, missing, ends):
    memory = Memory()
    for minute in range(5):
        decide([replace(reading(3), mode=0)], 60 * minute, memory, RULE)
    for minute in range(5, 50):
        decide(
            [calm],
            60 * minute,
            memory,
            RULE,
            changes=[np.nan if mode in missing else 0 for mode in (0, 1)],
        )
    assert memory.alarmed is not ends
