"""`identify_modes`: a structure's modes, as a table."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from spanwatch._arguments import FilePath, ReadingOptions, Signal
from spanwatch._reading import read
from spanwatch_host.modal.analysis import ModalAnalysis, analyse_modes
from spanwatch_host.modal.export import write_modes
from spanwatch_host.modal.positions import Positions
from spanwatch_host.modal.sentences import findings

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

    def to_frame(self) -> "pd.DataFrame":
        """Give the modes as a table.

        Returns:
            A row for each mode: frequency in Hz, damping as a ratio, the shape at each channel, and standard errors.
        """
        import pandas as pd

        header, *rows = self.analysis.table
        return pd.DataFrame(rows, columns=header).set_index("mode").astype(float)

    def save(self, path: FilePath) -> None:
        """Write the modes to a file.

        Args:
            path: Its ending chooses a table (`.csv`), a Universal File (`.uff`, `.unv`) or the report (`.html`).

        Raises:
            InputError: The ending is none of these.
        """
        write_modes(self.analysis, Path(path))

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
    **reading: Unpack[ReadingOptions],
) -> Modes:
    """Find a structure's frequencies, damping and shapes, with their scatter. There is no setting to choose.

    Args:
        data: Anything that `read` takes, from sensors that were sampled together.
        against: Recordings of the healthy structure, to give each mode's change and the likely place.
        positions: Metres along the structure, as a list or by channel, or the path of a table.
        **reading: The options of `read`. `start`, `since` and `until` do not apply to `against`.

    Returns:
        The modes, with frequencies in Hz and damping as ratios.

    Raises:
        InputError: The recordings cannot be read or show no mode, or they or the positions differ in their channels.

    Examples:
        >>> sw.identify_modes("june/").to_frame()
        >>> sw.identify_modes("today/", against="june/", positions="sensors.csv").most_changed
    """
    undated: ReadingOptions = {**reading, "start": None, "since": None, "until": None}
    recordings = read(data, **reading)
    healthy = () if against is None else read(against, **undated)
    return Modes(analyse_modes(recordings, healthy, positions))
