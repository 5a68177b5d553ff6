"""A structure's stored reports, as the arrays that are joined."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.mode_numbers import Numbering
from spanwatch_host.hub.domain.structures.joining import (
    STEP_S,
    ModalReport,
    Track,
    Windows,
    join,
    track,
)
from spanwatch_host.hub.domain.structures.ratios import DAY_S
from spanwatch_host.hub.store import reports
from spanwatch_host.hub.store.reports import StoredReport
from spanwatch_shared.detector.reports import REPORT_S


def modal_reports(
    connection: Connection, node: str, start: float, end: float
) -> list[StoredReport[ModalReport]]:
    """With the report on each side that overlaps the period."""
    return reports.between(connection, node, start - REPORT_S, end + REPORT_S, ModalReport)


def as_track(node: str, found: Sequence[StoredReport[ModalReport]], numbering: Numbering) -> Track:
    numbers = [numbering.numbers.get((node, each.model_id), ()) for each in found]
    return track(
        [each.time for each in found],
        [each.body for each in found],
        numbers,
        len(numbering.frequencies_hz),
    )


def windows(
    connection: Connection, names: Sequence[str], numbering: Numbering, start: float, end: float
) -> Windows:
    """A day is read at a time."""
    days = []
    for until in np.arange(end, start, -DAY_S)[::-1].tolist() or [end]:
        since = max(start, until - DAY_S - STEP_S)
        tracks = [
            as_track(node, modal_reports(connection, node, since, until), numbering)
            for node in names
        ]
        days.append(join(tracks, since, until))
    return Windows.in_sequence(days)
