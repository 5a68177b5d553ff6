import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.modal.matching import match_modes, match_surely
from tests.host.modal.signals import cable_hz

KNOWN = np.array([3.9, 5.0, 9.8, 10.3, 12.7])


@given(st.floats(0.9, 1.1), st.permutations(range(5)), st.integers(4, 5))
def test_modes_keep_their_identity_through_a_common_shift_any_order_and_a_loss(ratio, order, count):
    kept = order[:count]
    assert match_modes(KNOWN, ratio * KNOWN[kept]) == [
        kept.index(n) if n in kept else None for n in range(5)
    ]


def test_shapes_follow_modes_that_cross():
    assert match_modes([4.0, 4.2], [3.9, 4.0], np.eye(3)[:2], np.eye(3)[[1, 0]]) == [1, 0]


def test_another_shape_at_the_same_frequency_is_another_mode():
    assert match_modes([4.0], [4.0], np.array([[1.0, 1]]), np.array([[1.0, -1]])) == [None]


@pytest.mark.parametrize(
    "known, found, expected", [([], [1], []), ([1], [], [None]), ([np.nan, 4], [4], [None, 0])]
)
def test_what_was_not_measured_matches_nothing(known, found, expected):
    assert match_modes(known, found) == expected


def on_one_channel(known_hz, found_hz):
    shapes = [np.ones((len(each), 1)) for each in (known_hz, found_hz)]
    return match_surely(np.array(known_hz), np.array(found_hz), *shapes)


@given(
    st.floats(0.6, 1.3),
    st.sets(st.integers(0, 11), max_size=2),
    st.sets(st.integers(0, 11), max_size=2),
)
def test_a_cables_modes_keep_their_numbers_whatever_its_tension_and_whichever_are_missed(
    ratio, missed, missed_now
):
    hertz = cable_hz(1.1, 12)
    known = [n for n in range(12) if n not in missed]
    found = [n for n in range(12) if n not in missed_now]
    pairs = on_one_channel(hertz[known], ratio * hertz[found])
    assert {known[a]: found[b] for a, b in pairs.items()} == {n: n for n in known if n in found}


def test_a_mode_that_crosses_its_neighbour_is_followed_by_its_shape_or_not_at_all():
    known_hz = np.array([3.0, 7.0, 7.3, 12.0])
    found_hz = np.array([3.0, 6.75, 7.0, 12.0])
    assert match_surely(known_hz, found_hz, np.eye(4), np.eye(4)[[0, 2, 1, 3]]) == {
        0: 0,
        1: 2,
        2: 1,
        3: 3,
    }
    assert on_one_channel(known_hz, found_hz) == {0: 0, 1: 2, 3: 3}


def test_a_lone_mode_is_not_matched_to_a_distant_one():
    assert not on_one_channel([3.0], [4.4])
