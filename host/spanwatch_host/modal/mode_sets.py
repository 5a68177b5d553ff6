"""The modes of one set of recordings, with their scatter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.modal.covariances import CrossSpectra
from spanwatch_host.modal.identification import Identification
from spanwatch_host.modal.pooling import pool, require_modes
from spanwatch_host.modal.scatter import ModeScatter, find_scatter
from spanwatch_host.recordings import Recording
from spanwatch_shared.arrays import Floats

_DAY_S = 86400
_LEAST_DAY_S = 1800


@dataclass(frozen=True)
class ModeSet:
    spectra: CrossSpectra
    identification: Identification
    scatter: ModeScatter
    seconds: float
    days: int
    """How many different days it is of. An undated recording is taken for one, if it holds half an hour or so."""

    @property
    def frequencies_hz(self) -> Floats:
        return np.array([mode.frequency_hz for mode in self.identification.modes])

    @property
    def damping(self) -> Floats:
        return np.array([mode.damping for mode in self.identification.modes])

    @property
    def shapes(self) -> Floats:
        """Shape (modes, channels)."""
        return np.array([mode.shape for mode in self.identification.modes])


def find_mode_set(recordings: Sequence[Recording]) -> ModeSet:
    pooled = pool(recordings)
    spectra = pooled.spectra
    seconds = sum(pooled.runs_s)
    identification = require_modes(spectra)
    starts = sorted(each.start for each in recordings if each.start is not None)
    # Counted from the first start, so that one night's recordings are one day in any time zone.
    days = len({round((start - starts[0]) / _DAY_S) for start in starts})
    days = days or min(len(recordings), round(seconds / _LEAST_DAY_S))
    days = max(1, days, round(seconds / _DAY_S))
    return ModeSet(spectra, identification, find_scatter(spectra, identification), seconds, days)
