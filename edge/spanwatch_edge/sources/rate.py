"""The true sample rate, from the count of samples against the node's monotonic clock.

A link can hold samples back, and hand them over in bursts, but it cannot deliver one before it was taken. So the rate
is the slope through the moments at which the node had caught up best.
"""

from collections import deque

import numpy as np

from spanwatch_shared.arrays import Floats

SETTLE_S = 30.0
WINDOW_S = 600
PRECISION = 0.001
"""A measurement this sure is always taken. A vaguer one is taken only if it shows that the rate in use is worse."""
_PARTS = 24
_FEWEST_PARTS = 5


class RateMeter:
    def __init__(self, nominal_hz: float) -> None:
        self.rate_hz = self._nominal_hz = nominal_hz
        self._points: deque[tuple[float, int]] = deque(maxlen=WINDOW_S)
        """The last reading of each second that had any."""
        self.trickle_hz: float | None = None
        """The measured rate, if it is too low to be this sensor's."""
        self._count = 0
        self._fitted_at = -np.inf

    def count(self, samples: int, now: float) -> None:
        self._count += samples
        if self._points and now // 1 == self._points[-1][0] // 1:
            self._points.pop()
        elif (
            self._points
            and now - max(self._points[0][0], self._fitted_at) >= SETTLE_S
            and self._fit()
        ):
            self._fitted_at = now
        self._points.append((now, self._count))

    def interrupt(self) -> None:
        """Samples were lost: keep the rate, and start a new line."""
        self._points.clear()
        self.trickle_hz = None

    def _fit(self) -> bool:
        """Whether there were enough readings."""
        seconds, counts = self._caught_up()
        if len(seconds) < _FEWEST_PARTS:
            return False
        # The median of slopes over a third of the window shrugs off a burst of lost lines.
        lag = max(len(seconds) // 3, 1)
        slopes = np.sort((counts[lag:] - counts[:-lag]) / (seconds[lag:] - seconds[:-lag]))
        measured_hz = float(slopes[len(slopes) // 2])
        doubt_hz = float(np.sort(np.abs(slopes - measured_hz))[len(slopes) // 2 + 1])
        if measured_hz + doubt_hz < self._nominal_hz / 2:
            self.trickle_hz = measured_hz
        elif (
            self._nominal_hz / 2 <= measured_hz < 2 * self._nominal_hz
        ):  # Beyond that it is a file in a pipe.
            is_sure = doubt_hz <= PRECISION * measured_hz
            if is_sure or (
                len(seconds) >= _PARTS // 2 and 10 * doubt_hz <= abs(measured_hz - self.rate_hz)
            ):
                self.rate_hz = float(f"{measured_hz:.5g}")
        return True

    def _caught_up(self) -> tuple[Floats, Floats]:
        """The least delayed reading in each part of the window. A part is long enough to hold the end of a burst."""
        seconds, counts = (np.array(self._points) - self._points[0]).T
        part_s = max(seconds[-1] / _PARTS, 1.01 * np.diff(seconds).max(initial=1.0))
        parts = seconds // part_s
        lead = counts - self.rate_hz * seconds
        best = [np.where(parts == part, lead, -np.inf).argmax() for part in range(int(parts[-1]))]
        return seconds[best], counts[best]
