"""Each mode keeps one number. The peaks are made up, so the truth is known."""

import numpy as np
import pytest

from spanwatch_host.history.numbering import number_modes
from spanwatch_host.history.periods import FoundMode, Period

SHAPES = np.array([[1, 0.2, 0.1], [0.1, 1, 0.3], [0.8, -0.5, 1], [1, 0.9, -0.7]])
USUAL_HZ = np.array([3.9, 5.0, 9.8, 10.4])
HOURS = np.arange(200.0)
FROST = np.clip(3 * np.sin(HOURS / 9 + 3.2), 0, 1)[:, None]


def numbered(true_hz, channel_count=3, hours=HOURS, shapes=None, strays=()):
    rng = np.random.default_rng(0)
    periods = []
    for row, hertz in enumerate(true_hz):
        now = (SHAPES if shapes is None else shapes[row])[:, :channel_count]
        modes = [
            FoundMode(
                each * rng.normal(1, 0.002), 0.01, tuple(shape * rng.normal(1, 0.03, len(shape)))
            )
            for each, shape in zip(hertz, now, strict=False)
            if np.isfinite(each)
        ]
        if row in strays:
            modes.append(FoundMode(7.0, 0.04, (1.0, 1.0, 1.0)[:channel_count]))
        modes.sort(key=lambda mode: mode.frequency_hz)
        periods.append(Period(row, 0, 0, None, tuple("xyz"[:channel_count]), tuple(modes)))
    return number_modes(periods, hours)


def check(found, true_hz, least_share=0.99):
    assert found.frequencies_hz.shape == true_hz.shape
    is_given = np.isfinite(found.frequencies_hz)
    np.testing.assert_allclose(found.frequencies_hz[is_given], true_hz[is_given], rtol=0.015)
    assert is_given.sum() >= least_share * np.isfinite(true_hz).sum()


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("frost", [FROST, FROST.round()], ids=["in hours", "at once"])
def test_frost_lifts_a_mode_past_its_neighbours_old_place(channel_count, frost):
    true_hz = USUAL_HZ * (1 + frost * [0.14, 0.10, 0.13, 0.12])
    check(numbered(true_hz, channel_count), true_hz)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_a_lone_mode_is_followed_into_frost(channel_count):
    true_hz = 4 * (1 + 0.12 * FROST.round())
    check(numbered(true_hz, channel_count), true_hz)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_a_gap_of_months_ends_in_frost(channel_count):
    is_later = HOURS >= 100
    true_hz = USUAL_HZ * (1 + is_later[:, None] * [0.14, 0.10, 0.13, 0.12])
    check(numbered(true_hz, channel_count, HOURS + 3000 * is_later), true_hz)


@pytest.mark.parametrize(("channel_count", "least_share"), [(1, 0.93), (3, 0.99)])
def test_two_modes_cross_in_each_frost(channel_count, least_share):
    slow_frost = np.maximum(np.sin(HOURS / 15 + 3.2), 0)[:, None]
    true_hz = USUAL_HZ * (1 + slow_frost * [0.12, 0.10, 0.13, 0.02])
    check(numbered(true_hz, channel_count), true_hz, least_share)


def test_shapes_tell_modes_that_cross_slowly():
    true_hz = USUAL_HZ * (1 + HOURS[:, None] / 200 * [0, 0, 0.09, 0])
    check(numbered(true_hz), true_hz)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_modes_are_absent_at_first_and_at_night(channel_count):
    true_hz = USUAL_HZ * (1 + 0.12 * FROST)
    true_hz[:120, 0] = np.nan
    true_hz[HOURS % 24 < 9, 2] = np.nan
    check(numbered(true_hz, channel_count), true_hz)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_a_mode_that_drops_for_good_stays_in_its_column(channel_count):
    true_hz = np.tile(USUAL_HZ, (200, 1))
    true_hz[140:, 1] *= 0.88
    check(numbered(true_hz, channel_count), true_hz)


def test_a_day_mode_and_a_night_mode_are_two():
    true_hz = np.tile([3.9, 5.0, 5.5, 10.4], (200, 1))
    true_hz[HOURS % 24 < 12, 1] = np.nan
    true_hz[HOURS % 24 >= 12, 2] = np.nan
    check(numbered(true_hz, 1), true_hz)


def test_a_turned_sensor_shows_in_the_mac_and_not_in_the_numbers():
    true_hz = np.tile(USUAL_HZ, (400, 1))
    shapes = np.repeat([SHAPES, SHAPES[:, [1, 0, 2]] * [1, -1, 1]], [300, 100], axis=0)
    found = numbered(true_hz, hours=np.arange(400.0), shapes=shapes)
    check(found, true_hz)
    assert np.nanmin(found.mac[:300]) > 0.98
    assert np.nanmax(found.mac[300:, 0]) < 0.1


def test_one_channel_has_no_mac():
    assert np.isnan(numbered(np.tile(USUAL_HZ, (200, 1)), 1).mac).all()


def test_a_rare_peak_gets_no_number_and_an_occasional_one_the_last():
    true_hz = np.tile(USUAL_HZ, (200, 1))
    check(numbered(true_hz, strays=range(0, 200, 30)), true_hz)
    found = numbered(true_hz, strays=range(0, 200, 4))
    np.testing.assert_allclose(
        np.nanmedian(found.frequencies_hz, axis=0), [*USUAL_HZ, 7], rtol=0.01
    )
