"""What a format's reader finds in a file, before the user's options are applied."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.recordings.columns import Column
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

log = logging.getLogger(__name__)

MAX_COLUMNS = 1024
MAX_LOADED_BYTES = 2 * 2**30
"""Of what a format's library can only unpack whole."""


@dataclass(frozen=True, kw_only=True)
class Contents:
    columns: Sequence[Column]
    chunks: Callable[[], Iterator[Floats]]
    """Float64 values of shape (rows, columns), from the start. Dates are Unix time, in a column whose unit is `s`."""
    rate_hz: float | None = None
    start: float | None = None
    unit: str | None = None
    """Of the columns that give none."""
    usual_rate_hz: float | None = None
    usual_unit: str | None = None
    """What files of this layout have by convention, though they do not say; options override these."""
    rows: float = 0
    """About how many there are, which tells whether two files overlap in time."""
    sensor: str | None = None
    """Its name, where the format has one."""
    headings: Sequence[str] = ()
    """Of all a table's columns, those of text included."""
    left_out: Sequence[str] = ()
    """The names of the file's columns or series that are not among `columns`."""


class NoAccelerationError(InputError):
    """The file is sound, but holds something else. The search of a folder passes over it."""


class InspectionTableError(NoAccelerationError):
    """The file is a table of bridges and their ratings."""


def read_at_least(rows: int, head: Floats, later_chunks: Iterator[Floats]) -> Floats:
    """Add chunks to `head` until it has that many rows, or there are no more."""
    parts = [head]
    count = len(head)
    while count < rows and (values := next(later_chunks, None)) is not None:
        parts.append(values)
        count += len(values)
    return np.concatenate(parts)


def check_length(place: str, stated: int, found: int, what: str = "samples") -> None:
    """Refuse a file that holds less than its header states."""
    if found < stated:
        raise InputError(
            f"{place} is cut short: it says that it has {stated:,} {what}, but has {found:,}. "
            "Copy or export it again."
        )


def warn_of_unfinished_end(place: str) -> None:
    """Say that a file which grows piece by piece stops within a piece, as one still being written does."""
    log.warning(
        "%s is cut short, or is still being written. Samples or whole channels may be missing at its end.",
        place,
    )


def check_width(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{place} has {count:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Save it with a row per sample, and only the channels that you need."
        )
