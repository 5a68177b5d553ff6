"""Self-contained HTML reports: text, tables and Plotly figures in one file that loads nothing from outside."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#555555")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    figure: Figure | None = None


def render_page(title: str, sections: Sequence[Section]) -> str:
    environment = Environment(loader=PackageLoader(__name__), autoescape=True)
    environment.filters["plot"] = _plot
    return environment.get_template("page.html").render(
        title=title, sections=sections, plotly=Markup(get_plotlyjs())
    )


def _plot(figure: Figure) -> Markup:
    figure.update_layout(
        template="simple_white", colorway=COLOURS, margin={"l": 60, "r": 20, "t": 40, "b": 50}
    )
    return Markup(
        figure.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False})
    )
