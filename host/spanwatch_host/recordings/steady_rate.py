"""A node's capture at a rate that a file can state.

A node starts at its sensor's nominal rate, measures the true one within a minute, and follows its drift.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low

from spanwatch_host.recordings.recording import Recording
from spanwatch_shared.blocks import Block
from spanwatch_shared.signal.minutes import MINUTE_S

_CLOCK_DRIFT = 0.005
"""How far a sensor's clock drifts. A rate further from the usual one had not been measured yet."""
_JUDGED_S = 3600


def at_steady_rate(recording: Recording, *, drift: float = _CLOCK_DRIFT) -> Recording:
    """Give the usual rate to each block that is further from it than the share `drift`, and time the blocks anew.

    No sample changes. After a pause of a minute or more, the signal goes on at its own time.
    """
    usual_hz = _usual_rate(recording)

    def blocks() -> Iterator[Block]:
        end: float | None = None
        for block in recording.blocks():
            is_near = abs(block.rate_hz / usual_hz - 1) <= drift
            rate_hz = block.rate_hz if is_near else usual_hz
            time = block.time
            if end is not None and time is not None:
                gap_s = block.lost / rate_hz
                goes_on = gap_s < MINUTE_S or time <= end
                time = end + gap_s if goes_on else time
            yield replace(block, rate_hz=rate_hz, time=time)
            end = None if time is None else time + len(block.samples) / rate_hz

    return replace(recording, rate_hz=usual_hz, blocks=blocks)


def _usual_rate(recording: Recording) -> float:
    """Take the median over the first hour, so that a long download starts at once."""
    rates_hz = []
    seconds = 0.0
    for block in recording.blocks():
        rates_hz.append(block.rate_hz)
        seconds += len(block.samples) / block.rate_hz
        if seconds >= _JUDGED_S:
            break
    return median_low(rates_hz)
