"""The simulated three-span bridge that the demo and its history share."""

from spanwatch_host.simulation import Beam, Damage, Scene

BRIDGE = "SIM-0007"
"""Its id in the simulated inventory."""
NODES = {"span-1": 10.0, "span-2": 32.0, "span-3": 62.0}
"""Each node's position in metres. There is one on each span."""
DAMAGED_SPAN = 2
DAMAGE = 0.3
"""The share of stiffness lost at mid-span."""
MILD_C = 15.0
"""The temperature at which the simulated deck has its nominal frequencies."""


def scene(loss: float) -> Scene:
    """Set up the sensors of all nodes, on a deck that has lost this share of its stiffness."""
    beam = Beam(damage=Damage(loss, DAMAGED_SPAN) if loss else None)
    return Scene(beam=beam, channel_count=3 * len(NODES), places_m=tuple(NODES.values()))


def columns(node: str) -> list[int]:
    """Give the channels of `scene` that one node reads."""
    first = 3 * list(NODES).index(node)
    return [first, first + 1, first + 2]
