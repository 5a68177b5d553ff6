"""Any accelerometer that has a Linux IIO driver with a buffer."""

import math
import os
import select
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from spanwatch_edge.sources.gaps import gap, with_gaps
from spanwatch_edge.sources.iio_scans import ScanFormat, parse_type
from spanwatch_edge.sources.temperature import READ_EVERY_S, mean_temperature
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.units import GRAVITY

DEVICES = Path("/sys/bus/iio/devices")
DEVICE_FILES = Path("/dev")

_BUFFER_S = 10.0
_WAKE_S = 0.1
_TIME = "in_timestamp"
_TEMPERATURE = "in_temp"
_LATE = 1.75
"""A timestamp so many periods after the last has samples missing before it. Less is a late interrupt."""
_MOST_OVERSAMPLING = 2.0
"""The ADXL355's filter cuts off at a quarter of its rate, which is then at most half of the timer's."""
_SCALES_IN_G = {"sca3300": 0.000741, "scl3300": 0.000333}
"""These drivers give g, although IIO prescribes m/s². In m/s², every scale would be above this, their largest."""


class IioSensor:
    complaint = "; check that its interrupt line is wired, or set `iio_trigger`"

    def __init__(self, name: str, axes: list[str], rate_hz: float, trigger: str | None) -> None:
        self.temperature_c: float | None = None
        self._folder = folder = _find("iio:device*", name)
        self._axes = [f"in_accel_{axis}" for axis in axes]
        self._rate_hz = rate_hz
        self._period_ns = 1e9 / rate_hz
        self._last_ns: int | None = None
        self._rest = b""
        self._thermometer_due = 0.0
        # The kernel lets one process open the device, so no other's capture is disturbed below.
        self._descriptor = os.open(DEVICE_FILES / folder.name, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self._buffer = folder / ("buffer0" if (folder / "buffer0").is_dir() else "buffer")
            self._start(trigger)
        except (OSError, ValueError) as error:
            os.close(self._descriptor)
            raise OSError(str(error)) from error
        self._read_at = time.monotonic()

    def read(self, timeout_s: float) -> Floats:
        select.select([self._descriptor], [], [], timeout_s)
        try:
            data = os.read(self._descriptor, self._length * self._format.size - len(self._rest))
        except BlockingIOError:
            return np.empty((0, len(self._axes)))
        if not data:
            raise OSError("its buffer has ended")
        now = time.monotonic()
        waited_s = now - self._read_at
        self._read_at = now
        data = self._rest + data
        whole = len(data) - len(data) % self._format.size
        raw = self._format.decode(data[:whole])
        self._rest = data[whole:]
        samples = np.column_stack([self._scaled(axis, raw[axis]) for axis in self._axes])
        if _TEMPERATURE in raw:
            self.temperature_c = mean_temperature(
                self._scaled(_TEMPERATURE, raw[_TEMPERATURE]) / 1000
            )
        elif now >= self._thermometer_due:
            self.temperature_c = self._ask_thermometer()
            self._thermometer_due = now + READ_EVERY_S
        if _TIME in raw and len(samples):
            return with_gaps(samples, self._missing(raw[_TIME].astype(np.int64)), self._rate_hz)
        if len(samples) == self._length:  # A full buffer drops the newest scans.
            missing = waited_s * self._rate_hz - len(samples)
            return np.concatenate([samples, gap(missing, len(self._axes), self._rate_hz)])
        return samples

    def close(self) -> None:
        with suppress(OSError):
            _write(self._buffer / "enable", 0)
        os.close(self._descriptor)

    def _start(self, trigger: str | None) -> None:
        if not self._buffer.is_dir():
            raise OSError("its driver has no buffer, so it cannot sample evenly")
        _write(self._buffer / "enable", 0)
        own = self._attribute(self._axes[0], "sampling_frequency")
        if timer := self._attach(trigger):
            self._limit_band(own)
        if pace := timer or own:
            self._set_rate(pace)
        self._choose_channels()
        # The kernel rounds the length up to a power of two, and a full buffer must be known for one.
        self._length = 2 ** math.ceil(math.log2(_BUFFER_S * self._rate_hz))
        _write(self._buffer / "length", self._length)
        with suppress(OSError):
            _write(self._buffer / "watermark", math.ceil(_WAKE_S * self._rate_hz))
        try:
            _write(self._buffer / "enable", 1)
        except OSError as error:
            raise OSError(f"{error}; wire its interrupt line, or set `iio_trigger`") from error

    def _attach(self, trigger: str | None) -> Path | None:
        """The trigger's `sampling_frequency`, if it has one: then it sets the pace, and the sensor does not."""
        current = self._folder / "trigger/current_trigger"
        if trigger is None and current.exists() and not _read(current):
            own = f"-dev{self._folder.name.removeprefix('iio:device')}"
            names = [_read(each / "name") for each in sorted(DEVICES.glob("trigger*"))]
            trigger = next(
                (name for name in names if name.endswith(own) and "motion" not in name), None
            )
        if trigger is not None:
            _find("trigger*", trigger)
            _write(current, trigger)
        if not (current.exists() and _read(current)):
            return None
        pace = _find("trigger*", _read(current)) / "sampling_frequency"
        return pace if pace.exists() else None

    def _limit_band(self, own: Path | None) -> None:
        """A timer takes the sensor's latest sample unfiltered, so all that lies over half its rate would alias."""
        if own is None:
            low_pass = self._attribute(self._axes[0], "filter_low_pass_3db_frequency")
            if low_pass and (cutoff_hz := float(_read(low_pass))) > self._rate_hz / 2:
                raise OSError(
                    f"its filter passes {cutoff_hz:g} Hz; set `rate` to {2 * cutoff_hz:g} or more"
                )
            return
        offer = own.with_name(f"{own.name}_available")
        # A range, `[first step last]`, is left to the driver to round.
        offered = _read(offer).split() if offer.exists() and "[" not in _read(offer) else []
        enough = [each for each in offered if float(each) >= self._rate_hz]
        with suppress(OSError):
            _write(own, min(enough, key=float, default=f"{self._rate_hz:g}"))
        if not 0.995 <= float(_read(own)) / self._rate_hz <= _MOST_OVERSAMPLING:
            choices = " ".join(offered) or _read(own)
            raise OSError(
                f"it samples at {_read(own)} Hz, far from the timer's rate; set `rate` to one of {choices}"
            )

    def _set_rate(self, pace: Path) -> None:
        with suppress(OSError):  # What it then says of itself decides.
            _write(pace, f"{self._rate_hz:g}")
        if abs(float(_read(pace)) / self._rate_hz - 1) > 0.005:
            offer = pace.with_name(f"{pace.name}_available")
            choices = _read(offer) if offer.exists() else _read(pace)
            raise OSError(
                f"it cannot sample at {self._rate_hz:g} Hz; set `rate` to one of {choices}"
            )

    def _choose_channels(self) -> None:
        elements = (
            self._buffer if self._buffer.name == "buffer0" else self._folder / "scan_elements"
        )
        offered = sorted(path.name.removesuffix("_en") for path in elements.glob("in_*_en"))
        if not set(self._axes) <= set(offered):
            axes = [
                name.removeprefix("in_accel_") for name in offered if name.startswith("in_accel_")
            ]
            raise OSError(
                f"its axes are {', '.join(axes) or 'none'}; choose among them with `channels`"
            )
        wanted = list(self._axes)
        if _TEMPERATURE in offered and self._attribute(_TEMPERATURE, "scale"):
            wanted.append(_TEMPERATURE)
        self._conversions = {name: self._conversion(name) for name in wanted}
        if _TIME in offered:
            with suppress(
                OSError
            ):  # By default they follow the wall clock, whose steps would pass for gaps.
                _write(self._folder / "current_timestamp_clock", "monotonic")
                wanted.append(_TIME)
        for name in sorted(offered, key=wanted.__contains__):
            _write(elements / f"{name}_en", int(name in wanted))
        wanted.sort(key=lambda name: int(_read(elements / f"{name}_index")))
        self._format = ScanFormat(
            {name: parse_type(_read(elements / f"{name}_type")) for name in wanted}
        )

    def _attribute(self, channel: str, name: str) -> Path | None:
        """The channel's own, or the one that it shares with its kind, or with the whole device."""
        kind = "_".join(channel.split("_")[:2])
        paths = (
            self._folder / each
            for each in (f"{channel}_{name}", f"{kind}_{name}", f"in_{name}", name)
        )
        return next(filter(Path.exists, paths), None)

    def _conversion(self, channel: str) -> tuple[float, float]:
        offset = self._attribute(channel, "offset")
        scale = self._attribute(channel, "scale")
        if scale is None:
            raise OSError(f"its driver gives no scale for {channel}")
        factor = float(_read(scale))
        is_in_g = channel in self._axes and factor <= _SCALES_IN_G.get(
            _read(self._folder / "name"), 0
        )
        return float(_read(offset)) if offset else 0.0, factor * GRAVITY if is_in_g else factor

    def _scaled(self, channel: str, raw: np.ndarray) -> Floats:
        offset, scale = self._conversions[channel]
        return (raw.astype(np.float64) + offset) * scale

    def _ask_thermometer(self) -> float | None:
        """Some drivers refuse while their buffer runs."""
        with suppress(OSError, ValueError):
            if (ready := self._folder / f"{_TEMPERATURE}_input").exists():
                return mean_temperature(np.array([float(_read(ready)) / 1000]))
            raw = float(_read(self._folder / f"{_TEMPERATURE}_raw"))
            (offset, scale) = self._conversion(_TEMPERATURE)
            return mean_temperature(np.array([(raw + offset) * scale / 1000]))
        return None

    def _missing(self, times_ns: np.ndarray) -> Floats:
        steps = (
            np.diff(times_ns, prepend=times_ns[0] if self._last_ns is None else self._last_ns)
            / self._period_ns
        )
        self._last_ns = int(times_ns[-1])
        if len(
            usual := steps[abs(steps - 1) < 0.1]
        ):  # Follow the sensor's own clock, over 200 samples.
            self._period_ns *= 1 + (float(usual.mean()) - 1) * min(len(usual) / 200, 1)
        return np.where(steps > _LATE, steps - 1, 0)


def _find(pattern: str, name: str) -> Path:
    """By the driver's name, which a reboot cannot change, or by the folder's."""
    names = {
        folder: _read(folder / "name")
        for folder in sorted(DEVICES.glob(pattern))
        if (folder / "name").exists()
    }
    found = [folder for folder in names if name in (names[folder], folder.name)]
    if len(found) != 1:
        present = ", ".join(f"{each} ({folder.name})" for folder, each in names.items()) or "none"
        raise OSError(
            f"{'more than one' if found else 'nothing'} is named {name} in {DEVICES}, which has {present}"
        )
    return found[0]


def _read(path: Path) -> str:
    return path.read_text(errors="replace").strip()


def _write(path: Path, value: object) -> None:
    try:
        path.write_text(f"{value}\n")
    except OSError as error:
        raise OSError(f"{path} refuses {value} ({error.strerror})") from error
