"""A document as a PDF, set by Typst. It needs no browser, and no font of the machine's.

The template is fixed, and takes the document as data. So no user's text is read as markup, or can fetch anything.
"""

import json
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import matplotlib
import typst

from spanwatch_host.reporting.documents import PRINTABLE_WIDTH_PX, Document
from spanwatch_host.reporting.printed_figures import as_svg
from spanwatch_host.reporting.sections import Section

_FONT_PACKAGES = (
    "noto_cjk_sans_jp_regular",
    "fontpkg_noto_sans_devanagari",
    "fontpkg_noto_sans_thai",
)
"""For the scripts that Matplotlib's DejaVu Sans lacks. The machine's own fonts serve for any others.

Only their font files are read. None of their code is run.
"""


def render_pdf(document: Document) -> bytes:
    """Set a document on A4, with the same sections as `render_document` gives it."""
    content = vars(document) | {"sections": [_section(each) for each in document.sections]}
    template = files(__package__) / "templates" / "document.typ"
    return typst.compile(
        template.read_bytes(),
        font_paths=_fonts(),
        sys_inputs={"document": json.dumps(content)},
    )


@cache
def _fonts() -> typst.Fonts:
    folders = [str(distribution(package).locate_file(package)) for package in _FONT_PACKAGES]
    folders.append(str(Path(matplotlib.get_data_path(), "fonts", "ttf")))
    return typst.Fonts(font_paths=list(folders))


def _section(section: Section) -> dict[str, object]:
    table = section.table
    figure = section.figure
    if figure is not None and not isinstance(figure, dict):
        figure = figure.to_plotly_json()
    return {
        "title": section.title,
        "text": section.text,
        "header": table.header if table else [],
        "rows": [list(map(str, row)) for row in table.rows] if table else [],
        "figure": None if figure is None else as_svg(figure, PRINTABLE_WIDTH_PX),
    }
