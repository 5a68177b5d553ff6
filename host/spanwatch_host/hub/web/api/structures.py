"""The HTTP API for structures' verdicts, and for an owner's limits at a node."""

import time
from dataclasses import dataclass, fields
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import FailFast, StrictBool, StrictFloat

from spanwatch_host.hub.domain.limits import TILT, VELOCITY, OwnLimit, series_name
from spanwatch_host.hub.domain.nodes import Node, by_name
from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.domain.structures.ratios import DAY_S
from spanwatch_host.hub.domain.structures.records import Structure
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.details import Details, details
from spanwatch_host.hub.services.structures.overview import NodeReading, Overview, overview
from spanwatch_host.hub.store import history, hours, limits, nodes, reports, structures
from spanwatch_host.hub.store.history import HistoryEntry
from spanwatch_host.hub.web.api.access import Who
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import Listing, as_json
from spanwatch_host.hub.web.api.nodes import NodeId
from spanwatch_host.reporting.local_time import day_of, read_moment, start_of
from spanwatch_shared.errors import InputError

USUAL_DAYS = 30
Since = Annotated[
    str, Query(description="ISO 8601, in the site's time unless it says. By default, 30 days ago.")
]

router = APIRouter(prefix="/api", tags=["structures"], route_class=JsonRoute)


@dataclass(frozen=True)
class LimitOrder(OwnLimit):
    above: Annotated[tuple[StrictFloat, ...], FailFast()] = ()
    at_hz: Annotated[tuple[StrictFloat, ...], FailFast()] = ()
    below: StrictFloat | None = None
    alarm: StrictBool = False
    person: str = ""
    reason: str = ""


@dataclass(frozen=True)
class StructureRow:
    """A structure as the API lists it. `node`, `span` and `position_m` are the likely place of a change."""

    id: str
    state: str
    why: str
    nodes: int
    nodes_in_alarm: list[str]
    node: str | None
    span: str | None
    position_m: float | None
    ratio_score: float | None
    ratio_time: float | None

    @classmethod
    def of(cls, structure: Structure, now: float) -> "StructureRow":
        place = structure.place
        return cls(
            id=structure.id,
            state=structure.state,
            why=sentences.why(structure, now),
            nodes=len(structure.serving),
            nodes_in_alarm=structure.nodes_in_alarm,
            node=place.id if place else None,
            span=place.span if place and place.span else None,
            position_m=place.position_m if place else None,
            ratio_score=structure.finding.score,
            ratio_time=structure.finding.time or None,
        )


@router.get("/structures")
def list_structures(hub: Hub, listing: Listing) -> Response:
    """Each structure's verdict, worst first."""
    now = time.time()
    with hub.database.reading() as connection:
        found = verdict.of_fleet(nodes.list_nodes(connection, now), structures.findings(connection))
    rows = [StructureRow.of(structure, now) for structure in found]
    return listing.of(rows, "structures", [column.name for column in fields(StructureRow)])


@router.get("/structure")
def show_structure(hub: Hub, id: str, since: Since = "", worst: bool = False) -> Response:
    """Its verdict, its sensors, its modes, and what has changed `since` a date. `worst` adds each mode's worst."""
    with hub.database.reading() as connection:
        fleet = sorted(nodes.list_nodes(connection, now := time.time(), structure=id), key=by_name)
        if not (id and fleet):
            raise HTTPException(404, f"No node is on a structure {id}.")
        finding = structures.finding(connection, id)
        found = overview(connection, id, fleet, start_of_period(fleet, since), now)
        in_detail = details(connection, found, now) if found and worst else None
    sensors = [
        {name: getattr(node, name) for name in ("id", "state", "span", "position_m")}
        | dict(zip(("rise", "rise_error"), finding.rises.get(node.id, (None, None)), strict=True))
        | {"suspected": sentences.odd_node(finding, node.id)}
        for node in fleet
    ]
    row = StructureRow.of(verdict.of_structure(id, fleet, finding), now)
    return as_json(vars(row) | {"sensors": sensors} | _of_period(found, in_detail))


@router.get("/nodes/{node}/limits")
def list_limits(node: NodeId, hub: Hub) -> Response:
    with hub.database.reading() as connection:
        return as_json(
            [
                vars(each) | {"words": str(each)}
                for each in limits.of_nodes(connection, [node]).get(node, ())
            ]
        )


@router.post("/nodes/{node}/limits")
def set_limit(node: NodeId, hub: Hub, who: Who, order: LimitOrder) -> Response:
    """Set the limit on `tilt`, `velocity` or another column. With neither `above` nor `below`, take it away."""
    with hub.database.reading() as connection:
        set_already = [each.measure for each in limits.of_nodes(connection, [node]).get(node, ())]
        measure = _measure_named(
            order.measure, [TILT, VELOCITY, *set_already, *hours.other_titles(connection, node)]
        )
        last = (reports.extent(connection, node) or (0, 0))[1]
        lately = hours.read(connection, node, last - 600, last + 1)
    limit = OwnLimit(measure, order.above, order.at_hz, order.below, order.alarm)
    entry = HistoryEntry("limit", who.name(order.person), f"{measure}: {limit}. {order.reason}")
    with hub.database.writing() as connection:
        history.add_to_history(connection, node, entry, time.time())
        handling.set_limit(connection, node, limit, time.time())
    is_blind = limit.is_set and not lately.count(series_name(measure)).any()
    blind = (
        f" But {node} is not reporting {measure}, so nothing can pass that limit yet."
        if is_blind
        else ""
    )
    return as_json({"message": f"The limit on {measure} at {node} is now: {limit}.{blind}"})


def start_of_period(fleet: list[Node], since: str) -> float:
    if since:
        return read_moment(since)
    newest = max((node.verdict_time or 0 for node in fleet), default=0)
    # The page shows a date, so its figures must be those that this date gives.
    return max(start_of(day_of(max(newest - USUAL_DAYS * DAY_S, 0))), 0)


def _measure_named(name: str, known: list[str]) -> str:
    """A column's title will do without its unit. A name that matches nothing would make a limit that never acts."""
    known = list(dict.fromkeys(known))
    alike = [
        each
        for each in known
        if name.casefold() in (each.casefold(), each.partition(" (")[0].casefold())
    ]
    if name not in known and len(alike) != 1:
        raise InputError(
            f"The node has reported no single measure {name!r}. Choose from: {', '.join(known)}."
        )
    return name if name in known else alike[0]


def _of_reading(found: NodeReading) -> dict[str, Any]:
    reading = found.reading
    return vars(reading) | {"node": found.node, "against_baseline": reading.against_baseline}


def _of_period(found: Overview | None, in_detail: Details | None) -> dict[str, Any]:
    if found is None:
        return {"start": None, "end": None, "modes": [], "measures": [], "ratios": ""}
    joined = [
        {
            "number": mode.number,
            "nodes": mode.nodes,
            "first_hz": mode.first_hz,
            "last_hz": mode.last_hz,
        }
        | _of_reading(mode.latest)
        for mode in found.modes
    ]
    if in_detail:
        for row, mode in zip(joined, in_detail.modes, strict=True):
            row["worst"] = _of_reading(mode.worst)
    measures = [
        {name: getattr(each, name) for name in ("node", "name", "first", "last")}
        for each in found.measures
    ]
    return {
        "start": float(found.start),
        "end": float(found.end),
        "modes": joined,
        "measures": measures,
        "ratios": sentences.ratios_over_period(found),
    }
