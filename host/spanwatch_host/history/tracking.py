"""Follows modes from one period to the next, as tracks.

Temperature moves all modes at once, so each period has a common level, in log frequency. A track is a Kalman filter
for a mode's own offset and for its sensitivity to that level. Every score is a log likelihood ratio: that a peak is
the track's mode, against its being something new.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from spanwatch_shared.arrays import Floats, Ints, Mask

SURE = 2.0
"""A reading of a period is in doubt if another comes within this score of it: odds of 7 to 1."""
_FIRST_SCATTER = 0.008
_LEAST_SCATTER = 0.003
"""Of a frequency about its prediction, as a ratio. Each track learns its own, between periods."""
_SAME_FREQUENCY = 2 * _LEAST_SCATTER
"""Two modes this close get the right frequency, within its scatter, whichever peak each one takes."""
_SENSITIVITY_SPREAD = 0.3
_UNEVEN = 0.15
"""The share of a common move by which one mode may depart from its usual part in it."""
_SEASON_DRIFT = 0.02
_SEASON_H = 1500.0
"""Unseen for so many hours, a mode may have drifted this far against the others."""
_HOURLY_MOVE = 0.01
_SEASON_MOVE = 0.05
_FURTHEST_MOVE = 0.3
"""Of the common level: usual in an hour, usual over a long gap, and the most at one step."""
_LEAST_UNLIKE = 0.02
_FIRST_UNLIKE = 0.05
"""The scale of 1 - MAC between a mode's shapes in two periods."""
_SHAPE_COST = 2.0
"""Different modes often look alike to a few sensors, so a like shape earns this much less than chance would say."""
_WORST_IF_MIXED = -1.5
_DAMPING_SPREAD = 0.5
"""Of its logarithm."""
_MEMORY = 30
"""The periods over which a track averages its scatter, shape, damping and presence."""
_FIRST_PRESENCE = 0.1
_MOST_PRESENCE = 0.9
"""The share of periods in which a track is expected: when it is new, and at most."""
_MOST_LEVELS = 40
_ESTABLISHED = 5
_LONGEST_DOUBT_H = 12.0
_PATIENCE = 12
"""A track is closed when it has been absent for so many periods for each one in which it was found."""


@dataclass(frozen=True)
class Peaks:
    """The modes that were identified in one period, before they have numbers."""

    time_h: float
    log_hz: Floats
    log_damping: Floats
    shapes: Floats
    """Shape (peaks, the archive's channels), with NaN for a channel that did not work."""

    @property
    def is_mixed(self) -> Mask:
        """Tell which peaks lie within a half-width of another. Any blend of two such shapes fits the signal."""
        gaps = np.abs(self.log_hz - self.log_hz[:, None])
        return np.asarray((gaps < np.exp(self.log_damping)).sum(axis=0) > 1)


@dataclass
class Tracks:
    levels: list[float] = field(default_factory=list)
    """The common level in each period."""
    labels: list[Ints] = field(default_factory=list)
    """The track of each peak of each period."""
    rivals: list[Ints] = field(default_factory=list)
    """Another track that each peak may well belong to, or -1."""


def shared_mac(first: Floats, second: Floats) -> Floats:
    """Give the MAC of each shape with each, on the channels that both have. It is NaN if those are fewer than two."""
    has_first = np.isfinite(first)
    has_second = np.isfinite(second)
    first = np.where(has_first, first, 0)
    second = np.where(has_second, second, 0)
    lengths = (first**2 @ has_second.T) * (has_first @ (second**2).T)
    is_known = has_first.astype(float) @ has_second.T > 1
    return np.where(is_known, (first @ second.T) ** 2 / (lengths + 1e-300), np.nan)


def follow(periods: list[Peaks], channel_count: int) -> Tracks:
    """Put every peak on a track, which is a new one if none fits."""
    tracker = _Tracker(channel_count)
    tracks = Tracks()
    for peaks in periods:
        labels, rivals = tracker.step(peaks)
        tracks.levels.append(tracker.level)
        tracks.labels.append(labels)
        tracks.rivals.append(rivals)
    return tracks


