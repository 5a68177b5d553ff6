import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from spanwatch_host.evaluation import metrics
from spanwatch_host.evaluation.scores import Scored
from spanwatch_host.evaluation.verdicts import Verdicts
from spanwatch_shared.detector.reports import Report, State

SCORES = st.lists(st.integers(0, 20).map(lambda tenths: tenths / 10), min_size=1, max_size=40).map(
    np.array
)


@given(SCORES, SCORES)
def test_figures_are_scikit_learns(healthy, damaged):
    labels, scores = [0] * len(healthy) + [1] * len(damaged), np.concatenate([healthy, damaged])
    deployed = metrics.at_threshold(healthy, damaged, 1.0)
    youden = metrics.at_threshold(healthy, damaged, metrics.youden_threshold(healthy, damaged))
    false, caught, _ = sklearn.roc_curve(labels, scores)
    assert metrics.auc(healthy, damaged) == pytest.approx(sklearn.roc_auc_score(labels, scores))
    assert deployed["f1"] == pytest.approx(sklearn.f1_score(labels, scores > 1))
    assert list(deployed["confusion"].values()) == list(
        sklearn.confusion_matrix(labels, scores > 1).ravel()[::-1]
    )
    assert youden["detection_rate"] - youden["false_alarm_rate"] == pytest.approx(
        (caught - false).max()
    )


def minutes(*states_and_scores):
    return [
        Scored("a.csv", Report(60 * number, None, state, score, [], [], 1.0, 100.0), 60 * number)
        for number, (state, score) in enumerate(states_and_scores, start=1)
    ]


def verdict(scored):
    verdicts = Verdicts()
    list(verdicts.collect(scored))
    return verdicts.records[0]


def test_an_alarm_held_through_minutes_with_no_score_counts_only_the_scored_ones():
    scored = minutes((State.HEALTHY, 0.2), (State.ALARM, 2.5), *[(State.ALARM, None)] * 8)
    assert metrics.Side("damaged", scored, trace=None).alarm_share == 0.5
    record = verdict(scored)
    assert (record["verdict"], record["scored_minutes"], record["alarm_minutes"]) == ("alarm", 2, 1)


def test_a_held_watch_does_not_count_towards_a_tenth_of_the_scored_minutes():
    record = verdict(
        minutes(*[(State.HEALTHY, 0.2)] * 19, (State.WATCH, 1.1), *[(State.WATCH, None)] * 5)
    )
    assert (record["verdict"], record["watch_minutes"]) == ("healthy", 1)
