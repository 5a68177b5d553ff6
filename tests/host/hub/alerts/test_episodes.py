"""What a node says becomes episodes, whatever the order in which it arrives."""

from itertools import groupby

from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch_host.hub.domain.alerts.episodes import ConditionHistory, Observation, Sighting


def folded(holding, order, rejoin_s=0.0):
    """`holding` says for each minute whether the condition held, and `order` in which the minutes arrive."""
    history = ConditionHistory("pier", [], rejoin_s, heard_up_to=(), is_clear_there=False)
    for minute in order:
        place = (1, 1, 1, minute)
        history.add(
            Sighting(
                Observation("damage", holding[minute], magnitude=2.0), place, 60.0 * minute, True
            )
        )
        if place > history.heard_up_to:
            history.heard_up_to = place
            history.is_clear_there = not holding[minute]
    return history.episodes


def runs(holding):
    return sum(holds for holds, _ in groupby(holding))


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 3))
def test_each_unbroken_holding_is_one_episode_however_often_it_is_sent(holding, times):
    episodes = folded(holding, list(range(len(holding))) * times)
    assert len(episodes) == runs(holding)
    assert sum(episode.ended is None for episode in episodes) == holding[-1]


@settings(max_examples=300)
@given(st.data(), st.lists(st.booleans(), min_size=1, max_size=10))
def test_in_any_order_an_episode_stands_only_if_the_newest_sighting_holds(data, holding):
    episodes = folded(holding, data.draw(st.permutations(range(len(holding)))))
    assert sum(episode.ended is None for episode in episodes) == holding[-1]
    assert bool(episodes) == any(holding)


def test_a_value_that_wavers_about_its_limit_is_one_episode_until_it_has_kept_within_it_for_an_hour():
    holding = [True, False] * 10 + [False] * 60 + [True]
    assert len(folded(holding, range(len(holding)), rejoin_s=3600)) == 2


def test_an_alarm_after_lost_reports_may_be_a_new_one():
    assert len(folded([True] * 60, [0, 1, 5, 6])) == 1
    assert len(folded([True] * 60, [0, 1, 50, 51])) == 2


def test_a_late_report_from_long_before_joins_no_wavering_episode():
    episodes = folded([True] * 100, [90, 91, 1, 2], rejoin_s=3600)
    assert [(each.started, each.last_time) for each in episodes] == [(5400, 5460), (60, 120)]
