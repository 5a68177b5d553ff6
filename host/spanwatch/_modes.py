"""`identify_modes`: a structure's modes, as a table."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanwatch._reading import read
from spanwatch_host.modal.analysis import ModalAnalysis, analyse_modes
from spanwatch_host.modal.export import write_modes
from spanwatch_host.modal.positions import Positions
from spanwatch_host.modal.sentences import findings

if TYPE_CHECKING:
    import pandas as pd


class Modes:
    """What `spanwatch modes` prints and writes."""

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
        """A row for each mode: frequency in Hz, damping as a ratio, the shape at each channel, and standard errors."""
        import pandas as pd

        header, *rows = self.analysis.table
        return pd.DataFrame(rows, columns=header).set_index("mode").astype(float)

    def save(self, path: str | Path) -> None:
        """As .csv, as .uff or .unv, or as the .html report."""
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
    data: Any, *, against: Any = None, positions: Positions | None = None, **reading: Any
) -> Modes:
    """Find a structure's frequencies, damping and shapes, with their scatter. There is no setting to choose.

    Args:
        data: Anything that `read` takes, with its options in `reading`.
        against: Recordings of the healthy structure, to give each mode's change and the likely place.
        positions: Metres along the structure, as a list or by channel, or the path of a table.

    Example:
        >>> sw.identify_modes("june/").to_frame()
        >>> sw.identify_modes("today/", against="june/", positions="sensors.csv").most_changed
    """
    undated = {
        name: value for name, value in reading.items() if name not in ("start", "since", "until")
    }
    return Modes(
        analyse_modes(
            read(data, **reading), () if against is None else read(against, **undated), positions
        )
    )
