"""What a bundle remembers of the healthy structure and its sensor. Field names are the stored format's."""

from dataclasses import dataclass, field

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.signal.features import SpectrumFeatures


@dataclass(frozen=True, eq=False)
class Normaliser:
    """Shape (curves, bins) for spectra and (channels, 1) for waveforms."""

    mean: Floats
    scale: Floats

    def apply(self, inputs: Floats) -> Floats:
        """Z-scored rows for the network, shape (rows, inputs)."""
        width = self.mean.size if self.mean.shape[1] > 1 else inputs.shape[-1]
        normalised: Floats = (inputs - self.mean) / self.scale
        return normalised.reshape(-1, width)


@dataclass(frozen=True)
class Mode:
    frequency_hz: float
    channel: int
    """The channel on which it stands out most."""
    prominence_db: float
    damping: float | None = None
    shape: tuple[float, ...] | None = None
    """A real number for each channel. A bundle of version 1 has neither this nor `damping`."""
    always_heard: bool = False
    """Whether every window of the baseline showed it, so that its absence means something."""
    band: int = 0
    """Where it is followed: 0 for the main band, and from 1 for each of `Baseline.other_bands`."""


@dataclass(frozen=True, eq=False)
class Band:
    """A range of frequencies in which modes are followed at one resolution."""

    spectrum: SpectrumFeatures
    reference: Floats
    """The mean row, shape (curves, points)."""
    steady: bool = False
    """Whether its modes are as steady as a machine, as under regular hits, so that steadiness tells nothing."""


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Each mode's spectra and co-spectra at its peak, as shares of its power: shape (modes, curves).

    They are zero for a mode outside the main band.
    """

    centres: Floats
    scatters: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Baseline:
    reference: Floats
    """The main band's, as is `steady`. See `Band`."""
    other_bands: list[Band] = field(default_factory=list)
    modes: list[Mode]
    untracked_hz: tuple[float, ...] = ()
    """Modes that are too faint to follow. Their peaks must not be taken for another mode's."""
    frequencies: FrequencyModel
    shapes: ShapeModel | None = None
    least_contrast: Floats
    """Per channel: how little the log spectrum ever swung about its trend."""
    steady: bool = False
    loads_hz: tuple[tuple[float, float], ...] = ()
    """Bands that machines, walkers or waves filled."""
    quiet_level: float | None = None
    """Under this log level a row holds only the sensor's noise, as between trains. None if no row did."""
    longest_quiet_s: float = 0.0
    """How long such quiet may last before the last verdict is too old to show."""

    @property
    def other_spectra(self) -> list[SpectrumFeatures]:
        return [band.spectrum for band in self.other_bands]


@dataclass(frozen=True, eq=False)
class SensorModel:
    """Per channel. A floor is the log level, in (m/s²)²/Hz, of a window's quietest frames."""

    lowest_floor: Floats
    highest_floor: Floats
    usual_floor: Floats
    loudest: Floats
    """The highest peak of ordinary traffic, in m/s²."""
    offset: Floats
    """The mean acceleration: gravity, for a sensor that feels it."""
    tilt_limit_deg: float
    calibrated: bool = True
    """False if the baseline was in counts or volts, and so are all of these."""


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The network's reconstruction error on held-out healthy signal."""

    weights: Floats
    """Each input's weight in the error."""
    usual_error: float
    own_days_limit: float
    """The most that the baseline's own days showed. This and the other limits are in units of the usual error."""
    watch_limit: float
    alarm_limit: float | None
    """None unless whole days were held out."""
    window_error: float | None = None
    """For waveforms: the error over which a single one counts as unusual."""


@dataclass(frozen=True, eq=False)
class SelfTest:
    inputs: Floats
    outputs: Floats
