"""The indicators of frequency, and the decision, on numbers alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import ErrorModel
from spanwatch_shared.detector.decision import Decision
from spanwatch_shared.detector.indicators import Indicator, Reading, to_score
from spanwatch_shared.detector.indicators.frequencies import common_drop, compare, pattern
from spanwatch_shared.detector.indicators.reconstruction import reconstruction
from spanwatch_shared.detector.indicators.sudden_change import SuddenChange

RULE = Rule()


def compared(*changes, celsius=np.nan, knots=(0.0,), days=1.0):
    flat = np.zeros((1 + len(changes), len(knots)))
    model = FrequencyModel(np.array(knots), flat, flat, flat, flat[:, 0], days)
    return compare(model, np.array([[np.nan, *changes]]), np.array([celsius]), 1.0, RULE)


def reading(score, indicator=Indicator.PATTERN):
    return Reading(indicator, score, 0.0, 1.0, wait_s=300.0)


def decided(scores, step_s=60.0, **more):
    decision = Decision(RULE)
    verdicts = (decision.decide([each and reading(each)], step_s, **more) for each in scores)
    return [verdict and verdict.state for verdict in verdicts]


@given(st.floats(-1, 1), st.floats(0, 1))
def test_a_score_rises_with_its_value_and_is_1_and_2_at_the_limits(value, more):
    assert 0 <= to_score(value, 0.02, 0.05) <= to_score(value + more, 0.02, 0.05)
    assert (to_score(0.02, 0.02, 0.05), to_score(0.05, 0.02, 0.05)) == pytest.approx((1, 2))


def test_pattern_sees_one_mode_drop_and_not_all_drop_or_some_rise():
    [local], [even], [frost] = (pattern(compared(*each), RULE) for each in ([0, -0.05, 0], [-0.05] * 3, [0.1, 0, 0.1]))
    assert (local.mode, local.value, local.score > 2) == (1, pytest.approx(0.05), True)
    assert max(even.score, frost.score) < 0.1
    assert pattern(compared(-0.05), RULE) == pattern(compared(-0.05, np.nan), RULE) == [None]


def test_the_limit_on_a_common_drop_narrows_with_a_thermometer_and_with_days():
    def limit(**baseline):
        return common_drop(compared(-0.2, -0.2, **baseline), RULE)[0].limit

    seen = {"celsius": 15.0, "knots": (10.0, 20.0)}
    assert limit() > limit(days=200) > limit(**seen | {"celsius": 23.0}) > limit(**seen) > limit(**seen, days=365)
    assert limit(celsius=15.0, knots=(-5.0, 3.0)) > limit()


def test_a_sudden_change_is_kept_in_view_and_a_gap_allows_for_the_weather():
    def scores(times_s, ratios):
        indicator = SuddenChange(300, RULE)
        return [indicator.read(time, [ratio] * 2, [0] * 3) for time, ratio in zip(times_s, ratios, strict=True)]

    assert scores(range(0, 60_000, 60), [0] * 20 + [-0.03] * 980)[-1].score > 2
    assert scores([0, 60, 7200], [0, 0, -0.03])[-1].score < 1
    assert scores([0], [0]) == [None]


def test_reconstruction_raises_an_alarm_only_if_it_is_reliable_and_was_tried_on_whole_days():
    tried = ErrorModel(np.ones(1), 1.0, 2.0, 4.0, 8.0)
    assert reconstruction(20, tried, RULE, is_reliable=True).score > 2
    assert 1 < reconstruction(20, tried, RULE, is_reliable=False).score < RULE.calm_score
    assert 1 < reconstruction(20, replace(tried, alarm_limit=None), RULE, is_reliable=True).score < RULE.calm_score
    assert reconstruction(np.nan, tried, RULE, is_reliable=True) is None


def test_an_alarm_takes_time_and_several_measurements():
    assert decided([3] * 5) == ["watch"] * 4 + ["alarm"]
    assert decided([3] * 3, step_s=7200) == ["watch"] * 2 + ["alarm"]
    assert "alarm" not in decided([3, 3, 3, 3, 1.5] * 4)


def test_nothing_measured_neither_breaks_the_case_for_an_alarm_nor_clears_one():
    assert decided([3, 3, None, 3, 3, None, 3])[-1] == "alarm"
    assert decided([3] * 5 + [None] * 50 + [0.1])[-1] == "alarm"
    assert decided([3] * 5 + [0.1] * 50, missing=[0])[-1] == "alarm"
    assert decided([3] * 5 + [0.1] * 10)[-2:] == ["alarm", "healthy"]


@given(st.lists(st.floats(0, 5), min_size=1, max_size=6))
def test_the_score_is_over_a_limit_only_if_an_indicator_is_and_names_that_one(scores):
    readings = [reading(score, indicator) for score, indicator in zip(scores, Indicator, strict=False)]
    verdict = Decision(RULE).decide(readings, 60)
    assert (verdict.score > 1, verdict.score >= 2) == (max(scores) > 1, max(scores) >= 2)
    assert verdict.deciding.score == max(scores)


def test_a_measurement_without_the_mode_that_dropped_does_not_speak_for_it():
    decision, low = Decision(RULE), replace(reading(3), mode=0)
    for _ in range(3):
        decision.decide([low], 3600)
        decision.decide([reading(0.1)], 3600, missing=[0])
    assert decision.alarmed
