"""Reports of nodes along a beam, worked out from its modes, with no signal behind them."""

import numpy as np

from spanwatch_host.simulation.beam import Beam, Damage, find_modes
from spanwatch_shared.detector.reports import State
from tests.rig import a_report, an_entry

PLACES = {"a1": 7, "a2": 15, "b1": 31, "b2": 43, "c1": 60, "c2": 69}
SPANS = {name: str(1 + "abc".index(name[0])) for name in PLACES}
MODES = 4


def entries(
    start, minutes, *, span=None, loss=0.15, stretch=1.0, seed=0, state=State.HEALTHY, **fields
):
    """By node. Each node's minutes begin at another second, and its clock is seconds off."""
    rng = np.random.default_rng([seed, int(start)])
    modes = find_modes(Beam(damage=span and Damage(loss, span, (0.4, 0.55))))
    lorries = np.exp(
        rng.normal(0, 2, (60 * minutes + 60, 1)) + rng.normal(0, 0.5, (60 * minutes + 60, MODES))
    )
    energy = np.cumsum(lorries, axis=0)
    found = {}
    for number, (name, place) in enumerate(PLACES.items()):
        phase, clock_error = 11 * number, number - 3
        levels = (
            np.sqrt(np.diff(energy[phase::60], axis=0)) * np.abs(modes.shapes(place)[:MODES]) * 1e5
        )
        amplitudes = (levels * rng.normal(1, 0.005, levels.shape)).round(2).tolist()
        hertz = (
            (modes.frequencies_hz[:MODES] * stretch * rng.normal(1, 0.001, levels.shape))
            .round(3)
            .tolist()
        )
        found[name] = [
            an_entry(
                int(start // 60) + minute,
                a_report(
                    minute,
                    state,
                    frequencies_hz=hertz[minute],
                    amplitudes_um_s2=amplitudes[minute],
                    **fields,
                ),
                time=start + phase + clock_error + 60 * (minute + 1),
                model_id="ab",
            )
            for minute in range(minutes)
        ]
    return found
