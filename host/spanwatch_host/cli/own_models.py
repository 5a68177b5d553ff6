"""What `inspect`, `evaluate`, `front` and `compare` share when they are given a Keras model."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.output import print_facts, print_json, print_table, progress
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.evaluation.own_model import Findings, OwnFiles

AnomalousOption = Annotated[
    Path | None,
    typer.Option(
        help="For a Keras model: a .npy of anomalous inputs. Without it, some are made up."
    ),
]
ReportOption = Annotated[
    Path | None, typer.Option(help="For a Keras model: a self-contained HTML page to write.")
]


def holds_keras_model(path: Path) -> bool:
    """Tell a Keras file from a bundle or a recording. HDF5 serves for recordings too, so its content decides."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return path.suffix.lower() == ".keras"
    import h5py

    try:
        with h5py.File(path) as file:
            return "keras_version" in file.attrs or "model_config" in file.attrs
    except OSError:
        return False


def name_files(
    model: Path,
    inputs: Sequence[Path],
    healthy: Sequence[Path] | None = None,
    damaged: Sequence[Path] | None = None,
    anomalous: Path | None = None,
) -> "OwnFiles":
    """Sort a command's files by their parts. For a Keras model, --damaged is another name for --anomalous."""
    from spanwatch_host.evaluation.own_model import OwnFiles

    healthy = healthy or []
    bad = [*(damaged or []), *([anomalous] if anomalous else [])]
    if len(inputs) != 1 or len(healthy) > 1 or len(bad) > 1:
        raise InputError(
            f"{model} is a Keras model. Give one .npy of its healthy inputs, and at most one of anomalous inputs: "
            f"{model} INPUTS.npy --anomalous BAD.npy"
        )
    return OwnFiles(model, inputs[0], next(iter(healthy), None), next(iter(bad), None))


def refuse_for_recordings(**options: object) -> None:
    """Refuse any of these options that was given, as each is for a Keras model alone."""
    for name, value in options.items():
        if value:
            raise InputError(f"Here --{name} is for a Keras model and its inputs. Leave it out.")


class Outputs:
    """Where a command's findings go. The files are checked at once, before any work is done."""

    def __init__(
        self, files: "OwnFiles", out: Path | None, report: Path | None, as_json: bool
    ) -> None:
        inputs = list(filter(None, astuple(files)))
        if out:
            check_output(out, [".csv"], inputs, begins=b"method,")
        if report:
            check_output(report, [".html", ".htm"], inputs, begins=HTML)
        self._is_made_up = files.anomalous is None
        self._out = out
        self._report = report
        self._as_json = as_json

    def show(self, findings: "Findings") -> None:
        from spanwatch_host.evaluation.own_model_report import figures_table, render_findings
        from spanwatch_host.reporting.csv_files import write_records

        kind = {"anomalies": "made-up" if self._is_made_up else "given"}
        records = [asdict(each.figures) for each in findings.networks]
        if self._out:
            write_records(self._out, [record | kind for record in records])
            progress(f"Wrote {self._out}")
        if self._report:
            write_atomically(self._report, render_findings(findings))
            progress(f"Wrote {self._report}")
        if not self._as_json:
            table = figures_table(findings.networks)
            print_table(table.header, table.rows)
            print("", *findings.verdicts, "", *findings.notes, sep="\n")
            return
        base = findings.networks[0].figures
        after = findings.chosen.figures if findings.chosen else base
        headline = {
            "base_auc": base.auc,
            "base_threshold": base.threshold,
            "auc": after.auc,
            "threshold": after.threshold,
        }
        words = {"verdicts": findings.verdicts, "notes": findings.notes}
        print_json({**headline, **kind, "networks": records, **words})


def describe(path: Path, as_json: bool) -> None:
    """Print what was understood of a Keras autoencoder."""
    import numpy as np

    from spanwatch_host.evaluation.costs import multiplications
    from spanwatch_host.networks.keras_files import load_keras

    model = load_keras(path)
    from spanwatch_host.networks.graph.tracing import from_keras

    graph = from_keras(model)
    row = np.zeros(graph.example_shape, dtype=np.float32)
    count = multiplications(graph, row)
    if as_json:
        print_json(
            {
                "kind": "keras model",
                "input_shape": graph.input_shape,
                "widths": graph.widths,
                "parameters": model.count_params(),
                "multiplications": count,
                "unpruned_layers": graph.unknown_layers,
            }
        )
        return
    print(f"A Keras autoencoder, for inputs of shape {graph.input_shape}")
    print_facts(
        [
            ("Layers", ", ".join(dict.fromkeys(layer.kind for layer in graph.layers))),
            ("Widths", "-".join(map(str, graph.widths))),
            ("Parameters", f"{model.count_params():,}"),
            ("Multiplications", f"{count:,} for one input of shape {row.shape}"),
            ("Cannot be pruned", ", ".join(graph.unknown_layers) or "none"),
        ]
    )
