"""A first pass over the recordings: how much there is, and the spectra that show its modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.building.refusals import require_length
from spanwatch_host.modal.covariances import CrossSpectra
from spanwatch_host.modal.pooling import pool
from spanwatch_host.recordings import Recording
from spanwatch_shared.signal.minutes import MINUTE_S


@dataclass(frozen=True)
class Survey:
    minutes: float
    rate_hz: float
    """The lowest of the recordings' rates."""
    unbroken_s: float
    """Half of the signal comes in runs at least this long."""
    spectra: CrossSpectra
    dates_rise: bool


def survey(recordings: Sequence[Recording], decision_s: float) -> Survey:
    pooled = pool(recordings)
    runs_s = sorted(pooled.runs_s)
    require_length(sum(runs_s) / MINUTE_S, decision_s)
    unbroken_s = runs_s[int(np.searchsorted(np.cumsum(runs_s), sum(runs_s) / 2))]
    return Survey(
        minutes=sum(runs_s) / MINUTE_S,
        rate_hz=min(each.rate_hz for each in recordings),
        unbroken_s=unbroken_s,
        spectra=pooled.spectra,
        dates_rise=pooled.dates_rise,
    )