def _track_type(channel_count: int) -> np.dtype[np.void]:
    numbers = (
        "log_hz",  # Where it was when it was last found,
        "level",  # the common level then,
        "time_h",  # and the time.
        "sensitivity",
        "place_variance",
        "covariance",
        "sensitivity_variance",
        "scatter_variance",
        "log_damping",
        "unlike",
        "presence",
    )
    counts = ("label", "count", "absent")
    return np.dtype(
        [(name, float) for name in numbers]
        + [(name, int) for name in counts]
        + [("shape", float, (channel_count,))]
    )


class _Tracker:
    def __init__(self, channel_count: int) -> None:
        self.level = 0.0
        self._open = np.zeros(0, _track_type(channel_count))
        self._started = 0
        self._time_h = -np.inf

    def step(self, peaks: Peaks) -> tuple[Ints, Ints]:
        """Give the track of each of a period's peaks, and its rival."""
        labels = np.full(len(peaks.log_hz), -1)
        rivals = labels.copy()
        if not len(labels):
            return labels, rivals
        if len(self._open):
            self._continue_tracks(peaks, labels, rivals)
        self._start_tracks(peaks, labels)
        self._time_h = peaks.time_h
        return labels, rivals

    def _continue_tracks(self, peaks: Peaks, labels: Ints, rivals: Ints) -> None:
        tracks = self._open
        unlike = 1 - shared_mac(tracks["shape"], peaks.shapes)
        likeness = self._likeness(peaks, unlike)
        levels, priors = self._likely_levels(peaks, likeness)
        scores = self._nearness(peaks, levels) + likeness
        gains = np.maximum(scores, 0)
        totals = priors + np.minimum(gains.max(axis=1).sum(axis=1), gains.max(axis=2).sum(axis=1))
        best = int(totals.argmax())
        rows, columns = linear_sum_assignment(gains[best], maximize=True)
        is_match = gains[best][rows, columns] > 0
        rows = rows[is_match]
        columns = columns[is_match]

        rival_rows = _rivals(gains[best], rows, columns)
        for other in gains[totals > totals[best] - SURE]:
            favourites = other[:, columns].argmax(axis=0)
            differs = other[favourites, columns] > other[rows, columns] + SURE
            rival_rows = np.where(differs, favourites, rival_rows)
        labels[columns] = tracks["label"][rows]
        taken_log_hz = np.full(len(tracks), np.nan)
        taken_log_hz[rows] = peaks.log_hz[columns]
        is_tie = np.abs(taken_log_hz[rival_rows] - taken_log_hz[rows]) < _SAME_FREQUENCY
        rivals[columns] = np.where((rival_rows < 0) | is_tie, -1, tracks["label"][rival_rows])

        # A track that learnt from a doubtful peak would be drawn to the other mode. But while it learns nothing it
        # grows vaguer, so once each of the two has a peak, it may not wait for long.
        is_clear = (rival_rows < 0) | (tracks["count"][rival_rows] < _ESTABLISHED)
        is_overdue = peaks.time_h - tracks["time_h"][rows] > _LONGEST_DOUBT_H
        is_clear |= is_overdue & np.isin(rival_rows, rows)
        if is_clear.any():
            clear_rows = rows[is_clear]
            clear_columns = columns[is_clear]
            self.level = self._fit_level(peaks, levels[best], clear_rows, clear_columns)
            self._learn(peaks, clear_rows, clear_columns, unlike[clear_rows, clear_columns])
        tracks["absent"] += 1
        tracks["absent"][rows] = 0
        tracks["presence"] += ((tracks["absent"] == 0) - tracks["presence"]) / _MEMORY
        self._open = tracks[tracks["absent"] <= _PATIENCE * tracks["count"]]

    def _likeness(self, peaks: Peaks, unlike: Floats) -> Floats:
        """Score all but frequency: shape, damping, and how often the track is found. Shape (tracks, peaks)."""
        tracks = self._open
        scale = np.maximum(2 * tracks["unlike"], _LEAST_UNLIKE)[:, None]
        by_shape = np.log(2 / scale) - 3 * np.log1p(unlike / scale) - _SHAPE_COST
        by_shape = np.where(peaks.is_mixed, np.maximum(by_shape, _WORST_IF_MIXED), by_shape)
        off = (peaks.log_damping - tracks["log_damping"][:, None]) / _DAMPING_SPREAD
        by_damping = 0.5 - 1.5 * np.log1p(off**2 / 2)
        presence = np.clip(tracks["presence"], _FIRST_PRESENCE, _MOST_PRESENCE)[:, None]
        by_presence = np.log(presence / (1 - presence))
        return np.asarray(np.where(np.isnan(by_shape), 0, by_shape) + by_damping + by_presence)

    def _likely_levels(self, peaks: Peaks, likeness: Floats) -> tuple[Floats, Floats]:
        """List the levels at which some peak would lie on a track, and score each for its move since the last."""
        expected, _ = self._predict(np.array([self.level]), peaks.time_h)
        moves = (peaks.log_hz - expected[0][:, None]).ravel()
        moves = moves[np.argsort(-likeness.ravel(), kind="stable")]
        moves = moves[np.abs(moves) < _FURTHEST_MOVE][:_MOST_LEVELS]
        moves = np.unique(np.rint(np.append(moves, 0) / _LEAST_SCATTER)) * _LEAST_SCATTER
        usual = min(_HOURLY_MOVE * max(peaks.time_h - self._time_h, 1) ** 0.3, _SEASON_MOVE)
        return self.level + moves, -np.log1p((moves / usual) ** 2)

    def _predict(self, levels: Floats, time_h: float) -> tuple[Floats, Floats]:
        """Give each track's log frequency at each level, and its variance. Both have shape (levels, tracks)."""
        tracks = self._open
        moves = levels[:, None] - tracks["level"]
        hours = np.maximum(time_h - tracks["time_h"], 1)
        drift = 0.15 * tracks["scatter_variance"] * np.sqrt(np.minimum(hours, _SEASON_H))
        drift += _SEASON_DRIFT**2 * np.minimum(hours / _SEASON_H, 1)
        variances = tracks["place_variance"] + drift + 2 * moves * tracks["covariance"]
        variances += moves**2 * (tracks["sensitivity_variance"] + _UNEVEN**2)
        return tracks["log_hz"] + tracks["sensitivity"] * moves, variances

    @property
    def _noise(self) -> Floats:
        """The part of each track's scatter that is the identification's, and says nothing of the next period."""
        return np.asarray(0.6 * self._open["scatter_variance"])

    def _nearness(self, peaks: Peaks, levels: Floats) -> Floats:
        """Score frequency by Student's t with four degrees of freedom. Shape (levels, tracks, peaks)."""
        expected, variances = self._predict(levels, peaks.time_h)
        variances = (variances + self._noise)[:, :, None]
        squares = (peaks.log_hz - expected[:, :, None]) ** 2 / variances
        return np.asarray(np.log(0.375 / np.sqrt(variances)) - 2.5 * np.log1p(squares / 4))

    def _fit_level(self, peaks: Peaks, level: float, rows: Ints, columns: Ints) -> float:
        """Refine the level by weighted least squares, in which a mode that moved alone counts for little."""
        expected, variances = self._predict(np.array([level]), peaks.time_h)
        errors = peaks.log_hz[columns] - expected[0, rows]
        weights = 1 / ((variances[0] + self._noise)[rows] + errors**2 / 4)
        slopes = self._open["sensitivity"][rows]
        return float(level + weights @ (slopes * errors) / (weights @ slopes**2 + _HOURLY_MOVE**-2))

    def _learn(self, peaks: Peaks, rows: Ints, columns: Ints, unlike: Floats) -> None:
        expected, variances = (
            each[0, rows] for each in self._predict(np.array([self.level]), peaks.time_h)
        )
        found = self._open[rows]
        errors = peaks.log_hz[columns] - expected
        totals = variances + self._noise[rows]
        covariances = (
            found["covariance"] + (self.level - found["level"]) * found["sensitivity_variance"]
        )
        found["log_hz"] = expected + variances / totals * errors
        found["sensitivity"] = np.clip(found["sensitivity"] + covariances / totals * errors, -1, 4)
        found["place_variance"] = variances * (1 - variances / totals)
        found["covariance"] = covariances * (1 - variances / totals)
        found["sensitivity_variance"] -= covariances**2 / totals
        found["level"] = self.level
        found["time_h"] = peaks.time_h
        found["count"] += 1

        share = 1 / np.minimum(found["count"], _MEMORY)
        surprise = np.minimum(errors**2 / totals, 9)
        found["scatter_variance"] = np.maximum(
            found["scatter_variance"] * (1 + share / 2 * (surprise - 1)), _LEAST_SCATTER**2
        )
        found["log_damping"] += share * (peaks.log_damping[columns] - found["log_damping"])
        share = np.where(peaks.is_mixed[columns], share**2, share)
        found["unlike"] += share * np.where(np.isnan(unlike), 0, unlike - found["unlike"])
        found["shape"] = _blend(found["shape"], peaks.shapes[columns], share)
        self._open[rows] = found

    def _start_tracks(self, peaks: Peaks, labels: Ints) -> None:
        columns = np.flatnonzero(labels < 0)
        if not len(columns):
            return
        labels[columns] = self._started + np.arange(len(columns))
        self._started += len(columns)
        new = np.zeros(len(columns), self._open.dtype)
        new["label"] = labels[columns]
        new["count"] = 1
        new["log_hz"] = peaks.log_hz[columns]
        new["level"] = self.level
        new["time_h"] = peaks.time_h
        new["sensitivity"] = 1
        new["sensitivity_variance"] = _SENSITIVITY_SPREAD**2
        new["scatter_variance"] = _FIRST_SCATTER**2
        new["place_variance"] = _FIRST_SCATTER**2
        new["log_damping"] = peaks.log_damping[columns]
        new["unlike"] = _FIRST_UNLIKE
        new["presence"] = _FIRST_PRESENCE if len(self._open) else 1
        new["shape"] = peaks.shapes[columns]
        self._open = np.concatenate([self._open, new])


def _rivals(gains: Floats, rows: Ints, columns: Ints) -> Ints:
    """Find for each pair the track that could take its peak at little loss, by a swap if it has one. -1 is none."""
    own = gains[rows, columns]
    losses = own - gains[:, columns]
    losses[rows] += own[:, None] - gains[np.ix_(rows, columns)].T
    losses[gains[:, columns] <= 0] = np.inf
    losses[rows, np.arange(len(rows))] = np.inf
    return np.where(losses.min(axis=0) < SURE, losses.argmin(axis=0), -1)


def _blend(usual: Floats, shapes: Floats, share: Floats) -> Floats:
    """Move each usual shape towards a new one, after matching its sign and size on the channels that both have."""
    is_shared = np.isfinite(usual + shapes)
    old = np.where(is_shared, usual, 0)
    new = np.where(is_shared, shapes, 0)
    size = np.sqrt(((old**2).sum(axis=1) + 1e-30) / ((new**2).sum(axis=1) + 1e-30))
    scaled = shapes * np.copysign(size, (old * new).sum(axis=1))[:, None]
    blended = usual + share[:, None] * (scaled - usual)
    return np.where(is_shared, blended, np.where(np.isnan(usual), scaled, usual))
