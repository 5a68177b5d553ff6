"""Recordings that cannot make a baseline."""

from collections.abc import Sequence

from spanwatch_host.recordings import Recording
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.extraction import Minute
from spanwatch_shared.signal.features import Features, SpectrumFeatures
from spanwatch_shared.signal.minutes import MINUTE_S

LEAST_WINDOWS = 4
LEAST_MINUTES = 10


def require_length(minutes: float, decision_s: float) -> None:
    needed = max(LEAST_MINUTES, LEAST_WINDOWS * decision_s / MINUTE_S)
    if round(minutes, 1) < needed:
        other_way = ", or lower `decision_s`" if minutes >= LEAST_MINUTES else ""
        raise InputError(
            f"The recordings are too short: they hold {int(minutes)} minutes, and windows of {decision_s:g} s "
            f"need {needed:.0f}. Record for longer{other_way}."
        )


def require_rates(recordings: Sequence[Recording], *features: Features) -> None:
    for recording in recordings:
        for needed in filter(None, (each.unsuited_rate(recording.rate_hz) for each in features)):
            raise InputError(
                f"{recording.name} is sampled at {recording.rate_hz:g} Hz; these features need {needed}."
            )


def too_little_signal(
    shortfall: str, minutes: Sequence[Minute], spectrum: SpectrumFeatures
) -> InputError:
    """Add to a refusal whichever took most of the signal: frames too long for its pieces, faults, or quiet."""
    hop_s = spectrum.frame_s / 2
    frames = sum(len(minute.faults) for minute in minutes)
    good_frames = sum(len(minute.levels) for minute in minutes)
    rows = sum(len(minute.rows) for minute in minutes)
    pieces = sum(minute.first for minute in minutes)
    # A piece's first row takes two frames' time, where each later one takes half a frame's.
    unframed = min(frames, pieces * (spectrum.frames_per_row - 1))
    lost_to_frames = pieces + unframed
    # A faulty frame spoils every row that it is part of.
    lost_to_faults = min(frames - unframed - rows, (frames - good_frames) * spectrum.frames_per_row)
    lost_to_quiet = frames - unframed - rows - lost_to_faults
    if lost_to_frames >= max(lost_to_faults, lost_to_quiet):
        cause = (
            f"Frames of {spectrum.frame_s:.3g} s are too long for them: each unbroken piece loses its first "
            f"{spectrum.frames_per_row * hop_s:.0f} s. Lower `frame_s`, or record longer pieces."
        )
    elif lost_to_faults >= lost_to_quiet:
        cause = f"{1 - good_frames / frames:.0%} of the frames have faults. Check the sensor, or record for longer."
    else:
        cause = "For the rest of the time nothing excites the structure. Record for longer, or lower `decision_s`."
    return InputError(f"{shortfall} {cause}")
