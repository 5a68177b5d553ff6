"""From recordings to their cross-spectra and their modes, or to the reason why they have none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.modal.covariances import CrossSpectra
from spanwatch_host.modal.identification import Identification, identify
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import raw_minutes
from spanwatch_host.running.threads import read_ahead
from spanwatch_shared.arrays import Ints
from spanwatch_shared.detector.explanation import explain_faults
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.minutes import RawMinute
from spanwatch_shared.signal.quality import ABSURD, Fault


@dataclass(frozen=True)
class Pooled:
    spectra: CrossSpectra
    runs_s: list[float]
    """The length of each unbroken run of signal."""
    dates_rise: bool
    """Whether each minute is dated after the one before. A node's clock can be set back."""


def pool(recordings: Sequence[Recording]) -> Pooled:
    """Pool the spectra of recordings with the same channels."""
    rate_hz = min(recording.rate_hz for recording in recordings)
    spectra = CrossSpectra(len(recordings[0].channels), rate_hz)
    runs_s = []
    times = []
    faults = None
    for _, minute in read_ahead(raw_minutes(recordings)):
        runs_s += [0.0] * minute.first
        runs_s[-1] += minute.samples.shape[1] / minute.rate_hz
        times.append(np.nan if minute.time is None else minute.time)
        if (found := channel_faults(minute)).any():
            faults = found
        else:
            spectra.add(minute)
    if faults is not None and not spectra.seconds:
        raise unusable(faults[None], recordings[0].channels)
    return Pooled(spectra, runs_s, dates_rise=bool(np.all(np.diff(times) > 0)))


def channel_faults(minute: RawMinute) -> Ints:
    """Give the `Fault` that keeps each channel of a minute out of the spectra, or 0."""
    usable = np.count_nonzero(np.abs(minute.samples) < ABSURD, axis=1)
    missing = usable < minute.samples.shape[1] / 2
    flat = (minute.samples == minute.samples[:, :1]).all(axis=1)
    return np.where(missing, int(Fault.MISSING), np.where(flat, int(Fault.FLAT), 0))


def require_modes(spectra: CrossSpectra) -> Identification:
    identification = identify(spectra)
    if identification.modes:
        return identification
    heard = " and ".join(
        f"{load.kind} at {load.frequency_hz:.3g} Hz" for load in identification.loads[:3]
    )
    besides = f", and {heard}" if heard else ""
    too_short = "Half a minute of signal is seldom enough. " if spectra.seconds < 30 else ""
    raise InputError(
        f"No mode of the structure was found: these recordings hold only sensor noise{besides}. "
        f"{too_short}Use a quieter sensor, mount it nearer mid-span, or record with more traffic."
    )


def unusable(faults: Ints, channels: Sequence[str]) -> InputError:
    cause = explain_faults(faults, channels)
    return InputError(
        f"Most of the recordings cannot be used. {cause} Leave a faulty channel out with `channels`."
    )
