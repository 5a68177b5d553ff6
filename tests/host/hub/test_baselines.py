"""Which baseline is in force."""

from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.hub.domain.baselines import Baseline, ModelSwitch, baseline_in_force, proposal
from spanwatch_host.hub.domain.history import HistoryRecord


def entry(time, action, model_id, since=None):
    return HistoryRecord(
        time, "pier", time, action, "Site 1", since=since, until=time, model_id=model_id
    )


FIRST = ModelSwitch(10, "old")
REPLACE = entry(100, "replace", "new", since=50)
TAKEN = [FIRST, ModelSwitch(200, "new")]


def test_a_replacement_is_a_proposal_until_the_node_runs_it():
    before = baseline_in_force([REPLACE], [FIRST])
    assert before == Baseline("old", 10)
    assert proposal([REPLACE], before) == REPLACE
    assert proposal([REPLACE, entry(110, "discard", "new")], before) is None
    after = baseline_in_force([REPLACE], TAKEN)
    assert after == Baseline("new", 200, healthy_since=50, vouched_until=100)
    assert proposal([REPLACE], after) is None


def test_a_roll_back_restores_the_earlier_baseline():
    assert baseline_in_force([REPLACE], [*TAKEN, ModelSwitch(300, "old")]) == Baseline("old", 300)
    assert baseline_in_force([REPLACE], [*TAKEN, ModelSwitch(300, "")]).healthy_since == 0


def test_the_nodes_own_word_outranks_the_flashes():
    assert baseline_in_force([REPLACE], TAKEN, "old").healthy_since == 0
    assert baseline_in_force([REPLACE], [FIRST], "new").healthy_since == 50


def test_later_models_keep_the_start_of_the_replacement():
    history = [
        REPLACE,
        entry(300, "replace", "unwanted", since=50),
        entry(310, "extend", "extended", since=50),
    ]
    for model_id in ("extended", "from files"):
        assert baseline_in_force(history, [*TAKEN, ModelSwitch(400, model_id)]) == Baseline(
            model_id, 400, 50, 100
        )


def test_an_extension_does_not_bring_an_unflashed_replacement_into_force():
    history = [REPLACE, entry(300, "extend", "extended", since=0)]
    assert baseline_in_force(history, [FIRST, ModelSwitch(400, "extended")]) == Baseline(
        "extended", 400
    )


def test_an_extension_by_an_earlier_release_stands_on_the_last_replacement_that_was_not_discarded():
    switches = [FIRST, ModelSwitch(400, "extended")]
    extend = entry(300, "extend", "extended")
    assert baseline_in_force([REPLACE, extend], switches).healthy_since == 50
    assert (
        baseline_in_force([REPLACE, entry(110, "discard", "new"), extend], switches).healthy_since
        == 0
    )


def test_a_replacement_noted_without_a_model_waits_for_the_next_new_one():
    history = [entry(100, "replace", "", since=50)]
    assert baseline_in_force(history, [FIRST]).healthy_since == 0
    assert baseline_in_force(history, TAKEN).healthy_since == 50


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["replace", "extend", "discard"]),
            st.sampled_from(["x", "old", "new", ""]),
        )
    )
)
def test_nothing_that_the_node_has_not_run_changes_the_baseline(actions):
    later = [
        entry(300 + at, action, model_id, since=50 + at)
        for at, (action, model_id) in enumerate(actions)
    ]
    assert baseline_in_force([REPLACE, *later], TAKEN, "new") == baseline_in_force(
        [REPLACE], TAKEN, "new"
    )
