"""A simulated bridge, for the demo and the tests."""

from spanwatch_host.simulation.beam import Beam, Damage
from spanwatch_host.simulation.vibration import Scene, simulate

__all__ = ["Beam", "Damage", "Scene", "simulate"]
