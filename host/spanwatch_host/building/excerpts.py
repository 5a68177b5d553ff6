"""The features of the healthy recordings, in bounded memory, split into what trains and what is held out."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.building.refusals import require_rates, too_little_signal
from spanwatch_host.modal.pooling import unusable
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import raw_minutes
from spanwatch_host.running.threads import one_thread, read_ahead
from spanwatch_shared.bundle.measuring_rule import WindowRule
from spanwatch_shared.detector.measurement import Measurement, Meter
from spanwatch_shared.detector.window import SlidingWindow, Window, full_row_count, without_quiet
from spanwatch_shared.signal.extraction import Extractor, Minute
from spanwatch_shared.signal.features import Features, SpectrumFeatures
from spanwatch_shared.signal.minutes import MINUTE_S

FEATURE_BYTES = 500_000_000
"""Past this, half hours are sampled evenly from the whole baseline."""
WEEK_DAYS = 7
_SAMPLED_MINUTES = 30
_HELD_OUT_SHARE = 1 / 6
_LEAST_WINDOWS = 2
_MOST_WINDOWS = 24
"""In an excerpt. The baseline as a whole needs the least too."""
_DAY_S = 86400


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Minutes that follow one another, but for pauses and quiet."""

    source: str
    minutes: list[Minute]

    @property
    def day(self) -> int | None:
        return day_of(self.minutes[0])

    @property
    def row_count(self) -> int:
        return sum(len(minute.rows) for minute in self.minutes)


@dataclass(frozen=True)
class Healthy:
    spectrum: SpectrumFeatures
    decision_s: float
    rule: WindowRule
    excerpts: list[Excerpt]
    """All of it, before it was split."""
    training: list[Excerpt]
    held_out: list[Excerpt]
    held_out_by: str = ""
    """`days`, `recordings` or `blocks of time`."""

    @property
    def full_rows(self) -> int:
        return full_row_count(self.spectrum, self.decision_s)

    def windows(self, excerpts: Sequence[Excerpt]) -> Iterator[Window]:
        """Those that the detector would judge: one for each minute."""
        for excerpt in excerpts:
            sliding = SlidingWindow(self.spectrum, self.decision_s, self.rule)
            yield from list(filter(None, map(sliding.add, excerpt.minutes))) or self.tiles(
                [excerpt]
            )

    def tiles(self, excerpts: Sequence[Excerpt]) -> Iterator[Window]:
        """Windows that do not overlap, and hold every row between them."""
        for excerpt in excerpts:
            for minutes in _parts(excerpt.minutes, self.full_rows):
                count = sum(len(minute.rows) for minute in minutes)
                yield Window(minutes, count, min(1.0, count / self.full_rows))


