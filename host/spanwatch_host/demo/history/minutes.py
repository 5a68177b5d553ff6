"""What the detector measures of the simulated bridge in half an hour. A history draws all its minutes from those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.demo.bridge import columns, scene
from spanwatch_host.running.threads import one_thread
from spanwatch_host.simulation import simulate
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.reports import Report

MINUTES = 30
_WARMING_MINUTES = 4


@dataclass(frozen=True)
class Minutes:
    """Fields of one node's reports, with a row for each minute and NaN for what was not measured."""

    frequencies_hz: Floats
    amplitudes_um_s2: Floats
    rms: Floats
    peak: Floats
    ppv_mm_s: Floats
    ppv_hz: Floats
    score: Floats

    @classmethod
    def of(cls, reports: list[Report]) -> "Minutes":
        return cls(
            *(
                np.array([getattr(each, name) for each in reports], float)
                for name in cls.__annotations__
            )
        )


@one_thread()
def measure_bridge(models: Mapping[str, Bundle], damage: float, seed: int) -> dict[str, Minutes]:
    """Give each node `MINUTES` of the healthy bridge, then as many with this `damage`. All hear the same traffic."""
    reports: dict[str, list[Report]] = {node: [] for node in models}
    for loss in (0.0, damage):
        blocks = list(simulate(scene(loss), _WARMING_MINUTES + MINUTES, seed).blocks())
        for node, bundle in models.items():
            detector = Detector(bundle)
            own = (replace(block, samples=block.samples[:, columns(node)]) for block in blocks)
            reports[node] += [report for block in own for report in detector.feed(block)][-MINUTES:]
    return {node: Minutes.of(found) for node, found in reports.items()}
