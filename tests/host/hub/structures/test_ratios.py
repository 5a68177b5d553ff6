"""Joining nodes, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.hub.domain.structures import ratios
from spanwatch_host.hub.domain.structures.agreement import strays
from spanwatch_host.hub.domain.structures.joining import ModalReport, Windows, join, track
from spanwatch_host.hub.domain.structures.ratios import DAY_S, HOUR_S
from spanwatch_host.simulation.beam import Beam, find_modes
from tests import deck

START, NUMBERS, SPANS = 1_800_000_000, (1, 2, 3, 4), list(deck.SPANS.values())


def joined(made, start, minutes):
    tracks = [
        track([e.time for e in its], [e.body for e in its], [NUMBERS] * len(its), 4)
        for its in made.values()
    ]
    return join(tracks, start + 60, start + 60 * (minutes - 1))


def hours(day, count=1, **options):
    return joined(
        deck.entries(start := START + day * DAY_S, 60 * count + 2, **options), start, 60 * count + 2
    )


def against_healthy(windows, spans=SPANS):
    return ratios.compare(ratios.summarise(hours(0, 2)), ratios.summarise(windows), spans)


def test_the_ratios_of_nodes_with_no_common_clock_are_the_mode_shapes():
    found = ratios.summarise(hours(0, 2)).state.amplitudes
    true = np.abs(find_modes(Beam()).shapes(list(deck.PLACES.values()))).T[:4]
    assert found / found[:, :1] == pytest.approx(true / true[:, :1], rel=0.02)


@pytest.mark.parametrize("span", [1, 2, 3])
def test_the_damaged_span_is_named_through_a_common_shift(span):
    change = against_healthy(hours(1, span=span, stretch=1.02))
    assert (SPANS[change.nearest], change.gain) == (str(span), None)
    assert change.score < 1


def test_healthy_days_name_no_place():
    assert not any(
        against_healthy(hours(day, stretch=1 - day / 500)).changed for day in range(1, 11)
    )


def test_a_grave_loss_is_an_alarm_but_a_moved_sensor_never_is():
    assert against_healthy(hours(1, span=2, loss=0.7)).score > 2
    moved = replace(windows := hours(1), amplitudes=windows.amplitudes.copy())
    moved.amplitudes[:, :, 2] *= [1.6, 0.7, 1.2, 0.5]
    assert 1 < against_healthy(moved).score < 2


@pytest.mark.parametrize("gain", [0.5, 1.2])
def test_a_changed_gain_is_laid_to_its_node_and_hides_no_damage(gain):
    healthy, damaged = (
        against_healthy(replace(windows, amplitudes=windows.amplitudes * [1, gain, 1, 1, 1, 1]))
        for windows in (hours(1), hours(1, span=3))
    )
    assert (healthy.gain, healthy.changed, damaged.changed) == (
        (1, pytest.approx(gain, rel=0.01)),
        False,
        True,
    )


def test_a_node_that_is_silent_or_of_0_2_0_changes_nothing_for_the_rest():
    made = deck.entries(START + DAY_S, 62)
    made["a1"] = made["a1"][:5]
    made["c1"] = [
        replace(each, body=replace(each.body, amplitudes_um_s2=[])) for each in made["c1"]
    ]
    made["b1"] = [each for at, each in enumerate(made["b1"]) if at % 20]
    change = against_healthy(joined(made, START + DAY_S, 62))
    assert (np.isnan(change.rises).tolist(), change.changed) == (
        [True, False, False, False, True, False],
        False,
    )


def test_trains_count_whole_wherever_a_minute_cuts_them():
    def node(phase, powers):
        said = [
            ModalReport("healthy", (3.0,), (powers[at] ** 0.5,))
            if at in powers
            else ModalReport("healthy")
            for at in range(60)
        ]
        return track(START + phase + 60.0 * np.arange(60), said, [(1,)] * 60, 1)

    whole = node(0, dict.fromkeys(range(4, 60, 7), 100))
    cut = node(-30, dict.fromkeys([*range(4, 60, 7), *range(5, 60, 7)], 200))
    amplitudes = join([whole, cut], START, START + 3500).amplitudes
    assert amplitudes[:, 0, 1] / amplitudes[:, 0, 0] == pytest.approx([2] * 4, rel=0.01)


def test_a_small_change_joins_the_baseline_after_a_day_and_a_large_one_or_an_alarm_never():
    small, large, alarmed = hours(1, span=1), hours(2, span=1, loss=0.6), hours(3, state="alarm")
    windows = Windows.in_sequence([hours(0, 2), small, large, alarmed])
    assert [ratios.learn(windows, START + days * DAY_S + HOUR_S).hours for days in (1.5, 30)] == [
        2,
        3,
    ]


def month(losses, day_scatter=0.005):
    """Make two hours of each day, with its loss of stiffness in span 2, and ratios that differ from day to day."""
    rng = np.random.default_rng(0)
    days = [hours(day, 2, span=2 if loss else None, loss=loss) for day, loss in enumerate(losses)]
    return Windows.in_sequence(
        [
            replace(day, amplitudes=day.amplitudes * rng.normal(1, day_scatter, (4, 6)))
            for day in days
        ]
    )


@pytest.mark.parametrize(("healthy_days", "growing_days"), [(1, 7), (1, 27), (10, 7), (10, 30)])
def test_a_change_that_grows_over_a_week_or_a_month_is_not_learnt(healthy_days, growing_days):
    losses = np.interp(range(28), [healthy_days - 1, healthy_days - 1 + growing_days], [0, 0.6])
    damaged = ratios.summarise(hours(50, span=2, loss=0.6))
    whole = ratios.compare(ratios.learn(month(losses[:healthy_days]), np.inf), damaged)
    found = ratios.compare(ratios.learn(month(losses), np.inf), damaged)
    assert found.rises.max() == pytest.approx(whole.rises.max(), rel=0.1)
    assert found.score > 2


@pytest.mark.parametrize("day_scatter", [0.002, 0.015])
def test_days_that_differ_with_no_trend_are_all_learnt(day_scatter):
    assert ratios.learn(month([0] * 28, day_scatter), np.inf).days == 28


BASELINES = np.repeat([[4.0], [9.0]], 4, axis=1)


@pytest.mark.parametrize(
    ("factors", "found"),
    [
        ([1, 0.96, 1, 1], {1: -0.04}),
        ([0.9, 0.9, 0.9, 0.9], {}),
        ([0.95, 0.95, 0.95, 1], {3: 1 / 0.95 - 1}),
        ([1, 1, 0.95, 0.95], {}),
        ([1.03, 1, np.nan, np.nan], {0: 0.03}),
        ([0.9, np.nan, np.nan, np.nan], {}),
    ],
)
def test_only_a_node_that_differs_alone_is_a_stray(factors, found):
    heard = strays(np.tile(BASELINES * factors, (10, 1, 1)), BASELINES)
    assert {node: share for node, (_, share) in heard.items()} == pytest.approx(found)


def test_a_node_that_sees_a_change_first_or_has_a_winter_baseline_is_no_stray():
    minutes = np.tile(BASELINES * 0.9, (10, 1, 1))
    minutes[:3, :, 1:] /= 0.9
    assert (
        strays(minutes, BASELINES)
        == strays(np.tile(BASELINES, (10, 1, 1)), BASELINES * [1.1, 1, 1, 1])
        == {}
    )


ODD = st.lists(st.none() | st.floats(-1e300, 1e300) | st.just(5.0), max_size=3)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 61), ODD, ODD), max_size=30))
def test_no_report_breaks_the_joining(spoilt):
    made = deck.entries(START, 62)
    for node, minute, hertz, amplitudes in spoilt:
        its = list(made.values())[node]
        body = replace(
            its[minute].body, frequencies_hz=[4.5, *hertz], amplitudes_um_s2=[0, *amplitudes]
        )
        its[minute] = replace(its[minute], body=body)
    found = ratios.summarise(joined(made, START, 62))
    assert found is None or ratios.compare(found, found, SPANS).score < 1