def day_of(minute: Minute) -> int | None:
    return None if minute.time is None else int((minute.time - MINUTE_S / 2) // _DAY_S)


def extract(
    recordings: Sequence[Recording],
    minute_count: float,
    spectra: Sequence[SpectrumFeatures],
    features: Features,
) -> list[Excerpt]:
    """Each recording's minutes or, of a long baseline, an even sample of them. The main band comes first."""
    spectrum = spectra[0]
    row_values = (spectrum.channel_count + len(spectrum.pairs)) * sum(
        len(band.grid_hz) for band in spectra
    )
    values = row_values * (2 * MINUTE_S / spectrum.frame_s + 1)
    values += MINUTE_S * recordings[0].rate_hz * spectrum.channel_count * (features != spectrum)
    share = FEATURE_BYTES / (4 * values * minute_count)
    extractor = Extractor(spectrum, features, spectra[1:])
    excerpts: list[Excerpt] = []
    kept = 0
    keeping = True
    for seen, (recording, raw) in enumerate(read_ahead(raw_minutes(recordings))):
        if seen % _SAMPLED_MINUTES == 0:
            raw = raw if keeping else replace(raw, first=True)
            keeping = kept <= share * seen
        if keeping:
            if not excerpts or excerpts[-1].source != recording.name:
                excerpts.append(Excerpt(recording.name, []))
            excerpts[-1].minutes.append(extractor.extract(raw))
            kept += 1
    minutes = [minute for excerpt in excerpts for minute in excerpt.minutes]
    if sum(minute.good_share for minute in minutes) < len(minutes) / 10:
        raise unusable(
            np.concatenate([minute.faults for minute in minutes]), recordings[0].channels
        )
    return excerpts


def excited(excerpts: Sequence[Excerpt], quiet_level: float | None) -> list[Excerpt]:
    return [
        Excerpt(each.source, [without_quiet(minute, quiet_level) for minute in each.minutes])
        for each in excerpts
    ]


@one_thread()
def measure_windows(
    recordings: Sequence[Recording],
    meter: Meter,
    features: Features,
    decision_s: float,
    *,
    overlapping: bool,
) -> list[Measurement]:
    """A window for each minute, or windows that hold each row once. Of very long recordings, an even sample."""
    require_rates(recordings, meter.spectrum, features)
    spectra = [meter.spectrum, *meter.baseline.other_spectra]
    recorded = extract(recordings, sum(1 for _ in raw_minutes(recordings)), spectra, features)
    found = regroup(
        excited(recorded, meter.baseline.quiet_level), meter.spectrum, decision_s, meter.rule.window
    )
    return list(map(meter.measure, (found.windows if overlapping else found.tiles)(found.excerpts)))


def regroup(
    recorded: Sequence[Excerpt], spectrum: SpectrumFeatures, decision_s: float, rule: WindowRule
) -> Healthy:
    """Excerpts end with their recording or their day, unless that leaves too little for a window, as in bursts."""
    full = full_row_count(spectrum, decision_s)
    excerpts = list[Excerpt]()
    count = 0
    last = None
    for source, minute in (
        (each.source, minute) for each in recorded for minute in each.minutes if len(minute.rows)
    ):
        place = source, day_of(minute)
        if (
            last is None
            or (place != last and count >= (full if place[1] == last[1] else full / 2))
            or count >= _MOST_WINDOWS * full
        ):
            excerpts.append(Excerpt(source, []))
            count = 0
        excerpts[-1].minutes.append(minute)
        count = count + len(minute.rows)
        last = place
    if len(excerpts) > 1 and count < full / 2:
        excerpts[-2].minutes.extend(excerpts.pop().minutes)
    return Healthy(spectrum, decision_s, rule, excerpts, excerpts, [])


def split(whole: Healthy, recorded: Sequence[Excerpt]) -> Healthy:
    """Hold out whole days if there is a week of them, else whole recordings, else blocks of time.

    `recorded` has the minutes without rows too, by which a refusal can say where the signal went.
    """
    excerpts = whole.excerpts
    full = whole.full_rows
    total = _length(excerpts)
    minutes = [minute for excerpt in recorded for minute in excerpt.minutes]
    if total < _LEAST_WINDOWS * full:
        shortfall = (
            f"The recordings hold only {total * whole.spectrum.frame_s / 2:.0f} s of usable signal, and windows of "
            f"{whole.decision_s:g} s need {_LEAST_WINDOWS * whole.decision_s:g}."
        )
        raise too_little_signal(shortfall, minutes, whole.spectrum)
    days = {excerpt.day for excerpt in excerpts}
    if (
        None not in days
        and len(days) >= WEEK_DAYS
        and (parted := _hold_out(whole, lambda each: each.day, "days", 2))
    ):
        return parted
    if parted := _hold_out(whole, lambda each: each.source, "recordings", 1):
        return parted
    size = min(max(2 * full, total // 12), total // 3)
    blocks = [
        Excerpt(each.source, minutes) for each in excerpts for minutes in _parts(each.minutes, size)
    ]
    parted = _hold_out(
        replace(whole, training=blocks), id, "blocks of time", min(3, max(1, len(blocks) // 4))
    )
    if parted is None:
        raise too_little_signal(
            "The usable signal lies in too few minutes to hold any out.", minutes, whole.spectrum
        )
    return parted


def _parts(minutes: list[Minute], row_count: int) -> list[list[Minute]]:
    """Equal parts of about so many rows, or more."""
    ends = np.cumsum([len(minute.rows) for minute in minutes])
    shares = np.linspace(0, ends[-1], max(1, ends[-1] // row_count) + 1)
    edges = np.unique(np.searchsorted(ends, shares, side="right"))
    return [minutes[start:stop] for start, stop in itertools.pairwise(edges)]


def _hold_out(
    whole: Healthy, group_of: Callable[[Excerpt], Hashable], kind: str, least: int
) -> Healthy | None:
    groups = list(dict.fromkeys(map(group_of, whole.training)))
    count = max(least, round(len(groups) * _HELD_OUT_SHARE))
    chosen = {groups[int((place + 0.5) * len(groups) / count)] for place in range(count)}
    held_out = [excerpt for excerpt in whole.training if group_of(excerpt) in chosen]
    if not 0.05 <= _length(held_out) / _length(whole.training) <= 0.55:
        return None
    training = [excerpt for excerpt in whole.training if group_of(excerpt) not in chosen]
    return replace(whole, training=training, held_out=held_out, held_out_by=kind)


def _length(excerpts: Sequence[Excerpt]) -> int:
    return sum(excerpt.row_count for excerpt in excerpts)
