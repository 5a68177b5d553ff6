"""The true sample rate, from the count of samples against the node's monotonic clock."""

from collections import deque

import numpy as np

SETTLE_S = 30.0
WINDOW_S = 600


class RateMeter:
    def __init__(self, nominal_hz: float) -> None:
        self.rate_hz = self._nominal_hz = nominal_hz
        self._points: deque[tuple[float, int]] = deque(maxlen=WINDOW_S)
        self.trickle_hz: float | None = None
        """The measured rate, if it is too low to be this sensor's."""
        self._count = 0
        self._fitted_at = -np.inf

    def count(self, samples: int, now: float) -> None:
        self._count += samples
        if self._points and now - self._points[-1][0] < 1:
            return
        self._points.append((now, self._count))
        if now - self._points[0][0] >= SETTLE_S and now - self._fitted_at >= SETTLE_S:
            self._fitted_at = now
            self._fit()

    def interrupt(self) -> None:
        """Samples were lost: keep the rate, and start a new line."""
        self._points.clear()
        self.trickle_hz = None

    def _fit(self) -> None:
        # The median of slopes over a third of the window shrugs off late reads and a burst of lost lines.
        points = np.array(self._points)
        lag = max(len(points) // 3, 1)
        seconds, samples = (points[lag:] - points[:-lag]).T
        measured_hz = float(np.sort(samples / seconds)[len(seconds) // 2])
        if measured_hz < self._nominal_hz / 2:
            self.trickle_hz = measured_hz
        elif measured_hz < 2 * self._nominal_hz:  # Beyond that it is a file in a pipe, not a sensor.
            self.rate_hz = float(f"{measured_hz:.5g}")
