"""`identify_modes`: a structure's modes, as a table."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from spanwatch._arguments import FilePath, ReadingOptions, Signal
from spanwatch._reading import read
from spanwatch_host.modal.analysis import ModalAnalysis, analyse_modes
from spanwatch_host.modal.cable_options import describe_cable
from spanwatch_host.modal.export import write_modes
from spanwatch_host.modal.positions import Positions
from spanwatch_host.modal.sentences import findings
from spanwatch_host.reporting.signing import Signing

if TYPE_CHECKING:
    import pandas as pd


class Modes:
    """A structure's modes, as `identify_modes` gives them: what `spanwatch modes` prints and writes."""

    def __init__(self, analysis: ModalAnalysis) -> None:
        self.analysis = analysis

    @property
    def summary(self) -> dict[str, Any]:
        """The figures that `spanwatch modes --json` prints."""
        return self.analysis.figures

    @property
    def most_changed(self) -> list[str]:
        """The channels, the one nearest the likely damage first. Empty if no place stands out of the scatter."""
        return self.analysis.most_changed

    @property
    def tension_kn(self) -> float | None:
        """The cable's tension. None if no cable was given, or `summary["cable"]["reason"]` says why it has none."""
        return self._of_cable("tension_kn")

    @property
    def tension_std_kn(self) -> float | None:
        """The standard error of `tension_kn`, which takes the cable's length and mass to be exact."""
        return self._of_cable("tension_std_kn")

    def _of_cable(self, name: str) -> float | None:
        return self.analysis.tension.figures[name] if self.analysis.tension else None

    def to_frame(self) -> "pd.DataFrame":
        """Give the modes as a table.

        Returns:
            A row for each mode: frequency in Hz, damping as a ratio, the shape at each channel, and standard errors.
        """
        import pandas as pd

        header, *rows = self.analysis.table
        return pd.DataFrame(rows, columns=header).set_index("mode").astype(float)

    def save(
        self,
        path: FilePath,
        *,
        name: str = "",
        issuer: str = "",
        engineer: str = "",
        comments: str = "",
    ) -> None:
        """Write the modes to a file.

        Args:
            path: Its ending chooses a table (`.csv`), a Universal File (`.uff`, `.unv`) or the report (`.html`).
            name: The structure's name, for the report.
            issuer: The office that issues the report.
            engineer: Who is to sign it.
            comments: The engineer's comments.

        Raises:
            InputError: The ending is none of these.
        """
        write_modes(self.analysis, Path(path), Signing(name, issuer, engineer, comments))

    def __repr__(self) -> str:
        return "\n".join([repr(self.to_frame()), *map(": ".join, findings(self.analysis))])

    def _repr_html_(self) -> str:
        lines = "".join(
            f"<p>{html.escape(name)}: {html.escape(text)}</p>"
            for name, text in findings(self.analysis)
        )
        return self.to_frame().to_html() + lines


def identify_modes(
    data: Signal,
    *,
    against: "Signal | None" = None,
    positions: Positions | None = None,
    cable_length_m: float | None = None,
    cable_mass_kg_m: float | None = None,
    cable_ends: Literal["unknown", "pinned", "clamped"] = "unknown",
    **reading: Unpack[ReadingOptions],
) -> Modes:
    """Find a structure's frequencies, damping and shapes, with their scatter. There is no setting to choose.

    Args:
        data: Anything that `read` takes, from sensors that were sampled together.
        against: Recordings of the healthy structure, to give each mode's change and the likely place.
        positions: Metres along the structure, as a list or by channel, or the path of a table.
        cable_length_m: The length of a cable that is free to vibrate. With its mass, this gives its tension.
        cable_mass_kg_m: Its mass per metre, with any sheath and filler.
        cable_ends: If they are unknown, the tension is midway between the other two, and its error covers both.
        **reading: The options of `read`. `start`, `since` and `until` do not apply to `against`.

    Returns:
        The modes, with frequencies in Hz and damping as ratios.

    Raises:
        InputError: The recordings cannot be read or show no mode, or they or the positions differ in their channels,
            or the cable lacks a length or a mass.

    Examples:
        >>> sw.identify_modes("june/").to_frame()
        >>> sw.identify_modes("today/", against="june/", positions="sensors.csv").most_changed
        >>> sw.identify_modes("stay.csv", cable_length_m=112, cable_mass_kg_m=61).tension_kn
    """
    cable = describe_cable(cable_length_m, cable_mass_kg_m, cable_ends)
    undated: ReadingOptions = {**reading, "start": None, "since": None, "until": None}
    recordings = read(data, **reading)
    healthy = () if against is None else read(against, **undated)
    return Modes(analyse_modes(recordings, healthy, positions, cable))
