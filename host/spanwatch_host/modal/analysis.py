"""`spanwatch modes` and `spanwatch.identify_modes`: recordings in, modes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spanwatch_host.modal.comparison import ModeComparison, compare_modes
from spanwatch_host.modal.mode_sets import ModeSet, find_mode_set
from spanwatch_host.modal.positions import Positions, SensorPosition, sensors_at
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS


@dataclass(frozen=True)
class ModalAnalysis:
    channels: tuple[str, ...]
    sensors: list[SensorPosition] | None
    present: ModeSet
    comparison: ModeComparison | None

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
        figures = {
            "channels": list(self.channels),
            "minutes": round(self.present.seconds / 60, 1),
            "modes": [self._mode(place) for place in range(len(self.present.frequencies_hz))],
            "loads": [
                {"frequency_hz": _digits(load.frequency_hz), "kind": load.kind.value}
                for load in loads
            ],
        }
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
        rows = []
        for number, mode in enumerate(self.figures["modes"], start=1):
            row = {"mode": number} | {
                name: value for name, value in mode.items() if not isinstance(value, list)
            }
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
) -> ModalAnalysis:
    """The modes of one structure's recordings, on the first one's channels, and their change from healthy ones."""
    channels = recordings[0].channels
    if len(channels) > MAX_CHANNELS:
        raise InputError(
            f"{recordings[0].name} has {len(channels)} channels. Choose up to {MAX_CHANNELS} with `channels`."
        )
    sensors = None if positions is None else sensors_at(positions, channels)
    recordings = with_channels(recordings, channels)
    against = with_channels(against, channels)
    with one_thread():
        present = find_mode_set(recordings)
        try:
            comparison = (
                compare_modes(find_mode_set(against), present, sensors) if against else None
            )
        except InputError as error:
            raise InputError(f"In `against`: {error}") from error
    return ModalAnalysis(channels, sensors, present, comparison)


def _digits(value: float, count: int = 6) -> float | None:
    return float(f"{value:.{count}g}") if math.isfinite(value) else None
