"""A simulated site with a past, for the demo, tests and benchmarks. No real structure is in it.

Each minute is one that the detector measured on a simulated deck, with the weather and traffic of its date. States come
from the detector's rule for frequencies, and alerts from the hub's own code. It lacks the nodes' sparse raw signal.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.demo.bridge import BRIDGE, DAMAGE, NODES
from spanwatch_host.demo.history.messages import Outbox
from spanwatch_host.demo.history.minutes import MINUTES, measure_bridge
from spanwatch_host.demo.history.people import plan_deeds
from spanwatch_host.demo.history.playing import Player, entry_at
from spanwatch_host.demo.history.reports import Flash, simulate_reports
from spanwatch_host.demo.history.story import Story, plan_story
from spanwatch_host.demo.history.weather import with_seasons
from spanwatch_host.hub.store import nodes
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site.enrolment import enroll
from spanwatch_host.site.folder import Site
from spanwatch_shared.arrays import Ints
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Entry, Run

_RUN_MINUTES = 15
"""So many consecutive minutes are drawn together, since the detector's windows overlap."""


@dataclass(frozen=True)
class NodeHistory:
    report_count: int
    models: tuple[Bundle, ...]
    """In the order in which it ran them."""
    last_run: Run
    last_report: Entry[object]


@dataclass(frozen=True)
class History:
    story: Story
    nodes: Mapping[str, NodeHistory]


def simulate_history(
    site: Site,
    models: Mapping[str, Bundle],
    *,
    seed: int,
    end: float,
    days: int,
    goes_live: bool = False,
) -> History:
    """Give a new site the `days` before the Unix time `end`, and say what happened when.

    `models` has a bundle for each of the bridge's `NODES`, built on its healthy signal. Each is given seasons.
    A site that `goes_live` has the bridge alone and ends healthy, so that real nodes can carry on at `MILD_C`.
    """
    rng = np.random.default_rng(seed)
    story = plan_story(round(end), days, rng, goes_live=goes_live)
    site.create()
    if site.settings().nodes:
        raise InputError(f"{site.folder} has nodes already. A simulated history takes a new site.")
    outboxes = _simulate_nodes(story, models, rng)
    _enrol(site, story)
    settings = site.settings()
    with closing(Database(database_url(settings.database, site.folder / "hub.db"))) as database:
        with database.writing() as connection:
            nodes.store_members(connection, settings.nodes)
        deeds = plan_deeds(site, story, [outbox.reports for outbox in outboxes])
        Player(site, database, outboxes).play(story, deeds)
    return History(story, {outbox.reports.node: _summary(outbox) for outbox in outboxes})


def _simulate_nodes(story: Story, models: Mapping[str, Bundle], rng: Generator) -> list[Outbox]:
    minutes = measure_bridge(models, DAMAGE, int(rng.integers(2**31)))
    draws = {
        structure: _draw(story, rng)
        for structure in dict.fromkeys(each.structure for each in story.placements)
    }
    outboxes = []
    for each in story.placements:
        times = [each.installed]
        if each.structure == story.repaired.structure:
            times.append(story.repaired.flashed)
        flashes = [
            Flash(time, with_seasons(models[each.like], each.node, minutes[each.like], time, rng))
            for time in times
        ]
        outboxes.append(
            Outbox(
                simulate_reports(story, each, flashes, minutes[each.like], draws[each.structure]),
                story,
            )
        )
    return outboxes


def _draw(story: Story, rng: Generator) -> Ints:
    count = round((story.period.end - story.period.start) / REPORT_S)
    firsts = rng.integers(MINUTES, size=count // _RUN_MINUTES + 1)
    return np.add.outer(firsts, np.arange(_RUN_MINUTES)).ravel()[:count] % MINUTES


def _enrol(site: Site, story: Story) -> None:
    for each in story.placements:
        span = str(1 + list(NODES).index(each.like)) if each.structure == BRIDGE else None
        enroll(site, each.node, each.structure, position_m=NODES[each.like], span=span)
        with site.editing() as settings:
            settings.nodes[each.node] = replace(settings.nodes[each.node], enrolled=each.installed)


def _summary(outbox: Outbox) -> NodeHistory:
    last = len(outbox.seqs) - 1
    return NodeHistory(
        report_count=len(outbox.seqs),
        models=tuple(flash.bundle for flash in outbox.reports.flashes),
        last_run=outbox.run_of(last),
        last_report=entry_at(outbox, last, int(outbox.seqs[last]), outbox.body(last)),
    )
