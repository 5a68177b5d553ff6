"""A modal analysis as one HTML file to print and sign."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from spanwatch_host.modal import modal_figures, sentences
from spanwatch_host.modal.analysis import ModalAnalysis
from spanwatch_host.modal.cable import Tension
from spanwatch_host.modal.scatter import PARTS
from spanwatch_host.modal.sources import describe_sources, sources_section
from spanwatch_host.reporting.documents import Document, render_document
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.reporting.signing import Signing
from spanwatch_host.reporting.wording import counted

_BLANK = "\N{NO-BREAK SPACE}"
"""Leaves a line to fill in by hand."""
_IDENTIFICATION = (
    "Output-only modal analysis by covariance-driven stochastic subspace identification (SSI-COV), octave by octave, "
    "with no setting chosen by hand. Each minute is scaled to unit variance. A mode is a cluster of poles that is "
    "stable over the model orders, makes a peak in the spectrum, and does not behave like a machine or a walker. "
    f"Standard errors come from the jackknife, over {PARTS} parts of the signal. "
    "A mode that was not excited, or that has a node at every sensor, is not found."
)
_COMPARISON = (
    "Modes are matched with the healthy ones by frequency and shape. The change that all frequencies share, as from "
    "temperature, is taken out. The likely place is the sensor where modal flexibility has risen most. "
    "A change is not proof of damage."
)
_TENSION = (
    "The modes are numbered and fitted as those of a taut cable with bending stiffness, with an allowance for sag in "
    "the odd modes. The tension is the mean along the cable. If the ends are unknown, it is midway between that of "
    "pinned and of clamped ends, and its standard error covers both. Length and mass are taken as given: 1% more "
    "length is 2% more tension, and 1% more mass is 1%. Dampers and cross-ties are not modelled."
)


def render_modes(analysis: ModalAnalysis, signing: Signing) -> str:
    """Render the report, whose first sheet has the findings and a place to sign."""
    compared = analysis.comparison
    title = signing.name or "Unnamed structure"
    kind = "Modal report, against the healthy structure" if compared else "Modal report"
    issued = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    verdict, summary = _findings(analysis)
    document = Document(
        kind=kind,
        title=title,
        footer=f"{title[:70]}, modal report of {issued}",
        facts=[
            ("Recordings", describe_sources(analysis.sources)),
            ("Healthy", describe_sources(analysis.healthy_sources) if compared else ""),
            ("Channels", ", ".join(analysis.channels)),
            ("Method", f"SSI-COV, by Spanwatch {version('spanwatch')}"),
            ("Issued by", signing.issuer or _BLANK),
            ("Issued", issued),
        ],
        verdict=verdict,
        is_alarm=bool(compared and compared.changed),
        summary=summary,
        engineer=signing.engineer,
        comments=signing.comments,
        sections=[*_results(analysis), *_evidence(analysis), *_basis(analysis)],
    )
    return render_document(document)


def _findings(analysis: ModalAnalysis) -> tuple[str, list[str]]:
    """Split the findings into what the reader asked for, and the rest."""
    names = sentences.mode_names(analysis)
    found = f"{counted(len(names), 'mode')} found, " + (
        f"from {names[0]} to {names[-1]}." if len(names) > 1 else f"at {names[0]}."
    )
    asked: list[str] = []
    rest = []
    for name, text in sentences.findings(analysis):
        if name == "Changed":
            asked.insert(0, f"Have the modes changed? {text}")
        elif name == "Tension":
            asked.append(f"{name}: {text.removesuffix('.')}.")
        elif name not in ("Signal", "Healthy signal"):
            rest.append(f"{name}: {text.removesuffix('.')}.")
    return (" ".join(asked), [found, *rest]) if asked else (found, rest)


def _results(analysis: ModalAnalysis) -> list[Section]:
    table = Table(*sentences.mode_table(analysis))
    sections = [Section("Modes", "What follows ± is a standard error.", table)]
    compared = analysis.comparison
    if compared and np.isfinite(compared.location.rises).any():
        text = "Flexibility rises most near a loss of stiffness. Bars reach two standard errors."
        figure = modal_figures.draw_rises(analysis, compared)
        sections.append(Section("Where it changed", text, figure=figure))
    if analysis.tension and isinstance(analysis.tension.present, Tension):
        text = "A string's modes would lie level. Bending stiffness lifts the higher ones, and sag the first."
        figure = modal_figures.draw_series(analysis.tension.present)
        sections.append(Section("The cable's series", text, figure=figure))
    return sections


def _evidence(analysis: ModalAnalysis) -> list[Section]:
    sections = [
        Section(
            "Spectra",
            "Every minute counts alike, however loud. Dotted lines are modes.",
            figure=modal_figures.draw_spectra(analysis),
        ),
        Section(
            "Stabilisation diagram",
            "The poles of models of rising order, octave by octave. A mode stays in place from order to order.",
            figure=modal_figures.draw_stabilisation(analysis.present),
        ),
    ]
    if len(analysis.channels) == 1:
        return sections
    first, *more = modal_figures.draw_shapes(analysis)
    scale = "The largest value of each is 1. Bars reach two standard errors."
    alike = "1 is the same shape. A high value for two different modes means that these sensors cannot tell them apart."
    return [
        *sections,
        Section("Shapes", scale, figure=first),
        *(Section("Shapes, continued", figure=figure) for figure in more),
        Section("MAC matrix", alike, figure=modal_figures.draw_mac_matrix(analysis)),
    ]


def _basis(analysis: ModalAnalysis) -> list[Section]:
    sections = [Section("Method", _IDENTIFICATION)]
    if analysis.comparison:
        sections.append(Section("Method of comparison", _COMPARISON))
    if analysis.tension:
        sections.append(Section("Method for the tension", _TENSION))
    sections.append(sources_section("Recordings", analysis.sources))
    if analysis.healthy_sources:
        sections.append(sources_section("Healthy recordings", analysis.healthy_sources))
    return sections
