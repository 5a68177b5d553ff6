"""A few minutes of held-out signal. Made-up changes to it choose the network, and test the finished model."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.random import Generator

from spanwatch_host.building.changes import OneMode, damaged, draw_damage
from spanwatch_host.building.preparation import Prepared
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.finding import between
from spanwatch_host.recordings.recording import from_array
from spanwatch_host.recordings.streams import raw_minutes
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.signal.minutes import MINUTE_S, RawMinute

_WINDOWS = 4
_CHANGES = 24
_UNFOUND_DISTANCE = 0.03
"""A mode that was not found, or a window that is empty, counts as lying this far from the usual frequency."""
_USUAL_DAMPING = 0.02
"""For a mode of an older bundle, which has none."""


@dataclass(frozen=True)
class Piece:
    """Unbroken signal."""

    block: Block
    pause_s: float
    """How long nothing is recorded after it."""


def _read_pieces(prepared: Prepared, windows: Sequence[Measurement]) -> list[Piece]:
    """Read the signal of these windows again. If the dates rise, only the recordings that hold it are opened."""
    recordings = prepared.recordings
    minutes = [minute for each in windows for minute in each.window.minutes]
    times = [minute.time for minute in minutes if minute.time is not None]
    is_dated = prepared.dates_rise and all(each.start is not None for each in recordings)
    ends_s = np.array(times if is_dated else [minute.end_s for minute in minutes])
    if is_dated:
        since, until = (
            datetime.fromtimestamp(each, UTC) for each in (ends_s.min() - MINUTE_S, ends_s.max())
        )
        starts = [each.start or 0.0 for each in recordings]
        first = max((start for start in starts if start <= since.timestamp()), default=min(starts))
        recordings = between(
            [each for each in recordings if (each.start or 0.0) >= first], since, until
        )
    runs: list[list[RawMinute]] = []
    for _, raw in raw_minutes(recordings):
        end_s = raw.time if is_dated and raw.time is not None else raw.end_s
        if np.abs(ends_s - end_s).min() <= MINUTE_S / 2 and raw.samples.size:
            if not runs or raw.first or raw.end_s - runs[-1][-1].end_s > 1.5 * MINUTE_S:
                runs.append([])
            runs[-1].append(raw)
        if end_s >= ends_s.max():
            break
    pauses_s = [
        max(_start_s(later[0]) - run[-1].end_s, 0.0) for run, later in itertools.pairwise(runs)
    ]
    pauses_s.append(float(np.median(pauses_s or [0.0])))
    return [Piece(_joined(run), pause_s) for run, pause_s in zip(runs, pauses_s, strict=True)]


def _start_s(raw: RawMinute) -> float:
    return float(raw.end_s - raw.samples.shape[1] / raw.rate_hz)


def _joined(run: Sequence[RawMinute]) -> Block:
    first = run[0]
    samples = np.concatenate([raw.samples for raw in run], axis=1).T
    time = None if first.time is None else first.time - (first.end_s - _start_s(first))
    return Block(samples, first.rate_hz, time, temperature_c=run[len(run) // 2].temperature_c)


@dataclass(frozen=True)
class HealthySignal:
    windows: Sequence[Measurement]
    pieces: Sequence[Piece]
    frequencies_hz: Floats
    """Where each mode stands in them."""
    usual_hz: Floats
    """Where it usually stands at their temperature."""
    dampings: Sequence[float]

    def one_mode(self, piece: Piece, mode: int) -> OneMode:
        """Part one mode from a piece, so that it can be changed."""
        block = piece.block
        return OneMode(
            block.samples, block.rate_hz, float(self.frequencies_hz[mode]), self.dampings[mode]
        )


def held_out_signal(prepared: Prepared) -> HealthySignal:
    """Read a few typical held-out windows again."""
    windows = _typical(prepared.held_out)
    modes = prepared.baseline.modes
    modes_hz = np.array([mode.frequency_hz for mode in modes])
    ratios = np.log(np.array([each.frequencies_hz for each in windows]) / modes_hz)
    frequencies_hz = modes_hz * np.exp(np.nan_to_num(median(ratios.T)))
    measured = [*prepared.training, *prepared.held_out]
    offsets = np.nan_to_num(median(_changes(windows).T) - median(_changes(measured).T))
    return HealthySignal(
        windows=windows,
        pieces=_read_pieces(prepared, windows),
        frequencies_hz=frequencies_hz,
        usual_hz=frequencies_hz / np.exp(offsets),
        dampings=[mode.damping or _USUAL_DAMPING for mode in modes],
    )


def effects_of_damage(prepared: Prepared, rng: Generator) -> Floats:
    """Damage the signal in several ways, and give what each adds to the network's mean inputs.

    The shape is (changes, inputs). A change that leaves the signal too quiet to judge is left out.
    """
    signal = held_out_signal(prepared)
    blocks = [piece.block for piece in signal.pieces]
    modes = [
        [signal.one_mode(piece, mode) for mode in range(len(signal.dampings))]
        for piece in signal.pieces
    ]

    def mean_inputs(blocks: Sequence[Block]) -> Floats | None:
        recordings = [_as_recording(block, prepared.channels) for block in blocks]
        rows = list(map(prepared.inputs, prepared.measure(recordings, overlapping=False)))
        return np.concatenate(rows).mean(axis=0) if rows else None

    healthy = mean_inputs(blocks)
    effects = []
    for _ in range(_CHANGES):
        damage = draw_damage(len(signal.dampings), len(prepared.channels), rng)
        changed = mean_inputs(
            [
                replace(block, samples=damaged(block.samples, its_modes, damage))
                for block, its_modes in zip(blocks, modes, strict=True)
            ]
        )
        if changed is not None and healthy is not None:
            effects.append(changed - healthy)
    return np.array(effects)


def _as_recording(block: Block, channels: Sequence[str]) -> Recording:
    return from_array(
        block.samples,
        rate_hz=block.rate_hz,
        unit="m/s2",
        channels=channels,
        start=block.time,
        temperature_c=block.temperature_c,
    )


def _typical(held_out: Sequence[Measurement]) -> Sequence[Measurement]:
    """Find the few consecutive windows that are fullest, and whose frequencies lie nearest to the usual ones."""
    changes = _changes(held_out)
    distances = np.abs(changes - median(changes.T))
    distances = np.nan_to_num(distances, nan=_UNFOUND_DISTANCE).sum(axis=1) / max(
        changes.shape[1], 1
    )
    distances += _UNFOUND_DISTANCE * np.array([1 - each.window.coverage for each in held_out])
    count = min(_WINDOWS, len(held_out))
    totals = np.convolve(distances, np.ones(count), "valid")
    # Windows that share no signal may be days apart, and a step between them would be taken for a change.
    starts_s = np.array([each.window.minutes[0].end_s for each in held_out])
    ends_s = np.array([each.window.minutes[-1].end_s for each in held_out])
    joined = np.append(starts_s[1:] <= ends_s[:-1], False)
    breaks = np.array([(~joined[first : first + count - 1]).sum() for first in range(len(totals))])
    first = int(np.lexsort((totals, breaks))[0])
    return held_out[first : first + min(count, 1 + int(joined[first:].argmin()))]


def _changes(measured: Sequence[Measurement]) -> Floats:
    """Give each mode's log ratio to its expected frequency, shape (windows, modes)."""
    return np.array([each.comparison.changes[0] for each in measured])
