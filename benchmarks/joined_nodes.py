"""Nodes of one structure, each with its own model, clock and start, as the reports that they would send."""

from dataclasses import replace

import numpy as np

from benchmarks import z24
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.recordings import from_array
from spanwatch_host.simulation import Beam, Damage, Scene, simulate
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from tests.models import QUICK

JUNE, DAY_S, RATE_HZ = 1_780_272_000, 86400, 100.0
Z24_NODES = {"R1": ("R1V",), "R2": ("R2L", "R2T", "R2V"), "R3": ("R3V",)}


def model_of(signals):
    """`signals` has a signal for each day, by the day's number."""
    recordings = [
        from_array(x, rate_hz=RATE_HZ, unit="m/s2", start=JUNE + day * DAY_S)
        for day, x in signals.items()
    ]
    return build(recordings, Plan(training=QUICK, pruning=None), np.random.default_rng(0))


def heard(bundles, signals, day, rng, *, apart_s=60):
    """Each node's reports. Its minutes begin up to `apart_s` after the others', and its clock is up to 5 s off."""
    reports = []
    for bundle, samples in zip(bundles, signals, strict=True):
        skipped = rng.integers(round(apart_s * RATE_HZ) + 1)
        start = JUNE + day * DAY_S + skipped / RATE_HZ + rng.uniform(-5, 5)
        reports.append(Detector(bundle).feed(Block(samples[skipped:], RATE_HZ, start)))
    return reports


class NineNodes:
    """Three triaxial sensors on each span of a random three-span beam."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        beam = Beam(spans_m=tuple(rng.uniform(18, 34, 3).round(1).tolist())).tuned_to(
            rng.uniform(3, 5)
        )
        starts = np.cumsum([0, *beam.spans_m[:2]])
        places = starts[:, None] + np.outer(beam.spans_m, [0.25, 0.5, 0.75])
        self.scene = Scene(beam=beam, channel_count=27, places_m=tuple(places.ravel().tolist()))
        self.spans = [str(1 + sensor // 3) for sensor in range(9)]
        self.bundles = [model_of({0: samples}) for samples in self.signals(90)]

    def signals(self, minutes, damage=None, stretch=1.0):
        scene = replace(self.scene, beam=replace(self.scene.beam, damage=damage), stretch=stretch)
        blocks = simulate(scene, minutes, int(self.rng.integers(2**31))).blocks()
        return np.split(np.concatenate([block.samples for block in blocks]), 9, axis=1)

    def day(self, day, span=None, **options):
        """An hour after warming up, with a common shift of up to 2%, and 15% of stiffness lost over 3 m of `span`."""
        damage = None
        if span:
            middle, half = self.rng.uniform(0.25, 0.75), 1.5 / self.scene.beam.spans_m[span - 1]
            damage = Damage(0.15, span, (middle - half, middle + half))
        signals = self.signals(66, damage, 1 + self.rng.uniform(-0.02, 0.02))
        return heard(self.bundles, signals, day, self.rng, **options)


def z24_evenings(folder):
    """For each state, each node's signal: the evening's recordings, end to end."""
    signals = z24.load(folder, [channel for channels in Z24_NODES.values() for channel in channels])
    evenings = {
        state: [each for (its, _), each in signals.items() if its == state] for state, _ in signals
    }
    return {
        state: np.split(np.concatenate(parts), [1, 4], axis=1) for state, parts in evenings.items()
    }
