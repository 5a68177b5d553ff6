"""On the exact modes of a three-span beam, with noise added."""

import numpy as np
import pytest

from spanwatch_host.modal.location import ModalState, locate
from spanwatch_host.simulation.beam import Beam, Damage, find_modes

POSITIONS_M = [5.5, 11, 16.5, 29.5, 37, 44.5, 58.25, 64.5, 70.75]
SPANS = "AAABBBCCC"


def state(seed, damage=None, ratio=1.0, noise=0.002):
    modes, rng = find_modes(Beam(damage=damage)), np.random.default_rng(seed)
    amplitudes = (
        np.abs(modes.shapes(POSITIONS_M).T[:5])
        * rng.lognormal(0, noise, (5, 9))
        * rng.lognormal(size=(5, 1))
    )
    return ModalState(
        ratio * modes.frequencies_hz[:5] * rng.lognormal(0, noise / 4, 5),
        amplitudes,
        noise / 4,
        noise,
    )


@pytest.mark.parametrize("ratio", [0.98, 1.02])
@pytest.mark.parametrize("span", [1, 2, 3])
def test_the_damaged_span_is_named_whatever_the_common_shift(span, ratio):
    found = locate(
        state(0),
        state(1, Damage(0.15, span, (0.44, 0.56)), ratio),
        spans=SPANS,
        positions_m=POSITIONS_M,
    )
    assert (found.span, found.position_m, found.ranking[0]) == (
        "ABC"[span - 1],
        POSITIONS_M[3 * span - 2],
        3 * span - 2,
    )


@pytest.mark.parametrize("noise", [0.002, 0.03])
def test_scatter_alone_is_no_change(noise):
    days = [
        locate(state(day, noise=noise), state(day + 200, ratio=0.97, noise=noise))
        for day in range(200)
    ]
    assert sum(each.changed for each in days) <= 2


def test_two_spans_that_changed_alike_name_neither():
    healthy = ModalState(np.array([3.0, 8.0]), np.array([[1.0, 1, 1], [1, 1, 1]]), 0.001, 0.005)
    present = ModalState(healthy.frequencies_hz, healthy.amplitudes * [1.1, 1, 1.1], 0.001, 0.005)
    found = locate(healthy, present, spans="ABC")
    assert (found.changed, found.sensor, found.span) == (True, None, None)


def test_what_was_not_measured_is_left_out():
    present = state(1, Damage(0.3, 3))
    present.amplitudes[:, 0] = present.frequencies_hz[4] = np.nan
    found = locate(state(0), present, spans=SPANS)
    assert (found.span, found.ranking[-1]) == ("C", 0)
    present.amplitudes[:, 2:] = np.nan
    found = locate(state(0), present)
    assert (found.changed, found.sensor) == (True, None)


@pytest.mark.parametrize("sensors", [1, 3])
@pytest.mark.parametrize("drop, changed", [(0.077, True), (0.003, False)])
def test_one_frequency_alone_can_show_a_change(sensors, drop, changed):
    healthy = ModalState(np.array([3.0, 7.0, 27.0]), np.ones((3, sensors)), 0.002, 0.02)
    present = ModalState(healthy.frequencies_hz * [1, 1, 1 - drop], healthy.amplitudes, 0.002, 0.02)
    assert locate(healthy, present, damping=0.02).changed is changed


def test_a_faint_rise_names_no_place_when_the_lowest_shape_differs_far_past_its_scatter():
    scatter = np.array([[0.001], [0.05]])
    healthy = ModalState(np.array([4.0, 5.0]), np.ones((2, 4)), 0.001, scatter)
    moved = [[1.03, 0.97, 1.02, 0.98], [1.1, 1, 1, 1]]
    found = locate(healthy, ModalState(np.array([4.0, 4.9]), np.array(moved), 0.001, scatter))
    assert 1 < found.sigmas[0] < 3
    assert (found.changed, found.sensor) == (True, None)
