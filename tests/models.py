"""Simulated signals, and a small model of that simulated bridge."""

from functools import cache

import numpy as np

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.training.fit import Training
from spanwatch_host.simulation import Beam, Damage, Scene, simulate
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from tests.once import once_a_run

RATE_HZ = 100.0
CHANNELS = Scene().channels
QUICK = Training(hidden=(24, 16, 24), epochs=25, learning_rate=3e-3)


@cache
def signal(minutes, *, seed=1, damage=0.0, **scene):
    """Shape (samples, channels), in m/s². A damage of 0.3 raises an alarm in the ninth minute."""
    beam = Beam(damage=Damage(damage) if damage else None)
    samples = np.concatenate(
        [block.samples for block in simulate(Scene(beam=beam, **scene), minutes, seed).blocks()]
    )
    samples.flags.writeable = False
    return samples


@once_a_run
def small_bundle(seed=0):
    """Another seed gives another model of the same bridge. `.encoded` is its file."""
    return build(
        [simulate(Scene(), 90, seed=100)],
        Plan(training=QUICK, pruning=None),
        np.random.default_rng(seed),
    )


@once_a_run
def waveform_bundle(network):
    """A small pruned `conv` or `lstm` model of the same bridge."""
    training = Training(network=network, hidden=(12, 4, 12), epochs=3, learning_rate=5e-3)
    pruning = Pruning(
        size=0.5, evolution=Evolution(generations=2, population=4), fine_tuning=Training(epochs=1)
    )
    plan = Plan(
        features=FeatureChoice(kind="waveform", window=250), training=training, pruning=pruning
    )
    return build([simulate(Scene(), 60, seed=100)], plan, np.random.default_rng(0))


def reports_of(bundle, samples, rate_hz=RATE_HZ, engine=None):
    return Detector(bundle, engine).feed(Block(samples, rate_hz))
