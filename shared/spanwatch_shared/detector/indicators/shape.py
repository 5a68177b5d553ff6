"""Each mode's shape across the sensor's channels. Local damage turns it, and so does moving the sensor."""

import math
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import ShapeModel
from spanwatch_shared.detector.indicators import Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.phrases import subject
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.detector.measurement import Measurement

NAME = "shape"


def turns_deg(measurement: Measurement, shapes: ShapeModel | None, rule: Rule) -> Floats:
    """The angle by which each mode's shape has turned past the baseline's own scatter; NaN if that is not known."""
    count = measurement.window.row_levels.shape[1]
    if shapes is None or count == 1:
        return np.full(len(measurement.shapes), np.nan)
    scatters = rule.frequency.sigmas * shapes.scatters / math.sqrt(measurement.window.coverage)
    squares = np.maximum(np.abs(measurement.shapes - shapes.centres) - scatters, 0) ** 2
    sines = np.sqrt(squares[:, :count].sum(axis=1) / 2 + squares[:, count:].sum(axis=1))
    return np.asarray(np.degrees(np.arcsin(np.minimum(sines, 1))))


def read(facts: WindowFacts) -> Reading | None:
    """It raises an alarm only for a mode that has moved against the others too, which no sensor's mount can cause."""
    turns = facts.turns_deg
    rule = facts.bundle.rule
    if not facts.is_as_mounted or np.isnan(turns).all():
        return None
    pattern = facts.pattern if (turns > 0).any() else None
    limit = rule.least_turn_deg
    moved = pattern.mode if pattern and pattern.score > 1 else None
    mode = moved if moved is not None and turns[moved] > limit else int(np.fmax(turns, -1).argmax())
    found = reading(NAME, float(turns[mode]), rule.watch_share * limit, limit, rule.lasting_s, mode)
    if found is None or mode == moved:
        return found
    return without_alarm(found) if found.score > 1 else replace(found, score=0.0)


def explain(reading: Reading, facts: WindowFacts) -> str:
    mode = subject(reading.mode, facts.modes_hz)
    return f"{mode} {reading.value:.1f}° away from its baseline shape (limit {reading.limit:.1f}°)."
