"""`Model`: a bundle, and all that can be done with one."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from spanwatch._arguments import Engine, FilePath, ReadingOptions, Signal
from spanwatch._reading import read
from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.evaluation import scores
from spanwatch_host.evaluation.verdicts import Verdicts
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle, load_bundle, save_bundle
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import metres_per_s2

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """A model of one sensor on a healthy structure. `fit` makes one, and `load` opens one.

    Attributes:
        bundle (Bundle): All that a node needs: the modes, the network and the limits.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    @property
    def summary(self) -> dict[str, Any]:
        """The figures that `spanwatch inspect --json` prints."""
        return summarise(self.bundle)

    @property
    def modes(self) -> "pd.DataFrame":
        """The modes that it tracks: frequency in Hz, damping as a ratio, and the shape at each channel."""
        import pandas as pd

        modes = self.bundle.baseline.modes
        channels = self.bundle.channels
        rows = [
            (mode.frequency_hz, mode.damping, *(mode.shape or [None] * len(channels)))
            for mode in modes
        ]
        return pd.DataFrame(
            rows,
            pd.RangeIndex(1, len(modes) + 1, name="mode"),
            ["frequency_hz", "damping", *channels],
        )

    @property
    def detects(self) -> "pd.DataFrame | None":
        """The least drops of frequency that it detects, as ratios: 0.02 is 2%. None if it was not tested.

        The row `even` is for all modes together, and the numbered rows for each mode alone. `watch` and `alarm` are
        for a lasting drop, and `watch_after_s` and `alarm_after_s` say how soon. The columns `quick_*` leave out the
        indicator that needs days, and `sudden_*` are for a drop that comes at once. NaN means that no drop does it.

        Examples:
            >>> model.detects.loc["even", "alarm"]
        """
        import pandas as pd

        if (detects := self.summary["detects"]) is None:
            return None
        table = pd.json_normalize(
            [{"frequency_hz": None, **detects["even"]}, *detects["modes"]], sep="_"
        )
        return table.astype(float).set_axis(pd.Index(["even", *range(1, len(table))], name="mode"))

    def score(
        self,
        data: Signal,
        *,
        engine: Engine = "auto",
        progress: Progress = silent,
        **reading: Unpack[ReadingOptions],
    ) -> "pd.DataFrame":
        """Judge each minute of some recordings. Dated ones are one history; undated files each start afresh.

        Args:
            data: Anything that `read` takes.
            engine: What runs the network. `auto` takes the first of LiteRT, onnxruntime and NumPy that works.
            progress: Called with a line of text now and then; `print` will do.
            **reading: The options of `read`, such as `rate_hz`, `unit` and `channels`.

        Returns:
            A row for each minute, with the columns of `spanwatch score`. A `score` of 1 is the limit for `watch`, and 2
            for `alarm`. Levels are in m/s², and frequencies in Hz. `attrs["verdicts"]` has a verdict for each day or file,
            and `attrs["shocks"]` the time, peak and channel of the strongest shock in each minute that has any.

        Raises:
            InputError: The recordings cannot be read, or lack the model's channels or rate.

        Examples:
            >>> table = model.score("july/*.csv")
            >>> table[table.state == "alarm"]
        """
        import pandas as pd

        verdicts = Verdicts()
        recordings = self._recordings(data, reading)
        header, *rows = scores.score_rows(
            self._scored(recordings, verdicts, engine, progress), self.bundle
        )
        table = pd.DataFrame(rows, columns=header)
        table["time"] = pd.to_datetime(table["time"], format="ISO8601", utc=True)
        table = table.astype(
            {
                name: float
                for name, kind in table.dtypes.items()
                if pd.api.types.is_object_dtype(kind)
            }
        )
        table.attrs["verdicts"] = verdicts.records
        table.attrs["shocks"] = list(map(vars, verdicts.shocks))
        return table

    def write_scores(
        self,
        data: Signal,
        path: FilePath,
        *,
        report: FilePath | None = None,
        engine: Engine = "auto",
        progress: Progress = silent,
        **reading: Unpack[ReadingOptions],
    ) -> Verdicts:
        """Write what `score` gives to a CSV file, in bounded memory.

        Args:
            data: Anything that `read` takes.
            path: The CSV file to write.
            report: An HTML file to write, with plots of the scores and frequencies.
            engine: What runs the network. `auto` takes the first of LiteRT, onnxruntime and NumPy that works.
            progress: Called with a line of text now and then; `print` will do.
            **reading: The options of `read`, such as `rate_hz`, `unit` and `channels`.

        Returns:
            The verdicts. Their `records` list one for each day or file, `states` counts the minutes in each state,
            and `shocks` lists the shocks.

        Raises:
            InputError: The recordings cannot be read, or lack the model's channels or rate; or `path` is one of them.

        Examples:
            >>> model.write_scores("2026/", "scores.csv", report="scores.html").records
        """
        verdicts = Verdicts()
        recordings = self._recordings(data, reading)
        if Path(path).resolve() in {Path(each.name).resolve() for each in recordings}:
            raise InputError(
                f"`path` is {path}, one of the recordings, which would be lost. Write to another file."
            )
        scores.write_scores(
            self._scored(recordings, verdicts, engine, progress), self.bundle, Path(path)
        )
        if report:
            from spanwatch_host.evaluation.score_report import render_scores

            write_atomically(Path(report), render_scores(self.bundle, Path(path), verdicts))
        return verdicts

    def evaluate(
        self,
        healthy: Signal,
        damaged: Signal,
        *,
        report: FilePath | None = None,
        engine: Engine = "auto",
        progress: Progress = silent,
        **reading: Unpack[ReadingOptions],
    ) -> "pd.DataFrame":
        """Measure how well the model tells damaged recordings from healthy ones.

        Args:
            healthy: Recordings of the healthy structure that `fit` never saw, as `read` takes them.
            damaged: Recordings of the damaged structure.
            report: An HTML file to write, with the figures and their plots.
            engine: What runs the network. `auto` takes the first of LiteRT, onnxruntime and NumPy that works.
            progress: Called with a line of text now and then; `print` will do.
            **reading: The options of `read`, for both sets.

        Returns:
            One row: `auc`, `f1`, `detection_rate`, `false_alarm_rate`, each set's share in alarm, `false_alarms_per_day`,
            and `alarm_delay_s` in seconds. Rates are shares of the scored minutes. `attrs` has all that
            `spanwatch evaluate --json` prints.

        Raises:
            InputError: The recordings cannot be read, or lack the model's channels or rate; or a set gives no score.

        Examples:
            >>> model.evaluate("july/", "after-the-flood/", report="evaluation.html").auc
        """
        import pandas as pd

        from spanwatch_host.evaluation.metrics import evaluate

        sets = (self._recordings(healthy, reading), self._recordings(damaged, reading))
        evaluation = evaluate(self.bundle, *sets, open_engine(self.bundle, engine), progress)
        if report:
            from spanwatch_host.evaluation.evaluation_report import render_report

            write_atomically(Path(report), render_report(self.bundle, evaluation))
        figures = evaluation.figures
        row = {"auc": figures["auc"]}
        row |= {
            name: figures["deployed"][name] for name in ("f1", "detection_rate", "false_alarm_rate")
        }
        row |= {f"{side}_in_alarm": share for side, share in figures["alarm_share"].items()}
        table = pd.DataFrame(
            [row | {name: figures[name] for name in ("false_alarms_per_day", "alarm_delay_s")}]
        )
        table.attrs.update(figures.items())
        return table

    def stream(
        self,
        chunks: Iterable[ArrayLike | Block],
        *,
        rate_hz: float | None = None,
        unit: str = "m/s2",
        engine: Engine = "auto",
    ) -> Iterator[Report]:
        """Judge live signal. However it is cut into chunks, the reports are the same.

        Args:
            chunks: Each is an array of shape (samples, channels), in the model's order of channels, or a `Block`.
            rate_hz: The arrays' samples a second; by default the baseline's.
            unit: The arrays' unit of acceleration, such as `g`.
            engine: What runs the network. `auto` takes the first of LiteRT, onnxruntime and NumPy that works.

        Returns:
            A report for each minute, as soon as its last sample has come, with its `state`, `score` and `reason`.

        Raises:
            InputError: The unit is not known, the rate is too low for the model, or a chunk has other channels.

        Examples:
            >>> for report in model.stream(logger.chunks(), rate_hz=200, unit="g"):
            ...     print(report.state, report.score, report.reason)
        """
        rate_hz = self.bundle.rate_hz if rate_hz is None else rate_hz
        factor = metres_per_s2(unit)
        self.bundle.columns_for(None, len(self.bundle.channels), rate_hz, "The stream")
        detector = Detector(self.bundle, open_engine(self.bundle, engine))
        blocks = (
            chunk
            if isinstance(chunk, Block)
            else Block(np.c_[np.asarray(chunk, dtype=float)] * factor, rate_hz)
            for chunk in ([chunks] if hasattr(chunks, "shape") else chunks)
        )
        return (report for block in blocks for report in detector.feed(block))

    def export(self, path: FilePath) -> None:
        """Write the network alone. It takes normalised rows of features, and not samples.

        Args:
            path: Its ending chooses the format: `.tflite`, `.onnx` or `.keras`; for an integer model, `.h` too.

        Raises:
            InputError: The ending is none of these.

        Examples:
            >>> model.export("bridge.tflite")
        """
        from spanwatch_host.networks.export import export_model

        export_model(self.bundle, path)

    def save(self, path: FilePath) -> None:
        """Write the bundle, which `load`, the commands and the nodes all take.

        Args:
            path: The file to write, by custom a `.swm`. It is replaced in one step.

        Raises:
            OSError: The file cannot be written there.

        Examples:
            >>> model.save("bridge.swm")
        """
        save_bundle(self.bundle, Path(path))

    def __repr__(self) -> str:
        return "\n".join(f"{name:16} {text}" for name, text in in_words(self.summary))

    def _repr_html_(self) -> str:
        row = '<tr><th>{}</th><td style="text-align: left">{}</td></tr>'
        return f"<table>{''.join(row.format(*map(escape, line)) for line in in_words(self.summary))}</table>"

    def _recordings(self, data: Signal, reading: ReadingOptions) -> list[Recording]:
        return for_model(read(data, **reading), self.bundle, mapped=bool(reading.get("channels")))

    def _scored(
        self, recordings: list[Recording], verdicts: Verdicts, engine: Engine, progress: Progress
    ) -> Iterator[scores.Scored]:
        return verdicts.collect(
            scores.score(self.bundle, recordings, open_engine(self.bundle, engine), progress)
        )


def load(path: FilePath) -> Model:
    """Open a bundle that this or any earlier release saved.

    Args:
        path: The `.swm` file.

    Returns:
        The model in it.

    Raises:
        InputError: The file is damaged, no bundle, or of a newer format than this release reads.
        OSError: It is missing or cannot be read.

    Examples:
        >>> model = sw.load("bridge.swm")
    """
    return Model(load_bundle(Path(path)))
