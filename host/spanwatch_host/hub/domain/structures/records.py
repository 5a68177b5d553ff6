"""A structure's verdict, and what its nodes say together."""

from dataclasses import dataclass, field
from enum import Enum

from spanwatch_host.hub.domain.loggers import LONGEST_DELAY_S, Logger
from spanwatch_host.hub.domain.nodes import Node


class Obstacle(Enum):
    """Why the amplitude ratios could not be compared."""

    LEARNING = "learning"
    NO_AMPLITUDES = "no_amplitudes"


@dataclass(frozen=True)
class OddFrequency:
    """A mode that one node alone measures elsewhere: a fault in its sensor or its clock."""

    frequency_hz: float
    difference: float
    """From the other nodes, as a share."""


@dataclass(frozen=True)
class Finding:
    """What a structure's nodes say together."""

    time: float = 0.0
    """The end of the signal that it stands on."""
    state: str | None = None
    """Of the amplitude ratios: `healthy`, `watch` or `alarm`. None, as is `score`, if they could not be compared."""
    score: float | None = None
    changed: bool = False
    """Whether they are past their scatter."""
    nearest: str | None = None
    """The node nearest the likely place."""
    rises: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By node: the rise in flexibility, as a share, and its standard error."""
    hours: int = 0
    days: int = 0
    """Of the baseline."""
    odd_frequencies: dict[str, OddFrequency] = field(default_factory=dict)
    odd_gains: dict[str, float] = field(default_factory=dict)
    """By node: the factor by which all its amplitudes, and no other node's, have changed."""
    obstacle: Obstacle | None = None

    @property
    def odd_nodes(self) -> list[str]:
        """List the nodes whose sensor or clock seems to be at fault."""
        return list(self.odd_frequencies | self.odd_gains)

    @property
    def is_past_limit(self) -> bool:
        return self.state in ("watch", "alarm")


@dataclass(frozen=True)
class Member:
    """What judging a structure needs to know of one of its nodes."""

    id: str
    structure: str
    span: str
    position_m: float | None
    enrolled: float
    verdict_time: float
    """0 if it has given no verdict."""
    in_alarm: bool
    relearnt: float
    """The time from which its amplitudes are to be learnt afresh, or 0."""
    logger: Logger | None = None

    @property
    def lag_s(self) -> float:
        """Give the most by which its reports are behind a live sensor's, while its files come as usual."""
        return self.logger.wait_s + LONGEST_DELAY_S if self.logger else 0.0


@dataclass(frozen=True)
class Structure:
    id: str
    state: str
    """One of a node's states."""
    nodes: tuple[Node, ...]
    """Revoked ones too."""
    finding: Finding

    @property
    def serving(self) -> list[Node]:
        return [node for node in self.nodes if node.state != "revoked"]

    @property
    def nodes_in_alarm(self) -> list[str]:
        return [node.id for node in self.nodes if node.in_alarm]

    @property
    def place(self) -> Node | None:
        """Find the node nearest the likely place of a change."""
        return next((node for node in self.nodes if node.id == self.finding.nearest), None)
