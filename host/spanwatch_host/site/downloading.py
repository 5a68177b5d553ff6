"""A node's raw signal, from the hub into files."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spanwatch_host.reading.times import utc_seconds
from spanwatch_host.site.client import HubClient
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import check_name

FILE_SUFFIXES = (".csv", ".mseed")


def choose_captures(
    hub: HubClient,
    node: str,
    ids: Collection[int] = (),
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[dict[str, Any]]:
    """Those of `ids`, or else all, that have signal between the two times. Oldest first."""
    held = hub.get(f"/api/nodes/{check_name(node, 'node')}/captures")
    if missing := set(ids) - {each["id"] for each in held}:
        raise InputError(
            f"The hub has no capture {min(missing)} from {node}. Leave out `capture` and `out` for a list."
        )
    start = utc_seconds(since) if since else -math.inf
    end = utc_seconds(until) if until else math.inf
    chosen = [
        each
        for each in held
        if (not ids or each["id"] in ids) and each["end"] > start and each["time"] < end
    ]
    if not chosen:
        when = " in that range of dates" if held else ""
        raise InputError(
            f"The hub has no raw signal from {node}{when}. "
            f"To order some: spanwatch record --node {node} --site SITE"
        )
    return chosen


def save_captures(
    hub: HubClient, node: str, captures: Sequence[dict[str, Any]], out: Path, format: str = "csv"
) -> Iterator[Path]:
    """Yields each file once it is written. `out` is a folder or, for one capture, a file whose suffix is its format."""
    is_file = out.suffix.lower() in FILE_SUFFIXES
    if is_file and len(captures) > 1:
        raise InputError(
            f"That is {len(captures)} captures. Name a folder with `out`, or choose one with `capture`."
        )
    if not is_file and out.is_file():
        raise InputError(
            f"{out} is a file. Name a folder, or a file that ends in {' or '.join(FILE_SUFFIXES)}."
        )
    for capture in captures:
        name = f"{node}-{capture['cause']}{capture['id']}-{datetime.fromtimestamp(capture['time'], UTC):%Y-%m-%dT%H%M%S}"
        file = out if is_file else out / f"{name}.{format}"
        hub.save(
            f"/api/nodes/{node}/captures/{capture['id']}", file, format=file.suffix[1:].lower()
        )
        yield file
