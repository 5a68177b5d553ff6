"""A structure's one verdict and one alert, and an owner's limits, on the store."""

from dataclasses import replace

import pytest

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.store import alerts, deliveries, history, nodes, structures
from spanwatch_host.hub.store.alerts import AlertFilter
from spanwatch_host.hub.store.history import HistoryEntry
from spanwatch_host.hub.web.api.structures import StructureRow
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import Kind
from tests import deck
from tests.host.hub.storing import ALARM, NOW, store, write
from tests.rig import a_report, a_run, an_entry

BY = Handling("Site 1", "Seen.")


class Bridge:
    def __init__(self, database):
        self.database, self.now, self.runs = database, NOW, {name: a_run() for name in deck.PLACES}
        self.members = {
            name: Member("B", "", position_m=at, span=deck.SPANS[name])
            for name, at in deck.PLACES.items()
        }
        write(database, nodes.store_members, self.members)

    def live(self, minutes, changes=(), **options):
        """`changes` has, by node, what to make of each of its reports. The hub is restarted each time."""
        made, self.now = deck.entries(self.now, minutes, **options), self.now + 60 * minutes
        for name, its in made.items():
            change = dict(changes).get(name, lambda report: report)
            its = [replace(each, body=body) for each in its if (body := change(each.body))]
            if its:
                store(self.database, self.runs[name], its, node=name, now=self.now + 60)
        write(self.database, reconcile, self.now)
        list(StructureJudge(self.database).judge_due(self.now))
        fleet = write(self.database, nodes.list_nodes, self.now)
        worst = verdict.of_fleet(fleet, write(self.database, structures.findings))[0]
        return vars(StructureRow.of(worst, self.now))

    def alerts(self, **choice):
        return write(self.database, alerts.list_alerts, self.now, AlertFilter(**choice))

    def handle(self, action, until=None):
        ids = [each.id for each in self.alerts()]
        write(self.database, handling.handle, ids, action, replace(BY, until=until), self.now)

    def told(self):
        owed = write(self.database, deliveries.pending, "desk", self.now, 1e9)
        write(self.database, deliveries.record, "desk", owed, self.now)
        return [each.message for each in owed]


@pytest.fixture
def bridge(database):
    return Bridge(database)


def alarmed(report):
    return replace(report, state=State.ALARM, score=2.5, reason="A mode has dropped.")


def test_a_shared_change_is_one_alert_that_comes_to_name_its_span(bridge):
    assert "being learnt" in bridge.live(70)["why"]
    healthy = bridge.live(70)
    assert (healthy["state"], healthy["span"], healthy["ratio_score"] < 1) == (
        "healthy",
        None,
        True,
    )
    shared = dict.fromkeys(["b1", "b2", "c1"], alarmed)
    assert bridge.live(5, shared, span=2, loss=0.3)["state"] == "alarm"
    [first] = bridge.told()
    assert first == "A mode has dropped. 3 of 6 nodes (b1, b2, c1) are in alarm."
    found = bridge.live(60, shared, span=2, loss=0.3)
    assert (found["span"], found["nodes_in_alarm"]) == ("2", ["b1", "b2", "c1"])
    [second] = bridge.told()
    assert "The likely place is in span 2, near b" in second
    assert (
        len(bridge.alerts()) == len(bridge.alerts(node="c1")) == 1 + len(bridge.alerts(node="a1"))
    )
    bridge.live(10, shared, span=2, loss=0.3)
    assert not bridge.told()


def test_a_further_nodes_alarm_is_news_once_the_alert_is_taken_up_and_keeps_it_open(bridge):
    bridge.live(1, {"a1": alarmed})
    bridge.handle(Action.SHELVE, NOW + 86400)
    bridge.live(1, {"c2": alarmed})
    assert [each[:26] for each in bridge.told()] == ["At c2: A mode has dropped."]
    with pytest.raises(InputError, match="c2 is still in alarm"):
        bridge.handle(Action.CLOSE)
    write(bridge.database, nodes.store_members, {"c2": Member("another", "")})
    bridge.live(1, {"c2": alarmed})
    assert sorted(each.structure for each in bridge.alerts()) == ["B", "another"]


def test_nodes_on_no_structure_have_an_alert_each(database):
    for name in "ab":
        store(database, a_run(), [an_entry(1, ALARM)], Kind.ALERTS, node=name)
    assert len(write(database, alerts.list_alerts, NOW)) == 2


def test_one_node_of_0_2_0_with_a_slow_clock_is_named_and_still_in_alarm(bridge):
    def old(report):
        return replace(report, amplitudes_um_s2=[])

    def slow(report):
        return replace(
            alarmed(old(report)), frequencies_hz=[0.95 * hertz for hertz in report.frequencies_hz]
        )

    fleet = dict.fromkeys(deck.PLACES, old)
    assert "after 0.2.0" in bridge.live(20, fleet)["why"]
    found = bridge.live(15, fleet | {"b2": slow})
    assert (found["state"], found["node"]) == ("alarm", None)
    assert [each.kind for each in bridge.alerts(node="b2")] == ["damage", "odd_node"]
    assert all(
        "b2 alone measures" in text
        for text in [found["why"], *(each.message for each in bridge.alerts())]
    )
    bridge.live(15, fleet)
    assert [each.kind for each in bridge.alerts()] == ["damage"]


