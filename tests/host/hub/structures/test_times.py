"""The times that a structure's page and report give."""

from spanwatch_host.hub.domain.limits import TILT
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.fleet_search import troubles_of
from spanwatch_host.hub.services.structures.details import details
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import nodes
from spanwatch_host.hub.web.pages.structure_page import monitoring
from spanwatch_host.hub.web.report import findings, story
from spanwatch_host.reporting.local_time import day_of, in_local, start_of
from spanwatch_host.site.folder import Member, Site
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import store, write
from tests.rig import a_report, a_run, an_entry

END = 1_700_000_000.0


def fleet_of(database, *names):
    write(database, nodes.store_members, {name: Member("B-12", "") for name in names})
    return write(database, nodes.list_nodes, END)


def tilting(database, times):
    entries = [
        an_entry(seq, a_report(seq, tilt_deg=seq / 10), time=when, uptime_s=when - times[0] + 60)
        for seq, when in enumerate(times, 1)
    ]
    store(database, a_run(), entries, now=END)
    return fleet_of(database, "pier")


def test_the_page_compares_by_default_from_the_start_of_the_day_that_it_shows(database):
    first = start_of(day_of(END - 30 * DAY_S)) + 600
    fleet = tilting(database, [first, END - 29 * DAY_S, END])
    usual = monitoring(database, "B-12", fleet, "")
    asked = monitoring(database, "B-12", fleet, str(usual["since"]))
    assert usual["changes"] == asked["changes"]
    assert in_local(first) in usual["changes"].text


def test_the_highest_is_dated_by_its_reports_and_not_by_the_plots_step(database):
    fleet = tilting(database, [END - 30 * DAY_S, END])
    found = write(database, details, write(database, overview, "B-12", fleet, 0, END + 1), END)
    [tilt] = [each for each in found.measures if each.measure.name == TILT]
    assert tilt.peak_time == END


def test_an_alarm_is_told_from_its_first_node_and_not_in_the_present(database, tmp_path):
    alarm = Alert("damage", Severity.ALARM, "The state is now alarm. It fell.", State.ALARM, 3.0)
    fleet_of(database, "late", "early")
    for node, when in (("late", END - 60), ("early", END - 120)):
        store(database, a_run(), [an_entry(1, alarm, time=when)], Kind.ALERTS, node, now=END)
        write(database, reconcile_due, END)
    period = findings.Period(day_of(END - DAY_S), day_of(END))
    found = write(database, findings.gather, Site(tmp_path), "B-12", period, END)
    troubles = write(database, troubles_of, fleet_of(database, "late", "early"))
    assert troubles.changes["B-12"].since == END - 120
    [told] = story.in_brief(found)
    assert told.startswith(f"{in_local(END - 120)}: damage alarm")
    assert "is now" not in told
    assert "It said at the time: “It fell." in told
