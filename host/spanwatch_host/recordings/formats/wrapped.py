"""One series written several numbers to a line, as in PEER's `.AT2` and the Californian `.V1` and `.V2` files."""

import re
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from spanwatch_host.reading.delimited_layout import decode
from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, NoAccelerationError
from spanwatch_host.recordings.formats.series import StoredSeries, in_memory, loaded_whole
from spanwatch_host.recordings.formats.titles import rate_in, start_in, unit_in
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

MAX_BYTES = 64 * 2**20
_HEADER_CHARACTERS = 3000
"""More numbers than this between two titles are samples, and no block of settings."""
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?")
_LINES_OF_NUMBERS = re.compile(r"(?:[-+\d.,Ee \t]*\n)*")
_LAST_TITLE = re.compile(r"^.*[A-DF-Za-df-z].*\n(?=[-+\d.,Ee \t\n]{80})", re.MULTILINE)
_PEER = re.compile(
    r"^(?:.{0,20}NPTS *= *(?P<count>\d+),? *DT *= *(?P<step>[\d.]+(?:E-\d+)?)"
    r"| *(?P<count2>\d+) +(?P<step2>[\d.]+) +NPTS, *DT).*\n",
    re.IGNORECASE | re.MULTILINE,
)
_CSMIP = re.compile(
    r"^ *(?P<count>\d+) (?:points of accel data equally spaced at +(?P<step>[\d.]+) sec(?:, in|\. +\(units:)"
    r"|accelerogram points at +(?P<rate>[\d.]+) pts/sec in units of) (?P<unit>[\w/]+)"
    r"(?:.*\(\d+f(?P<width>\d+)\.)?.*\n",
    re.IGNORECASE | re.MULTILINE,
)
_NO_ACCELERATION = re.compile(r"^ *(velocity|displacement) time", re.IGNORECASE | re.MULTILINE)
_COMPONENT = re.compile(r".*\n.*,.*, *(\w+).*\n")
_COUNT = re.compile(
    r"(?:npts|points|samples|values)\W{1,5}(\d+)|(\d+) (?:points|samples|values)", re.IGNORECASE
)


def read(path: Path, options: ReadOptions) -> Contents:
    return loaded_whole(str(path), partial(_load, path, options), options)


def declares_one_series(head: str) -> bool:
    """Whether a title gives a series' length and step as these formats do, above numbers that are no table."""
    if _CSMIP.search(head):
        return True
    title = _PEER.search(head)
    return bool(
        title
        and len(_NUMBER.findall(head[title.end() :].partition("\n")[0])) > 2
        and _has_no_times(head, title)
    )


def _has_no_times(head: str, title: re.Match[str]) -> bool:
    firsts = [
        float(found[0])
        for line in head[title.end() :].splitlines()[:20]
        if (found := _NUMBER.search(line))
    ]
    return not np.allclose(
        np.diff(firsts), float(title["step"] or title["step2"]), rtol=0.1, atol=0
    )


def looks_wrapped(values: Floats, titles: str, rows: float) -> bool:
    """Whether a title counts all the numbers as samples, or each line's last leads smoothly to the next one's first."""
    counts = (int(before or after) for before, after in _COUNT.findall(titles))
    if any(abs(count / (rows * values.shape[1]) - 1) < 0.2 for count in counts):
        return True
    steps = (np.diff(values, axis=1), values[1:, 0] - values[:-1, -1], np.diff(values, axis=0))
    along, over_the_end, down = (np.abs(each).mean() for each in steps)
    return len(values) >= 20 and bool(
        max(along, over_the_end) < 0.6 * down and over_the_end < 2 * along
    )


def _load(path: Path, options: ReadOptions) -> list[StoredSeries]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Save it with a line per sample."
        )
    text = re.sub(r"\r\n?", "\n", decode(path.read_bytes(), str(path))[0]).rstrip("\x1a") + "\n"
    marks = [*_CSMIP.finditer(text)] or [*_PEER.finditer(text)]
    if not marks:
        if not options.wrapped:
            raise InputError(
                f"{path} does not give its length and step as PEER's and California's files do. "
                "If it holds one series, give `wrapped=True`."
            )
        marks = [*_LAST_TITLE.finditer(text)]
        if sum(
            after.start() - before.end() > _HEADER_CHARACTERS for before, after in pairwise(marks)
        ):
            raise InputError(
                f"{path} holds several series, with text between them. Save each in a file of its own."
            )
        marks = marks[-1:]
    loaded = list[StoredSeries]()
    done = 0
    series_marks: list[re.Match[str] | None] = [*marks] or [None]
    for mark in series_marks:
        said, begin = (mark.groupdict(), mark.end()) if mark else ({}, 0)
        titles = text[done:begin]
        body = _LINES_OF_NUMBERS.match(text, begin)
        assert body is not None
        done = body.end()
        if quantity := _NO_ACCELERATION.search(titles):
            raise NoAccelerationError(f"{path} holds a {quantity[1].lower()}, not an acceleration.")
        # Numbers that fill their field have no blank between them.
        cells = (
            re.findall(f".{{{said['width']}}}", body[0])
            if said.get("width")
            else _NUMBER.findall(body[0])
        )
        values = np.array([cell for cell in cells if cell.strip()], dtype=np.float64)
        count = int(said.get("count") or said.get("count2") or len(values))
        if not 0 <= len(values) - count < 10:  # Zeros may fill the last line.
            raise InputError(f"{path} says that it has {count:,} samples, but has {len(values):,}.")
        step = float(said.get("step") or said.get("step2") or 0)
        step = 1 / float(said["rate"]) if said.get("rate") else step
        # A Californian recorder numbers its own channels from 1, so the file's name or their order tells them apart.
        channel = (f"chan{len(loaded) + 1}" if marks[1:] else path.stem) if "unit" in said else None
        if "count2" in said and (component := _COMPONENT.match(titles)):
            channel = component[1]
        unit = said.get("unit") or unit_in(titles)
        series = StoredSeries(
            columns=[Column(channel, unit)],
            length=count,
            runs=in_memory([(0, values[:count])]),
            rate_hz=float(f"{1 / step:.7g}") if step else rate_in(titles, "."),
            start=start_in(
                titles, replace(options, day_first=False) if "unit" in said else options, str(path)
            ),
        )
        loaded.append(series)
    return loaded
