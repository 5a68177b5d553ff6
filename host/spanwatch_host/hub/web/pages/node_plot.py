"""The plot on a node's page, which the page asks for whenever its period changes."""

import time
from typing import Annotated

import msgspec
import numpy as np
from fastapi import APIRouter, Query, Response

from spanwatch_host.hub.services import timeline
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.web.api.nodes import Moment, NodeId
from spanwatch_host.hub.web.report import node_history
from spanwatch_host.reporting.figures import pack
from spanwatch_host.reporting.history import Axis, plot_history

router = APIRouter(include_in_schema=False)


@router.get("/api/nodes/{node}/plot")
def node_plot(
    node: NodeId,
    hub: Hub,
    start: Moment = None,
    end: Moment = None,
    days: Annotated[float, Query(ge=0, le=1e5)] = 7,
    points: Annotated[int, Query(ge=10, le=10_000)] = 1000,
    only: str | None = None,
) -> Response:
    """Draw a node's series. A small screen has room for the score and `only` one more panel."""
    with hub.database.reading() as connection:
        period = timeline.choose_period(connection, node, start, end, days, time.time())
        series = timeline.plotted(connection, node, *period, points)
    lines = series["lines"]
    panels = [
        *node_history.mode_panels(lines, series["titles"], series["levels"]),
        *node_history.other_panels(lines),
    ]
    titles = [panel.title for panel in panels]
    if only is not None:
        panels = [panels[titles.index(only)]] if only in titles else panels[:1]
    figure = plot_history(
        Axis(f"Time, {series['zone']}", np.array(series["time"]), series["offset_s"], period),
        [node_history.score_panel(lines), *panels],
        list(node_history.marks_by_kind(series["marks"])),
    )
    answer = {name: series[name] for name in ("start", "end", "period", "offset_s")}
    answer |= {"bins": len(series["time"]), "titles": titles, "figure": pack(figure)}
    return Response(msgspec.json.encode(answer), media_type="application/json")
