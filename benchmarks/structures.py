"""A structure's nodes together: the span that nine nodes name, Z24 as three nodes, and what judging costs the hub."""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.joined_nodes import Z24_NODES, NineNodes, heard, model_of, z24_evenings
from benchmarks.z24 import HEALTHY_STATES
from spanwatch_host.hub.domain.mode_numbers import ModelMode, NodeModel, number_modes
from spanwatch_host.hub.domain.structures import agreement, ratios
from spanwatch_host.hub.domain.structures.joining import STEP_S, Windows, by_the_minute, join, track
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import nodes
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site.folder import Member
from tests import deck
from tests.host.hub.storing import NOW, pack, store, write
from tests.rig import a_run

SERIOUS_STATES = (5, 6, 7, *range(11, 18))
SETTLEMENTS = (3, 4, 5, 6)


class Joiner:
    def __init__(self, bundles):
        modes = [
            tuple(ModelMode(mode.frequency_hz) for mode in bundle.baseline.modes)
            for bundle in bundles
        ]
        numbering = number_modes(
            [NodeModel(str(node), "", 0, 0, its) for node, its in enumerate(modes)]
        )
        self.numbers = [numbering.numbers[str(node), ""] for node in range(len(modes))]
        self.baselines_hz = np.full((len(numbering.frequencies_hz), len(modes)), np.nan)
        for node, (numbers, its) in enumerate(zip(self.numbers, modes, strict=True)):
            self.baselines_hz[np.array(numbers) - 1, node] = [mode.frequency_hz for mode in its]

    def tracks(self, day):
        return [
            track(
                [each.time for each in reports],
                reports,
                [numbers] * len(reports),
                len(self.baselines_hz),
            )
            for reports, numbers in zip(day, self.numbers, strict=True)
        ]

    def windows(self, day):
        return join(
            self.tracks(day), max(each[2].time for each in day), min(each[-1].time for each in day)
        )

    def strays(self, day):
        """At each ten minutes, whether a node is said to differ alone."""
        ends, tracks = [each.time for each in day[0][15:-1:10]], self.tracks(day)
        minutes = (by_the_minute(tracks, end, agreement.MINUTES)[1] for end in ends)
        return [bool(agreement.strays(each, self.baselines_hz)) for each in minutes]


def beams(seeds, days):
    """Each beam has one healthy hour as its baseline, then as many healthy days as damaged ones."""
    tally = Counter()
    for seed in seeds:
        beam = NineNodes(seed)
        joiner = Joiner(beam.bundles)
        baseline = ratios.learn(joiner.windows(beam.day(0)), np.inf)
        for day, span in enumerate([None] * days + [1 + number % 3 for number in range(days)], 1):
            change = ratios.compare(
                baseline, ratios.summarise(joiner.windows(beam.day(day, span))), beam.spans
            )
            named = change.nearest is not None and int(beam.spans[change.nearest])
            outcome = (
                "no place" if not named else "the right span" if named == span else "a wrong span"
            )
            tally["damaged" if span else "healthy", outcome] += 1
        print(f"  after beam {seed}: {dict(tally)}", flush=True)
    for (state, outcome), count in sorted(tally.items()):
        print(f"{state} days, {outcome}: {count} of {days * len(seeds)}")