def test_the_ratios_raise_an_alarm_of_their_own_that_only_relearning_or_a_measurement_ends(bridge):
    bridge.live(130)
    for _ in range(3):
        assert bridge.live(62, span=3, loss=0.7)["span"] == "3"
    [alert] = [each for each in bridge.alerts() if each.severity == "alarm"]
    assert (alert.kind, alert.node[0]) == ("damage", "c")
    assert (
        bridge.live(90, dict.fromkeys(deck.PLACES, lambda _: a_report(state=State.SENSOR_FAULT)))[
            "span"
        ]
        == "3"
    )
    with pytest.raises(InputError, match="B is still in alarm"):
        bridge.handle(Action.CLOSE)
    write(
        bridge.database, history.add_to_history, "a1", HistoryEntry("relearn", "Site 1"), bridge.now
    )
    bridge.live(5, span=3, loss=0.7)
    bridge.handle(Action.CLOSE)
    assert bridge.live(130, span=3, loss=0.7)["ratio_score"] < 1
    assert not bridge.alerts()


def test_a_silent_node_neither_holds_the_others_up_nor_is_hidden(bridge):
    bridge.live(130)
    found = bridge.live(70, {"c2": lambda _: None}, span=1)
    assert (found["state"], found["span"]) == ("healthy", "1")
    assert "c2 is giving no verdict" in found["why"]


@pytest.mark.parametrize(
    "silent", [["a2", "b1", "b2", "c1", "c2"], ["a2", "b2", "c2"], ["b1", "b2"]]
)
def test_a_structure_is_not_healthy_with_half_its_nodes_or_a_whole_span_silent(bridge, silent):
    assert bridge.live(5)["state"] == "healthy"
    assert bridge.live(5, dict.fromkeys(silent, lambda _: None))["state"] == "silent"


def states(bridge, count, changes=(), **options):
    """List the structure's state after each ten minutes."""
    return [bridge.live(10, changes, **options)["state"] for _ in range(count)]


def ratios_in_alarm(bridge):
    return write(bridge.database, structures.findings)["B"].state == "alarm"


def test_the_ratios_alarm_must_last_and_restarts_do_not_hasten_it(bridge):
    bridge.live(130)
    found = bridge.live(62, span=3, loss=0.7)
    assert (found["state"], found["ratio_score"] > 2) == ("watch", True)
    for _ in range(8):
        list(StructureJudge(bridge.database).judge_due(bridge.now))
    assert states(bridge, 4, span=3, loss=0.7) == ["watch", "watch", "watch", "alarm"]


def test_the_ratios_alarm_ends_only_once_they_have_stayed_under_watch_at_its_place(bridge):
    bridge.live(130)
    for _ in range(3):
        bridge.live(62, span=3, loss=0.7)
    assert 1 < bridge.live(70, span=3, loss=0.5)["ratio_score"] < 2
    assert ratios_in_alarm(bridge)
    bridge.live(70, unheard := dict.fromkeys(["c1", "c2"], lambda _: None))
    states(bridge, 10, unheard)
    assert ratios_in_alarm(bridge)
    assert "stayed under" in bridge.live(70)["why"]
    states(bridge, 9)
    assert not ratios_in_alarm(bridge)


def limited(bridge, limit, *readings):
    """What people are told after each minute's reading."""
    write(bridge.database, handling.set_limit, "a1", limit, bridge.now)
    told = []
    for fields in readings:
        bridge.live(1, {"a1": lambda report, fields=fields: replace(report, **fields)})
        told.append("".join(bridge.told()))
        if told[-1]:
            bridge.handle(Action.ACKNOWLEDGE)
    return told


def test_a_lasting_tilt_is_told_once_and_again_when_it_has_grown(bridge):
    told = limited(
        bridge,
        OwnLimit("tilt", (0.1,)),
        *({"tilt_deg": each} for each in (0.1, 0.101, 0.09, 0.104, 0.2)),
    )
    assert [bool(each) for each in told] == [False, True, False, False, True]
    assert told[-1] == "The tilt reached 0.2° (limit 0.1°). Inspect the structure."


def test_a_velocitys_limit_follows_its_frequency_and_works_do_not_quiet_it(bridge):
    write(
        bridge.database,
        history.add_to_history,
        "a1",
        HistoryEntry("maintenance", "Site 1", until=NOW + 9999),
        NOW,
    )
    peaks = (
        {"ppv_mm_s": size, "ppv_hz": hertz}
        for size, hertz in [(9, 30), (11, 30), (6, 2), (19, 200), (None, None)]
    )
    told = limited(bridge, OwnLimit("velocity", (5, 15, 20), (10, 50, 100), alarm=True), *peaks)
    assert [each.partition("(")[2][:13] for each in told] == [
        "",
        "limit 10 mm/s",
        "limit 5 mm/s)",
        "",
        "",
    ]
    found = bridge.live(1)
    assert (found["state"], found["why"].partition(". ")[0]) == ("alarm", "An alarm is open at a1")
    assert not any(limited(bridge, OwnLimit("tilt", (0.1,)), {"tilt_deg": 5}))


def test_a_columns_extremes_are_held_against_both_its_limits(bridge):
    strains = (
        {"others": {"strain": figures}}
        for figures in ([0, -90, 90], [0, -120, 5], [], [0, -1, 300])
    )
    told = limited(bridge, OwnLimit("strain", (100,), below=-100), *strains)
    assert [each[:19] for each in told] == ["", "strain reached -120", "", "strain reached 300 "]
