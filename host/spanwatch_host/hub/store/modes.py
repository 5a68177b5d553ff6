"""The modes of each model that a node has run, with their baselines and limits, and their numbers on the structure."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, Connection, select, update

from spanwatch_host.hub.domain.mode_numbers import (
    Limits,
    ModelMode,
    NodeModel,
    Numbering,
    number_modes,
)
from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.schema import models, nodes
from spanwatch_shared.bundle import MAX_MODES, Bundle, load_bundle
from spanwatch_shared.detector.indicators.common_drop import common_drop_limits
from spanwatch_shared.detector.indicators.frequencies import compare
from spanwatch_shared.detector.indicators.pattern import pattern
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError

MOST_MODELS = 1000
"""Of one node. The modes of any further one get no number."""
_WITH_STRUCTURES = (
    select(models, nodes.c.structure).join(nodes).order_by(nodes.c.structure, *models.primary_key)
)
_SMALL_DROP = 1e-3
_LARGE_DROP = 1.0
"""A reading states its limit for `watch` under the first, and for `alarm` past the second."""


class ModeWriter:
    """Notes each model at its first report. It must be replaced if a transaction fails."""

    def __init__(self) -> None:
        self._noted: dict[tuple[str, str], tuple[float, frozenset[int]]] = {}
        """The time of the earliest report, and the places of the modes that are yet to be found."""

    def note(
        self,
        connection: Connection,
        node: str,
        model_id: str,
        report: Report,
        time: float,
        now: float,
    ) -> None:
        if noted := self._noted.get((node, model_id)):
            first_time, missing = noted
            if time >= first_time and not (missing and missing & _baselines(report).keys()):
                return
        known = {
            row.model_id: row
            for row in connection.execute(select(models).where(models.c.node == node))
        }
        row = known.get(model_id)
        heard = _baselines(report)
        if row is None and len(known) >= MOST_MODELS:
            return
        stored = _decoded(row).modes if row else ()
        count = max(len(stored), min(len(report.frequencies_hz), MAX_MODES))
        modes = [mode or heard.get(place) for place, mode in zip_longest(range(count), stored)]
        first_time = min(time, row.first_time) if row else time
        news = {"first_time": first_time, "modes": _json(modes)}
        adding = upsert(connection, models).values(
            node=node, model_id=model_id, first_seen=now, **news
        )
        connection.execute(
            adding.on_conflict_do_update(index_elements=["node", "model_id"], set_=news)
        )
        self._noted[node, model_id] = (
            first_time,
            frozenset(at for at, mode in enumerate(modes) if not mode),
        )


def of_node(connection: Connection, node: str) -> Numbering:
    """Of the structure that `node` is on."""
    structure = connection.scalar(select(nodes.c.structure).where(nodes.c.id == node))
    return (
        of_structure(connection, structure)
        if structure
        else _numbering(connection, models.c.node == node)
    )


def of_structure(connection: Connection, structure: str) -> Numbering:
    return _numbering(connection, nodes.c.structure == structure)


def of_fleet(connection: Connection) -> dict[tuple[str, str], tuple[int | None, ...]]:
    """The numbers of each model's modes, by node and model id."""
    groups = groupby(
        connection.execute(_WITH_STRUCTURES), lambda row: (row.structure, row.structure or row.node)
    )
    return {
        key: numbers
        for _, rows in groups
        for key, numbers in _numbered(tuple(rows)).numbers.items()
    }


def read_bundles(database: Database, folder: Path) -> None:
    """Give each model whose file the hub holds its exact baseline, its shapes and its limits."""
    with database.reading() as connection:
        unread = set(connection.scalars(select(models.c.model_id).where(~models.c.has_file)))
    for path in folder.glob("*.swm") if unread else ():
        if (model_id := path.name[:12]) in unread:
            try:
                described = _described(load_bundle(path))
            except InputError:
                described = {}
            with database.writing() as connection:
                connection.execute(
                    update(models).where(models.c.model_id == model_id),
                    described | {"has_file": True},
                )


def _baselines(report: Report) -> dict[int, ModelMode]:
    """By place: each mode that was found, as it would be without the common shift."""
    ratio = report.stretch if report.stretch and 0.1 < report.stretch < 10 else 1.0
    found = enumerate(report.frequencies_hz[:MAX_MODES])
    return {
        place: ModelMode(float(f"{hertz / ratio:.4g}"))
        for place, hertz in found
        if hertz and 1e-4 < hertz < 1e6
    }


def _described(bundle: Bundle) -> dict[str, Any]:
    """The limits are asked of the detector's own indicators, for a full window at each knot."""
    model = bundle.baseline.frequencies
    rule = bundle.rule
    knots_c = model.knots_c.astype(float)
    usual = model.centres.T.astype(float)
    common = np.array(common_drop_limits(compare(model, usual, knots_c, 1.0, rule), rule))
    modes = []
    for series, mode in enumerate(bundle.baseline.modes, 1):
        alone = common
        if len(bundle.baseline.modes) > 1:
            dropped = (
                usual - drop * (np.arange(usual.shape[1]) == series)
                for drop in (_SMALL_DROP, _LARGE_DROP)
            )
            readings = (
                pattern(compare(model, ratios, knots_c, 1.0, rule), rule) for ratios in dropped
            )
            alone = np.array([[reading.limit for reading in each if reading] for each in readings])
        lines = mode.frequency_hz * np.exp(
            usual[:, series] - np.array([0 * common[1], *alone, common[1]])
        )
        modes.append(
            ModelMode(mode.frequency_hz, mode.shape, Limits(*map(tuple, lines.round(5).tolist())))
        )
    return {
        "modes": _json(modes),
        "channels": _json(bundle.channels),
        "knots_c": _json(knots_c.round(2).tolist()),
    }


def _numbering(connection: Connection, which: ColumnElement[bool]) -> Numbering:
    return _numbered(tuple(connection.execute(_WITH_STRUCTURES.where(which))))


@lru_cache(maxsize=2048)
def _numbered(rows: Iterable[Any]) -> Numbering:
    return number_modes(list(map(_decoded, rows)))


def _decoded(row: Any) -> NodeModel:
    lists = {
        name: msgspec.json.decode(getattr(row, name)) for name in ("modes", "channels", "knots_c")
    }
    plain = {name: getattr(row, name) for name in ("node", "model_id", "first_seen", "first_time")}
    return msgspec.convert(plain | lists, NodeModel)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