def z24(folder):
    """Build on two healthy evenings. A state is caught if half of its scored minutes are in alarm."""
    evenings, rng = z24_evenings(folder), np.random.default_rng(0)
    for unseen in HEALTHY_STATES:
        seen = [state for state in HEALTHY_STATES if state != unseen]
        bundles = [
            model_of({state: evenings[state][node] for state in seen})
            for node in range(len(Z24_NODES))
        ]
        joiner = Joiner(bundles)
        days = {
            state: heard(bundles, signals, state + 30 * (state not in seen), rng)
            for state, signals in evenings.items()
        }
        baseline = ratios.learn(
            Windows.in_sequence([joiner.windows(days[state]) for state in seen]), np.inf
        )
        caught, by_r2, named = [], [], {}
        for state, day in days.items():
            windows, count = joiner.windows(day), min(map(len, day))
            hours = (
                ratios.summarise(windows[max(end - 5, 0) : end])
                for end in range(3, len(windows) + 1)
            )
            changes = [
                change for hour in hours if hour and (change := ratios.compare(baseline, hour))
            ]
            alarms = np.array(
                [[each.state == "alarm" for each in reports[4:count]] for reports in day]
            )
            places = Counter(
                list(Z24_NODES)[each.nearest] for each in changes if each.nearest is not None
            )
            named[state] = f"{dict(places) or 'no place'} in {len(changes)} judgements"
            caught += [state] if alarms.any(axis=0).mean() >= 0.5 else []
            by_r2 += [state] if alarms[1].mean() >= 0.5 else []
            if state == unseen:
                print(
                    f"Unseen evening {unseen}: {alarms.any(axis=0).sum()} of {count - 4} minutes in alarm; "
                    f"highest score of the ratios {max(each.score for each in changes):.2f}; {named[state]}"
                )
        strays = [each for day in days.values() for each in joiner.strays(day)]
        print(f"  serious states caught {sorted(set(caught) & set(SERIOUS_STATES))}")
        print(f"  by R2 alone           {sorted(set(by_r2) & set(SERIOUS_STATES))}")
        print(
            f"  a node is said to differ alone in {sum(strays)} of {len(strays)} judgements, over all states"
        )
        for state in sorted({*SETTLEMENTS, *SERIOUS_STATES}):
            print(f"  state {state:02}: {named[state]}", flush=True)


def load(structure_count):
    """Eight nodes with four modes on each structure, and reports packed as a running hub has them."""
    sources = [*deck.PLACES, "a1", "c1"]
    names = {
        f"{number}-{at}": source
        for number in range(structure_count)
        for at, source in enumerate(sources)
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(database_url("", Path(folder, "hub.db")))) as database,
    ):
        write(
            database,
            nodes.store_members,
            {name: Member(name.partition("-")[0], "") for name in names},
        )
        writer, judge, run, now = EntryWriter(), StructureJudge(database), a_run(), NOW

        def passes(minutes):
            nonlocal now
            made, now = deck.entries(now, minutes), now + 60 * minutes
            for name, source in names.items():
                store(database, run, made[source], node=name, writer=writer, now=now + 60)
            pack(database, now)

        def cost(job):
            started = time.process_time()
            return job(), time.process_time() - started

        passes(250)
        _, learning_s = cost(lambda: list(judge.judge_due(now)))
        passes(10)
        judged, judging_s = cost(lambda: list(judge.judge_due(now)))
        _, looking_s = cost(lambda: [list(judge.judge_due(now)) for _ in range(20)])
        assert len(judged) == structure_count
        share = judging_s / STEP_S + looking_s / 20 / 2
        print(
            f"{len(names)} nodes on {structure_count} structures: {share:.2%} of a core. "
            f"Judging all takes {judging_s:.2f} s each ten minutes, and finding none due {looking_s * 50:.1f} ms "
            f"each 2 s. With learning from three hours: {learning_s:.2f} s."
        )
        fleet = write(database, nodes.list_nodes, now, structure="0")
        print(
            f"One structure's tables and plots: {cost(lambda: write(database, overview, '0', fleet, 0, now))[1]:.3f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["beams", "z24", "load"])
    parser.add_argument("--z24", help="the folder that holds 01/avt to 17/avt")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(10, 15), help="a beam for each"
    )
    parser.add_argument(
        "--days", type=int, default=6, help="healthy days, and damaged ones, of each beam"
    )
    parser.add_argument("--structures", type=int, default=100)
    options = parser.parse_args()
    {
        "beams": lambda: beams(options.seeds, options.days),
        "z24": lambda: z24(options.z24),
        "load": lambda: load(options.structures),
    }[options.what]()


if __name__ == "__main__":
    main()
