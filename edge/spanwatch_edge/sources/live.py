"""Keeps a sensor going: notices a stall, reopens it, measures its rate and accounts for the time lost."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np

from spanwatch_edge.sources.base import Layout
from spanwatch_edge.sources.rate import RateMeter
from spanwatch_edge.sources.temperature import Latest
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block

BEAT_S = 0.2
LONGEST_PAUSE_S = 30.0


class Sensor(Protocol):
    complaint: str
    """What was wrong with the last thing read, if anything."""
    temperature_c: float | None
    """Its own thermometer's, with the last samples read."""

    def read(self, timeout_s: float) -> Floats:
        """Samples in m/s², perhaps none, with a row of NaN for each one lost. Raises OSError if the sensor is gone."""

    def close(self) -> None: ...


class LiveSource:
    live = True

    def __init__(self, layout: Layout, open_sensor: Callable[[], Sensor], stall_s: float) -> None:
        self.layout = layout
        self.fault = ""
        self._open_sensor = open_sensor
        self._stall_s = stall_s
        self._sensor: Sensor | None = None
        self._meter = RateMeter(layout.rate_hz)
        self._accounted_until = self._heard_at = self._reopen_at = time.monotonic()
        self._pause_s = 0.5
        self._temperature = Latest()

    def read(self) -> Block:
        samples = self._poll()
        now = time.monotonic()
        rate_hz = self._meter.rate_hz
        lost = (
            max(int((now - self._accounted_until) * rate_hz) - len(samples), 0) if self.fault else 0
        )
        self._accounted_until += lost / rate_hz
        if len(samples):
            self._meter.count(len(samples), now)
            self._accounted_until = now
            self._temperature.note(self._sensor.temperature_c if self._sensor else None, now)
        if self._meter.trickle_hz is not None:
            self._fail(
                f"samples come at {self._meter.trickle_hz:.3g} Hz, not {self.layout.rate_hz:g}"
            )
        elif np.isfinite(samples[:, : self.layout.count]).any():
            self.fault = ""
            self._heard_at = now
            self._pause_s = 0.5
        elif self._sensor is not None and now - self._heard_at > self._stall_s:
            self._fail(f"no usable sample for {self._stall_s:g} s{self._sensor.complaint}")
        return self.layout.with_others_apart(
            Block(samples, rate_hz, lost=lost, temperature_c=self._temperature.at(now))
        )

    def close(self) -> None:
        if self._sensor is not None:
            self._sensor.close()
            self._sensor = None

    def _poll(self) -> Floats:
        try:
            if self._sensor is None and time.monotonic() >= self._reopen_at:
                self._sensor = self._open_sensor()
                self._heard_at = time.monotonic()
            if self._sensor is not None:
                return self._sensor.read(BEAT_S)
            time.sleep(BEAT_S)
        except OSError as error:
            self._fail(error.strerror or str(error))
        return np.empty((0, self.layout.count + len(self.layout.others)))

    def _fail(self, cause: str) -> None:
        self.close()
        self._meter.interrupt()
        self.fault = f"{self.layout.name}: {cause}."
        self._reopen_at = time.monotonic() + self._pause_s
        self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)
