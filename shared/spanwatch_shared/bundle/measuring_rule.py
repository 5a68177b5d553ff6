"""The settings by which signal becomes measurements: its windows, its modes and the health of its sensor."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class WindowRule:
    least_coverage: float = 0.1
    """The share of a full window's rows that is enough to judge, with limits widened to match."""
    warm_up_share: float = 1.0
    """Of a window's length, before the first is judged. `build` lowers this, and that, for short recordings."""
    longest_s: float = 6 * 3600.0
    """Older signal has left the window, however little has come since."""
    least_good_share: float = 0.5
    """A minute with fewer usable frames is a sensor fault."""


@dataclass(frozen=True, kw_only=True)
class TrackingRule:
    lowest_ratio: float = 0.45
    highest_ratio: float = 1.35
    """All frequencies together are sought between these ratios to the baseline's."""
    mode_reach: float = 0.15
    """And each mode this far under where that puts it, and half as far over."""
    mode_width: float = 0.12
    """A mode is known by the spectrum this far on each side of it."""
    learnt_shift: float = 0.02
    """As much of a common change as the baseline showed, up to this, is left for the network to reconstruct."""
    close_modes: float = 0.08
    """Of two modes nearer than this, either can be taken for the other."""
    least_band_match: float = 0.4
    least_mode_match: float = 0.6
    """The correlations with the baseline's spectrum under which the band, or a mode, is not found."""
    least_far_match: float = 0.75
    """And the one over which a peak out of reach is taken for a mode that has left its place."""
    least_height: float = 0.25
    sigmas: float = 3.5
    """A mode that is found has this share of its height in the baseline, and stands so far out of the noise."""
    load_excess_db: float = 8.0
    """A peak that stands this far over any mode within reach is a load's."""
    steady_db: float = 1.0
    steady_share: float = 0.7
    """So is one whose power, when it is loud, changes by less than that in this share of the frames."""


@dataclass(frozen=True, kw_only=True)
class SensorRule:
    noise_contrast: float = 0.6
    """The most that the log spectrum of pure noise swings in one row. It falls with the root of the rows."""
    floor_margin_db: float = 6.0
    dead_db: float = 20.0
    """A channel whose floor has sunk this far beside the others, and shows no mode, is dead."""
    gain_margin: float = 0.1
    moved_deg: float = 20.0
    """Damage does not turn a mode's shape by this much while its frequency stands. Moving the sensor does."""
