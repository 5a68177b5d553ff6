"""Self-contained HTML files, which load nothing from outside: a page to read, and a document to sign."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from spanwatch_host.reporting.csv_files import rows_csv
from spanwatch_host.reporting.figures import COLOURS, PlainFigure
from spanwatch_host.reporting.sections import Section

PRINTABLE_WIDTH_PX = 665
PRINTABLE_HEIGHT_PX = 880
"""The tallest figure that fits on a sheet of A4, under its heading."""

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


@dataclass(frozen=True, kw_only=True)
class Document:
    """A report laid out for A4, whose first sheet has the verdict and room for an engineer to sign."""

    kind: str
    """Stands above the title, such as "Monitoring report, 2026-01-01 to 2026-01-31"."""
    title: str
    footer: str
    facts: Sequence[tuple[str, str]]
    """Names and values. One with no value is left out."""
    verdict: str
    is_alarm: bool = False
    summary: Sequence[str] = ()
    scales: Sequence[str] = ()
    """Paragraphs that say how to read the figures."""
    engineer: str = ""
    comments: str = ""
    sections: Sequence[Section] = ()


def render_page(title: str, sections: Sequence[Section]) -> str:
    """Render sections as a page for a screen."""
    return _templates.get_template("page.html").render(
        title=title, sections=sections, draw=_for_screen, plotly=Markup(get_plotlyjs())
    )


def render_document(document: Document) -> str:
    """Render a document, which a browser prints on A4."""
    has_figures = any(section.figure is not None for section in document.sections)
    return _templates.get_template("document.html").render(
        vars(document),
        footer=_as_css_string(document.footer),
        draw=_for_print,
        csv_link=_csv_link,
        plotly=Markup(get_plotlyjs()) if has_figures else "",
    )


def _csv_link(section: Section) -> Markup:
    if section.table is None or not section.has_csv:
        return Markup()
    text = rows_csv([section.table.header, *section.table.rows])
    content = base64.b64encode(text.encode("utf-8-sig")).decode()
    name = section.title.lower().replace(" ", "-")
    return Markup(' <a download="{}.csv" href="data:text/csv;base64,{}">CSV</a>').format(
        name, content
    )


def _for_screen(figure: Figure | PlainFigure) -> Markup:
    margin = {"l": 60, "r": 20, "t": 40, "b": 50}
    return _embed(figure, {"margin": margin}, {"displaylogo": False})


def _for_print(figure: Figure | PlainFigure) -> Markup:
    margin = {"l": 60, "r": 10, "t": 25, "b": 40}
    layout = {"margin": margin, "width": PRINTABLE_WIDTH_PX, "font_size": 11}
    return _embed(figure, layout, {"displayModeBar": False})


def _embed(
    figure: Figure | PlainFigure, layout: dict[str, object], config: dict[str, bool]
) -> Markup:
    drawn = Figure(figure) if isinstance(figure, dict) else figure
    drawn.update_layout(template="simple_white", colorway=COLOURS, **layout)
    return Markup(drawn.to_html(full_html=False, include_plotlyjs=False, config=config))


def _as_css_string(text: str) -> Markup:
    return Markup("".join(f"\\{ord(letter):06x}" for letter in text))
