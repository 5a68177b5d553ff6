"""LabVIEW measurement files: delimited text in segments, each of which may have a header of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanwatch_host.reading.delimited import pieces_of_text
from spanwatch_host.reading.delimited_layout import read_head
from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents, warn_of_unfinished_end
from spanwatch_host.recordings.formats.stamps import unix_time
from spanwatch_host.recordings.formats.text_rows import Parser, RowFormat
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_HEADER = re.compile(
    r"^Channels[\t,].*\n(?:.*\n){0,64}?\*\*\*End_of_Header.*\n(?:X_Value.*\n)?", re.MULTILINE
)
_LONGEST_HEADER = 1 << 16


@dataclass(frozen=True)
class _Segment:
    fields: dict[str, list[str]]
    """Each line of the header by its first cell, which the list includes."""

    def first(self, key: str) -> str:
        return next(filter(None, self.fields.get(key, [])[1:]), "")

    def number(self, key: str) -> float:
        return float(self.first(key).replace(",", ".") or 0)

    @property
    def start(self) -> float:
        return unix_time(
            f"{self.first('Date').replace('/', '-')} {self.first('Time').replace(',', '.')}", None
        )


def has_headers(head: str) -> bool:
    """Whatever the file's name ends in."""
    return head.startswith("LabVIEW Measurement") and _HEADER.search(head) is not None


def read(path: Path, options: ReadOptions) -> Contents:
    head, encoding = read_head(path)
    head = re.sub(r"\r\n?", "\n", head)
    header = _HEADER.search(head)
    if not has_headers(head) or header is None:
        from spanwatch_host.recordings.formats import text

        # LabVIEW can leave the headers out, and what remains is a plain table.
        return text.read(path, options)
    separator = "," if re.search(r"^Separator.Comma", head, re.MULTILINE) else "\t"
    first = _segment(header[0], separator)
    headings = first.fields.get("X_Value", [])
    units = first.fields.get("Y_Unit_Label", [])
    places = [
        place for place, name in enumerate(headings) if name not in ("X_Value", "Comment", "")
    ]
    if not places or first.first("X_Dimension") not in ("Time", ""):
        raise InputError(f"{path} holds no signal over time.")
    steps = {cell for cell in first.fields.get("Delta_X", [])[1:] if cell}
    if len(steps) > 1:
        raise InputError(
            f"{path} has channels with different time steps ({', '.join(sorted(steps))}). Save them apart."
        )
    has_times = not re.search(r"^X_Columns.No", head, re.MULTILINE)
    step_s = first.number("Delta_X")
    form = RowFormat(
        name=str(path),
        separator=separator,
        decimal=","
        if re.search(r"^Decimal_Separator.,", head, re.MULTILINE) or "," in first.first("Time")
        else ".",
        width=len(headings),
        numbers=[0, *places] if has_times else places,
    )
    first_line = head.count("\n", 0, header.end()) + 1
    warned = False

    def chunks() -> Iterator[Floats]:
        nonlocal warned
        parser = Parser(form, first_line)
        segment = first
        done = 0
        for rows, next_header in _parts(path, encoding, first_line):
            values = parser.parse(rows) if rows else np.empty((0, 0))
            if len(values):
                # A segment's place in time is its X0 or, where that starts over, its own clock time.
                x0 = segment.number("X0")
                shift_s = (
                    np.nan_to_num(segment.start - first.start) if x0 == first.number("X0") else 0.0
                )
                times = (
                    values[:, 0] if has_times else x0 + step_s * np.arange(done, done + len(values))
                )
                yield np.array([times + shift_s, *values.T[int(has_times) :]]).T
                done += len(values)
            if next_header:
                parser.line += next_header.count("\n")
                segment = _segment(next_header, separator)
                done = 0
        stated = segment.first("Samples")
        if stated.isdecimal() and done < int(stated) and not warned:
            warn_of_unfinished_end(str(path))
            warned = True

    def column(place: int) -> Column:
        return parse_heading(headings[place], "".join(units[place : place + 1]))

    return Contents(
        columns=[Column("time", "s"), *map(column, places)],
        chunks=chunks,
        start=first.start if first.start > 0 else None,
        rows=head.count("\n") * path.stat().st_size / len(head),
    )


def _segment(header: str, separator: str) -> _Segment:
    lines = [[cell.strip() for cell in line.split(separator)] for line in header.splitlines()]
    return _Segment({cells[0]: cells for cells in lines})


def _parts(path: Path, encoding: str, first_line: int) -> Iterator[tuple[str, str]]:
    """Runs of rows, each with the header that follows it, if one does."""
    held = ""
    for piece in pieces_of_text(path, encoding, first_line):
        text = held + piece
        done = 0
        # The last header may be cut in two, so it waits for the next piece.
        cut = text.rfind("\nChannels", -_LONGEST_HEADER) + 1 or len(text)
        for header in _HEADER.finditer(text, 0, cut) if "Channels" in text else ():
            yield text[done : header.start()], header[0]
            done = header.end()
        yield text[done:cut], ""
        held = text[cut:]
    if header_left := _HEADER.match(held):
        yield "", header_left[0]
        yield held[header_left.end() :], ""
