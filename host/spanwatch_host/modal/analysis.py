"""`spanwatch modes` and `spanwatch.identify_modes`: recordings in, modes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spanwatch_host.modal.cable import NoTension, Tension, find_tension
from spanwatch_host.modal.cable_options import Cable
from spanwatch_host.modal.comparison import ModeComparison, compare_modes
from spanwatch_host.modal.mode_sets import ModeSet, find_mode_set
from spanwatch_host.modal.positions import Positions, SensorPosition, sensors_at
from spanwatch_host.modal.sources import Source, follow_sources
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS


@dataclass(frozen=True)
class CableAnalysis:
    cable: Cable
    present: Tension | NoTension
    healthy: Tension | NoTension | None

    @property
    def change(self) -> float | None:
        """Of the tension from the healthy one, as a share of it."""
        if isinstance(self.present, Tension) and isinstance(self.healthy, Tension):
            return self.present.kn / self.healthy.kn - 1
        return None

    @property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints as `cable`. The keys are the same whether or not there is a tension."""
        found = self.present if isinstance(self.present, Tension) else None
        stiffness = found and found.bending_stiffness_kn_m2
        figures = {
            "length_m": self.cable.length_m,
            "mass_kg_m": self.cable.mass_kg_m,
            "ends": self.cable.ends.value,
            "tension_kn": found and _digits(found.kn, 5),
            "tension_std_kn": found and _digits(found.std_kn, 2),
            "pinned_kn": found and _digits(found.pinned_kn, 5),
            "clamped_kn": found and _digits(found.clamped_kn, 5),
            "bending_stiffness_kn_m2": _digits(stiffness, 2) if stiffness else None,
            "is_past_steel": found and found.is_past_steel,
            "reason": self.present.reason if isinstance(self.present, NoTension) else None,
        }
        if self.healthy is None:
            return figures
        healthy = self.healthy if isinstance(self.healthy, Tension) else None
        return figures | {
            "healthy_tension_kn": healthy and _digits(healthy.kn, 5),
            "tension_change": None if self.change is None else _digits(self.change, 3),
        }

    def of_mode(self, place: int) -> dict[str, Any]:
        """Give a mode's number in the cable's series, and where the series has it."""
        if isinstance(self.present, NoTension):
            return {"cable_mode": None, "series_hz": None}
        return {
            "cable_mode": int(self.present.numbers[place]) or None,
            "series_hz": _digits(self.present.series_hz[place]),
        }


@dataclass(frozen=True)
class ModalAnalysis:
    channels: tuple[str, ...]
    sensors: list[SensorPosition] | None
    present: ModeSet
    comparison: ModeComparison | None
    sources: list[Source]
    healthy_sources: list[Source]
    tension: CableAnalysis | None

    @property
    def most_changed(self) -> list[str]:
        """The channels, the one nearest the likely damage first. Empty if no place stands out of the scatter."""
        if self.comparison is None or self.comparison.location.sensor is None:
            return []
        return [self.channels[place] for place in self.comparison.location.ranking]

    @property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints. A `_std` is a standard error, and None is what could not be measured."""
        loads = self.present.identification.loads
        figures: dict[str, Any] = {
            "channels": list(self.channels),
            "minutes": round(self.present.seconds / 60, 1),
            "modes": [self._mode(place) for place in range(len(self.present.frequencies_hz))],
            "loads": [
                {"frequency_hz": _digits(load.frequency_hz), "kind": load.kind.value}
                for load in loads
            ],
        }
        if self.tension:
            figures["cable"] = self.tension.figures
        if (compared := self.comparison) is None:
            return figures
        location = compared.location
        return figures | {
            "common_change": _digits(compared.common_change, 3),
            "missing_hz": [_digits(hertz) for hertz in compared.missing_hz],
            "changed": compared.changed,
            "most_changed": self.most_changed,
            "span": location.span,
            "position_m": location.position_m,
            "flexibility_rise": [_digits(rise, 3) for rise in location.rises],
            "flexibility_rise_std": [_digits(error, 2) for error in location.errors],
        }

    @property
    def table(self) -> list[list[Any]]:
        """A header and a row for each mode, with a column for each channel's part in its shape."""
        figures = self.figures
        rows = []
        for number, mode in enumerate(figures["modes"], start=1):
            row = {"mode": number} | {
                name: value for name, value in mode.items() if not isinstance(value, list)
            }
            if self.tension:
                row |= {name: figures["cable"][name] for name in ("tension_kn", "tension_std_kn")}
            shapes = [
                (f"{prefix}_{channel}", value)
                for prefix, name in (("shape", "shape"), ("std", "shape_std"))
                for channel, value in zip(self.channels, mode[name], strict=True)
            ]
            rows.append(row | dict(shapes))
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def _mode(self, place: int) -> dict[str, Any]:
        mode = self.present.identification.modes[place]
        scatter = self.present.scatter
        figures = {
            "frequency_hz": _digits(mode.frequency_hz),
            "frequency_std_hz": _digits(scatter.frequencies_hz[place], 2),
            "damping": _digits(mode.damping, 3),
            "damping_std": _digits(scatter.damping[place], 2),
            "shape": [_digits(value) for value in mode.shape],
            "shape_std": [_digits(error, 2) for error in scatter.shapes[place]],
        }
        if self.tension:
            figures |= self.tension.of_mode(place)
        if (compared := self.comparison) is None:
            return figures
        change = compared.changes.get(place)
        return figures | {
            "healthy_hz": _digits(compared.healthy.frequencies_hz[change.healthy])
            if change
            else None,
            "healthy_damping": _digits(compared.healthy.damping[change.healthy], 3)
            if change
            else None,
            "change": _digits(change.frequency, 3) if change else None,
            "change_std": _digits(change.frequency_std, 2) if change else None,
            "mac": _digits(change.mac) if change else None,
        }


def analyse_modes(
    recordings: Sequence[Recording],
    against: Sequence[Recording] = (),
    positions: Positions | None = None,
    cable: Cable | None = None,
) -> ModalAnalysis:
    """The modes of one structure's recordings, on the first one's channels, and their change from healthy ones."""
    channels = recordings[0].channels
    if len(channels) > MAX_CHANNELS:
        raise InputError(
            f"{recordings[0].name} has {len(channels)} channels. Choose up to {MAX_CHANNELS} with `channels`."
        )
    sensors = None if positions is None else sensors_at(positions, channels)
    sources, recordings = follow_sources(with_channels(recordings, channels))
    healthy_sources, against = follow_sources(with_channels(against, channels))
    with one_thread():
        present = find_mode_set(recordings)
        try:
            comparison = (
                compare_modes(find_mode_set(against), present, sensors) if against else None
            )
        except InputError as error:
            raise InputError(f"In `against`: {error}") from error
        tension = None
        if cable:
            healthy = _tension(comparison.healthy, cable) if comparison else None
            tension = CableAnalysis(cable, _tension(present, cable), healthy)
    return ModalAnalysis(channels, sensors, present, comparison, sources, healthy_sources, tension)


def _tension(modes: ModeSet, cable: Cable) -> Tension | NoTension:
    return find_tension(modes.frequencies_hz, modes.scatter.frequencies_hz, cable)


def _digits(value: float, count: int = 6) -> float | None:
    return float(f"{value:.{count}g}") if math.isfinite(value) else None
