"""A node's model, machine and error spectrum, made ready for its page."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanwatch_host.building.detects import statement
from spanwatch_host.building.summary import in_words
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.services.models import Figures
from spanwatch_shared.detector.reports import Report


@dataclass(frozen=True)
class Bands:
    time: float
    shares: list[tuple[float, float, int]]
    """Each band's ends in Hz, and its percentage of the error."""
    most: int
    largest: tuple[float, float]
    """The band that has the most."""


def bands(found: tuple[float, Report] | None) -> Bands | None:
    if (
        found is None
        or len(found[1].band_hz) != 2
        or not any(share > 0 for share in found[1].error_by_band[:64])
    ):
        return None
    time, report = found
    shares = [min(max(share, 0), 100) for share in report.error_by_band[:64]]
    edges = pairwise(np.linspace(report.band_hz[0], report.band_hz[1], len(shares) + 1).tolist())
    rows = [(low, high, share) for (low, high), share in zip(edges, shares, strict=True)]
    return Bands(time, rows, max(shares), rows[shares.index(max(shares))][:2])


@dataclass(frozen=True)
class Detection:
    headings: tuple[str, ...]
    rows: list[tuple[str, str, str]]
    improvements: str


def detection(model: Figures | None) -> Detection | None:
    """Give the table of what a model detects, if it was tested."""
    if not model or not model["detects"]:
        return None
    return Detection(
        statement.HEADINGS,
        statement.rows(model["detects"]),
        statement.improvements(model["detects"]),
    )


def of_model(model: Figures | None) -> list[tuple[str, str]]:
    """Nothing, for a bundle that does not say how it was built."""
    with suppress(KeyError):
        return in_words(model) if model else []
    return []


def facts(node: Node, model: Figures | None) -> list[tuple[str, str]]:
    status = node.status
    model_id = status.get("model_id", "")
    lines = of_model(model) or [
        ("Model", model_id or ("None yet." if status else "The node has not said."))
    ]
    if model and model["detects"]:
        in_table = dict(statement.in_words(model["detects"]))
        lines = [(name, text) for name, text in lines if name not in in_table]
    if status.get("version"):
        machine = [
            f"Spanwatch {status['version']}",
            status.get("engine"),
            f"clock {status.get('clock') or 'unknown'}",
        ]
        machine += [
            f"{status[name]:,.0f} {unit}"
            for name, unit in (
                ("memory_mb", "MB in use"),
                ("disk_free_mb", "MB of disk free"),
                ("backlog", "waiting"),
            )
            if status.get(name) is not None
        ]
        machine += [
            f"{count:,} dropped ({cause})" for cause, count in status.get("dropped", {}).items()
        ]
        lines = [*lines, ("Node", ", ".join(filter(None, machine)))]
    return lines
