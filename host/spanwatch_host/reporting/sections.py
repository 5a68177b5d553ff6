"""What a page or a report is made of: sections, each with text, a table and a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanwatch_host.reporting.figures import PlainFigure

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    figure: "Figure | PlainFigure | None" = None
    has_csv: bool = False
    """Whether a document on a screen offers the table as a CSV file."""
