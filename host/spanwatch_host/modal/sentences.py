"""A modal analysis in words, for the terminal and the report."""

import math
from typing import Any

from spanwatch_host.modal.analysis import CableAnalysis, ModalAnalysis
from spanwatch_host.modal.cable import PAST_STEEL, NoTension, Tension
from spanwatch_host.modal.cable_options import Ends
from spanwatch_host.modal.comparison import ModeComparison
from spanwatch_host.reporting.wording import counted, percent_change

_FEW_DAYS = 4


def mode_table(analysis: ModalAnalysis) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each mode. What follows ± is a standard error."""
    header = ["Mode", "Frequency (Hz)", "Damping (%)"]
    is_numbered = analysis.tension and isinstance(analysis.tension.present, Tension)
    if is_numbered:
        header += ["Cable's mode", "Off the series (%)"]
    rows = []
    for number, mode in enumerate(analysis.figures["modes"], start=1):
        frequency = _with_error(mode["frequency_hz"], mode["frequency_std_hz"], 3)
        row = [str(number), frequency, _with_error(mode["damping"], mode["damping_std"], 2, 100)]
        if is_numbered:
            row += _in_series(mode)
        rows.append(row + _change(mode) if analysis.comparison else row)
    if analysis.comparison:
        header += ["Healthy (Hz)", "Change (%)", "MAC"]
    return header, rows


def shape_table(analysis: ModalAnalysis) -> tuple[list[str], list[list[str]]]:
    """A row for each channel."""
    present = analysis.present
    rows = [
        [name, *(f"{value: .3f}" for value in values)]
        for name, values in zip(analysis.channels, present.shapes.T, strict=True)
    ]
    return ["Shape", *mode_names(analysis)], rows


def mode_names(analysis: ModalAnalysis) -> list[str]:
    return [f"{hertz:#.4g} Hz".replace(". ", " ") for hertz in analysis.present.frequencies_hz]


def findings(analysis: ModalAnalysis) -> list[tuple[str, str]]:
    present = analysis.present
    compared = analysis.comparison
    lines = [("Signal", f"{present.seconds / 60:,.1f} minutes")]
    lines += [
        ("Not a mode", f"{load.frequency_hz:.3g} Hz: {load.kind}")
        for load in present.identification.loads
    ]
    if analysis.tension:
        lines += _of_cable(analysis.tension)
    if compared is None:
        return lines
    lines.append(("Healthy signal", f"{compared.healthy.seconds / 60:,.1f} minutes"))
    if compared.changes:
        lines.append(("Common change", _common_change(compared)))
    if compared.missing_hz:
        lines.append(
            ("Not found again", ", ".join(f"{hertz:.4g}" for hertz in compared.missing_hz) + " Hz")
        )
    lines.append(("Changed", _verdict(analysis, compared)))
    lines.append(("Likely place", _place(analysis)))
    if compared.location.changed and compared.healthy.days < _FEW_DAYS:
        lines.append(
            ("Caution", "Healthy days differ too, by more than so few of them can show. Give more.")
        )
    return lines


def _of_cable(analysis: CableAnalysis) -> list[tuple[str, str]]:
    cable = analysis.cable
    found = analysis.present
    lines = [
        ("Cable", f"{cable.length_m:g} m, {cable.mass_kg_m:g} kg/m, ends {cable.ends}"),
        ("Tension", _tension(found)),
    ]
    if isinstance(found, Tension):
        if found.is_past_steel:
            lines.append(("Caution", PAST_STEEL))
        if cable.ends is Ends.UNKNOWN:
            clamped = _kilonewtons(found.clamped_kn, found)
            pinned = _kilonewtons(found.pinned_kn, found)
            text = f"{clamped} kN if clamped, {pinned} kN if pinned. The modes cannot tell which."
            lines.append(("Ends", text))
        if stiffness := found.bending_stiffness_kn_m2:
            lines.append(("Bending stiffness", f"About {float(f'{stiffness:.2g}'):,g} kN m²"))
    if analysis.healthy:
        lines.append(("Healthy tension", _tension(analysis.healthy)))
    if analysis.change is not None:
        lines.append(("Change of tension", percent_change(analysis.change, 1)))
    return lines


def _tension(found: Tension | NoTension) -> str:
    if isinstance(found, NoTension):
        return f"Cannot tell. {found.reason}"
    modes = counted(int((found.numbers > 0).sum()), "mode")
    return f"{_kilonewtons(found.kn, found)} ± {_kilonewtons(found.std_kn, found)} kN, from {modes}"


def _kilonewtons(value: float, found: Tension) -> str:
    """Write whole kilonewtons, or as many decimals as the standard error needs."""
    decimals = max(0, 1 - math.floor(math.log10(found.std_kn)))
    return f"{value:,.{decimals}f}"


def _in_series(mode: dict[str, Any]) -> list[str]:
    if mode["cable_mode"] is None:
        return ["none", ""]
    off = mode["frequency_hz"] / mode["series_hz"] - 1
    return [str(mode["cable_mode"]), f"{100 * off:+z.2f}"]


def _common_change(compared: ModeComparison) -> str:
    change = percent_change(compared.common_change)
    if compared.is_past_temperature:
        return (
            f"{change}, from an even change of stiffness, tension or mass, or from frost or a thaw"
        )
    return f"{change}, from temperature or from an even change of stiffness"


def _verdict(analysis: ModalAnalysis, compared: ModeComparison) -> str:
    if not compared.changes:
        return "No mode matches a healthy one. Check that the structure, the sensors and their order are the same."
    if compared.is_past_temperature:
        return "Yes: the common change is more than temperature usually makes."
    if compared.location.changed:
        return "Yes: apart from the common change, the modes differ by more than their scatter."
    if compared.is_replaced:
        return "Yes: a clear mode was not found again, and another has no match among the healthy ones."
    if len(compared.changes) == 1 and len(analysis.channels) == 1:
        return "Cannot tell: one frequency alone does not part a change of stiffness from one of temperature."
    return (
        "No: apart from the common change, the matched modes differ by no more than their scatter."
    )


def _place(analysis: ModalAnalysis) -> str:
    assert analysis.comparison
    location = analysis.comparison.location
    if len(analysis.channels) == 1:
        return "One channel cannot show a place."
    if (top := location.sensor) is None:
        return "Cannot tell: no place stands out." if analysis.comparison.changed else "None."
    where = f"Near {analysis.channels[top]}" + (f", span {location.span}" if location.span else "")
    where += "" if location.position_m is None else f", at {location.position_m:g} m"
    rise = _with_error(location.rises[top], location.errors[top], 1, 100)
    return f"{where}. Against the rest, flexibility there has risen by {rise}%."


def _change(mode: dict[str, Any]) -> list[str]:
    if mode["change"] is None:
        return ["no match", "", ""]
    sign = "+" if mode["change"] >= 0 else ""
    change = sign + _with_error(mode["change"], mode["change_std"], 2, 100)
    return [f"{mode['healthy_hz']:.3f}", change, f"{mode['mac']:.3f}"]


def _with_error(value: float, error: float | None, decimals: int, factor: float = 1) -> str:
    shown = "?" if error is None else f"{max(factor * error, 10**-decimals):.{decimals}f}"
    return f"{factor * value:.{decimals}f} ± {shown}"
