"""Short sequences in which an alert is easily lost. `World` holds each step to the promises of test_model.py."""

from contextlib import closing

import pytest

from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.alerts.driver import HubDriver
from tests.host.hub.alerts.world import World


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    url = database_url("", tmp_path_factory.mktemp("site") / "hub.db")
    with closing(Database(url)) as database:
        yield HubDriver(database, url)


@pytest.fixture
def world(hub):
    return World(hub)


def statuses(world):
    return {alert.kind: alert.status for alert in world.hub.open_alerts(world.now)}


def test_a_new_alarm_is_told_after_a_restore_of_an_acknowledged_one(world):
    world.change("mast", score=2.2)
    world.handle("acknowledge", "mast", "damage")
    world.back_up()
    world.change("mast", score=0.5)
    world.restore()
    world.change("mast", score=2.2)
    assert statuses(world) == {"damage": "new"}


def test_an_alarm_that_returns_in_reports_alone_is_told_under_a_shelving(world):
    world.change("mast", score=2.2)
    world.handle("shelve", "mast", "damage")
    world.change("mast", score=0.5, loses=Kind.ALERTS)
    world.change("mast", score=2.2)
    assert statuses(world) == {"damage": "new"}


def test_an_alarm_that_came_and_went_in_an_outage_is_told_from_its_reports(world):
    world.change("mast", score=2.2, is_linked=False, loses=Kind.ALERTS)
    world.change("mast", score=0.5)
    world.change("mast", is_linked=True)
    assert statuses(world) == {"damage": "new"}


def test_a_shelved_shock_that_grows_in_steps_is_told(world):
    world.shock("mast", 2.0)
    world.handle("shelve", "mast", "event")
    for peak in (2.8, 3.9, 5.5, 7.7):
        world.shock("mast", peak)
    assert statuses(world) == {"event": "new"}


def test_an_acknowledged_strain_does_not_hide_a_swing_past_the_other_limit(world):
    world.change("mast", strain=410.0)
    world.handle("acknowledge", "mast", "strain_limit")
    world.change("mast", strain=-210.0)
    assert statuses(world) == {"strain_limit": "new"}


def test_a_limit_whose_measure_stops_raises_an_alert(world):
    world.change("mast", 25, strain=None)
    assert list(statuses(world).values()) == ["new"]


def test_a_standing_tilt_alarm_cannot_be_closed(world):
    world.change("mast", tilt=0.13)
    assert not world.handle("close", "mast", "tilt_limit")


def test_a_structure_is_not_healthy_with_half_its_nodes_silent(world):
    world.change("south", 25, power="off")
    _, structures = world.hub.states(world.now)
    assert structures["viaduct"] != "healthy"


def test_a_node_that_is_powered_for_seconds_every_few_minutes_raises_an_alert(world):
    world.change("mast", 25, power="flickering")
    assert statuses(world).keys() & {"silent", "no_verdict"}


def test_a_replacement_that_is_discarded_retires_no_baseline(world):
    world.build("north", "replace")
    world.discard("north")
    assert not world.hub.retired_baselines()


def test_growth_before_maintenance_is_told_though_the_peak_came_during_it(world):
    world.change("mast", score=2.2)
    world.handle("acknowledge", "mast", "damage")
    world.change("mast", score=3.6, is_linked=False)
    world.maintain("mast", 30)
    world.change("mast", score=5.0)
    world.change("mast", score=0.5)
    world.change("mast", is_linked=True)
    assert statuses(world)["damage"] == "new"


def test_an_alarm_whose_start_is_learnt_late_grows_from_its_own_score(world):
    world.change("mast", score=8.0, delays=Kind.ALERTS)
    world.change("mast", score=0.5, loses=Kind.REPORTS)
    world.change("mast", score=2.2, loses=None)
    world.change("mast", delays=None)
    world.handle("acknowledge", "mast", "damage")
    world.change("mast", score=3.6)
    assert statuses(world) == {"damage": "new"}


@pytest.mark.parametrize("minutes, kind", [(19, "no_verdict"), (26, "unmeasured")])
def test_a_node_whose_reports_are_lost_has_an_alert_though_its_changes_of_state_arrive(
    world, minutes, kind
):
    for minute in range(1, 27):
        is_watching = minute <= minutes and minute % 2 == 0
        world.change("north", score=1.4 if is_watching else 0.5, loses=Kind.REPORTS)
    assert statuses(world) == {kind: "new"}
