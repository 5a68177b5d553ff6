"""Modes as a report, as CSV, and in Universal File Format: data set 15 for the nodes, and 55 for each mode."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spanwatch_host.modal.analysis import ModalAnalysis
from spanwatch_host.modal.directions import is_rotation, node_in
from spanwatch_host.modal.positions import AXES, Point, SensorPosition, sensors_on_a_line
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


def _node_numbers(channels: Sequence[str], sensors: Sequence[SensorPosition]) -> list[int]:
    """Number each channel's node. Channels at one point share it, unless they measure along the same axis.

    The numbers of a UFF file that was read are kept, if they fit the positions.
    """
    seen: Counter[tuple[Point, str]] = Counter()
    nodes = []
    for sensor in sensors:
        nodes.append((sensor.point, seen[sensor.point, sensor.axis]))
        seen[sensor.point, sensor.axis] += 1
    stated = [node_in(name) or 0 for name in channels]
    points = {(node, sensor.point) for node, sensor in zip(stated, sensors, strict=True)}
    axes = {(node, sensor.axis) for node, sensor in zip(stated, sensors, strict=True)}
    are_at_one_point = len(points) == len(set(stated))
    have_own_axes = len(axes) == len(stated)
    if all(stated) and are_at_one_point and have_own_axes:
        return stated
    in_order = list(dict.fromkeys(nodes))
    return [in_order.index(node) + 1 for node in nodes]


def _write_uff(analysis: ModalAnalysis, path: Path) -> None:
    from pyuff import UFF

    if rotations := list(filter(is_rotation, analysis.channels)):
        raise InputError(
            f"A UFF file of modes holds translations alone, and {rotations[0]} is a rotation. "
            "Leave it out of `channels`, or save the modes as .csv."
        )
    sensors = analysis.sensors or sensors_on_a_line(analysis.channels)
    nodes = _node_numbers(analysis.channels, sensors)
    point_of = {node: sensor.point for node, sensor in zip(nodes, sensors, strict=True)}
    numbers = np.array(sorted(point_of))
    points = [point_of[node] for node in numbers]
    places = ([AXES.index(sensor.axis) for sensor in sensors], np.searchsorted(numbers, nodes))
    signs = [sensor.sign for sensor in sensors]
    names = " ".join(
        f"{node}{sensor.axis}={name}"
        for name, node, sensor in zip(analysis.channels, nodes, sensors, strict=True)
    )
    names = re.sub(r"[^ -~]", "?", names)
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
        shape[places] = mode.shape * signs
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
