"""The Z24 bridge's progressive damage tests (KU Leuven; Maeck and De Roeck, MSSP 17(1), 2003), and their protocols."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from spanwatch_host.recordings import ReadOptions, from_array, open_recordings

CHANNELS = ("R2L", "R2T", "R2V")
HEALTHY_STATES = (1, 2, 8)
SERIOUS_STATES = [str(state) for state in (5, 6, 7, *range(11, 18))]
RATE_HZ = 100.0


@dataclass(frozen=True)
class Trial:
    name: str
    training: list
    healthy: list
    damaged: list


def load(folder, channels=CHANNELS, noise_ug=0.0):
    """Samples in m/s² by (state, setup), with white sensor noise of this density added."""
    rng, signals = np.random.default_rng(0), {}
    for recording in open_recordings(
        Path(folder) / "*" / "avt" / "*.mat", ReadOptions(channels=channels)
    ):
        stem = Path(recording.name).stem
        samples = np.concatenate([block.samples for block in recording.blocks()])
        noise = rng.standard_normal(samples.shape) * noise_ug * 9.80665e-6 * np.sqrt(RATE_HZ / 2)
        signals[int(stem[:2]), int(stem[-2:])] = samples + noise
    return signals


def as_recording(samples, name, **more):
    return from_array(samples, rate_hz=RATE_HZ, unit="m/s2", name=str(name), **more)


def main_protocol(signals):
    """Three folds; fold k tests on setups k, k+3 and k+6, and trains on the healthy states' other six."""
    for fold in (1, 2, 3):

        def pick(healthy, tested, fold=fold):
            keys = [
                key
                for key in signals
                if (key[0] in HEALTHY_STATES, key[1] % 3 == fold % 3) == (healthy, tested)
            ]
            return [as_recording(signals[key], key) for key in keys]

        yield Trial(f"fold {fold}", pick(True, False), pick(True, True), pick(False, True))


def unseen_evening_protocol(signals, known=2):
    """Train on so many healthy evenings; test on the others and the damaged ones, each joined into one signal."""
    states = sorted({state for state, _ in signals})
    joined = {
        state: as_recording(
            np.concatenate([signals[key] for key in signals if key[0] == state]), state
        )
        for state in states
    }
    for seen in combinations(HEALTHY_STATES, known):
        training = [as_recording(signals[key], key) for key in signals if key[0] in seen]
        healthy = [joined[state] for state in HEALTHY_STATES if state not in seen]
        yield Trial(
            f"from {seen}",
            training,
            healthy,
            [joined[each] for each in states if each not in HEALTHY_STATES],
        )
