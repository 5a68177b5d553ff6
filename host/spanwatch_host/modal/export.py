"""Modes as a report, as CSV, and in Universal File Format: data set 15 for the nodes, and 55 for each mode."""

import re
from pathlib import Path

import numpy as np

from spanwatch_host.modal.analysis import ModalAnalysis
from spanwatch_host.modal.positions import AXES, SensorPosition
from spanwatch_host.reporting.csv_files import write_rows
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError

TABLES = (".csv", ".uff", ".unv")
BEGINS = rb"mode,frequency_hz,|.*Spanwatch modes"
"""How to know one of these files."""
_NORMAL_MODE = 2
_TRANSLATIONS = 2
_DISPLACEMENT = 8


def write_modes(analysis: ModalAnalysis, path: Path, signing: Signing) -> None:
    if (suffix := path.suffix.lower()) not in (*TABLES, ".html", ".htm"):
        raise InputError(f"{path} should end in {', '.join(TABLES)} or .html.")
    if suffix == ".csv":
        write_rows(path, analysis.table)
        return
    with atomic_path(path) as draft:
        if suffix in TABLES:
            _write_uff(analysis, draft)
        else:
            from spanwatch_host.modal.modal_report import render_modes

            draft.write_text(render_modes(analysis, signing), encoding="utf-8")


def _write_uff(analysis: ModalAnalysis, path: Path) -> None:
    from pyuff import UFF

    sensors = analysis.sensors or [
        SensorPosition(float(place)) for place in range(len(analysis.channels))
    ]
    points: list[tuple[float, float, float]] = []
    places: list[tuple[int, int]] = []
    for sensor in sensors:
        # Channels at one point share its node, unless they measure along the same axis.
        point = (sensor.x_m, sensor.y_m, sensor.z_m)
        axis = AXES.index(sensor.direction[-1])
        node = next(
            (n for n, each in enumerate(points) if each == point and (n, axis) not in places),
            len(points),
        )
        if node == len(points):
            points.append(point)
        places.append((node, axis))
    numbers = np.arange(1, len(points) + 1)
    signs = [-1 if each.direction[0] == "-" else 1 for each in sensors]
    names = re.sub(
        r"[^ -~]",
        "?",
        " ".join(
            f"{n + 1}{AXES[a]}={name}"
            for name, (n, a) in zip(analysis.channels, places, strict=True)
        ),
    )
    sets = [
        {
            "type": 151,
            "model_name": "Spanwatch modes",
            "description": names[:80],
            "db_app": "Spanwatch",
            "program": "Spanwatch",
        },
        {"type": 15, "node_nums": numbers, **dict(zip(AXES, np.transpose(points), strict=True))},
    ]
    for number, mode in enumerate(analysis.present.identification.modes, start=1):
        shape = np.zeros((len(AXES), len(points)))
        shape.T[tuple(np.transpose(places))] = mode.shape * signs
        kind = {
            "type": 55,
            "analysis_type": _NORMAL_MODE,
            "data_ch": _TRANSLATIONS,
            "spec_data_type": _DISPLACEMENT,
        }
        figures = {
            "load_case": 1,
            "mode_n": number,
            "freq": mode.frequency_hz,
            "modal_damp_vis": mode.damping,
        }
        sets.append(
            {
                **kind,
                **figures,
                "node_nums": numbers,
                "r1": shape[0],
                "r2": shape[1],
                "r3": shape[2],
            }
        )
    UFF(str(path)).write_sets(sets, mode="overwrite")
