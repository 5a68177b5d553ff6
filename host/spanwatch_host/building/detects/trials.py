"""Tests a new model: lowers the frequencies of its held-out signal, and finds the least drops that it detects."""

from dataclasses import replace

import numpy as np

from spanwatch_host.building.detects import series_trials
from spanwatch_host.building.detects.search import GREATEST_DROP
from spanwatch_host.building.detects.signal_trials import SignalTrials
from spanwatch_host.building.held_out_signal import held_out_signal
from spanwatch_host.building.preparation import Prepared
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.bundle import Bundle, decode_bundle
from spanwatch_shared.bundle.detects import Detects, LeastDrop, Sensitivity
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.detector.indicators import WATCH_SCORE
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import WaveformFeatures

_FIRST_GUESS = 0.03
_LEAST_FOLLOWED_SHARE = 0.5
"""Where the tracker measures less of a drop than this, trials on frequencies alone say nothing of the detector."""
_NOTHING = LeastDrop(None, None)


@one_thread()
def with_detects(bundle: Bundle, prepared: Prepared, progress: Progress = silent) -> Bundle:
    """Give the bundle with a statement of what it detects, or refuse it if that is nothing.

    The trials lower the modes. An older release's waveform model has none, and so stays untested.
    """
    if not bundle.baseline.modes and isinstance(bundle.features, WaveformFeatures):
        return bundle
    progress("Testing what it detects")
    return decode_bundle(replace(bundle, detects=_measure(bundle, prepared)).encoded, "The model")


def _measure(bundle: Bundle, prepared: Prepared) -> Detects:
    signal = held_out_signal(prepared)
    engine = open_engine(bundle)
    modes_hz = np.array([mode.frequency_hz for mode in bundle.baseline.modes])
    typical = series_trials.as_track(signal.windows, bundle)
    measured = [*prepared.training, *prepared.held_out]
    track = series_trials.as_track(measured, bundle)
    runs = (
        series_trials.runs_of_days(track)
        if track.is_dated and bundle.baseline.frequencies.daily
        else []
    )

    found: list[Sensitivity] = []
    for mode in (None, *range(len(modes_hz))):
        # Modes are much alike, so each search starts from what the last one found.
        last = found[-1] if found else Sensitivity(_NOTHING, _NOTHING, _NOTHING)
        guess = last.quick.watch or _FIRST_GUESS
        if len(modes_hz) and len(found) < 2:
            guess = series_trials.first_guess(bundle, typical, mode, guess)
        trials = SignalTrials(bundle, engine, signal, mode)
        quick = trials.least_drop(guess)
        slow = sudden = _NOTHING
        if (share := trials.followed_share) >= _LEAST_FOLLOWED_SHARE:
            sudden = series_trials.at_once(bundle, typical, mode, last.sudden.watch or guess, quick)
            if runs:
                slow = series_trials.over_days(
                    bundle, runs, mode, last.lasting.watch or guess, quick
                )
            slow, sudden = (_in_signal(each, min(share, 1.0)) for each in (slow, sudden))
        found.append(
            Sensitivity(_lesser(quick, slow), _lesser(quick, _NOTHING), _lesser(quick, sudden))
        )
    if all(each.lasting.watch is None for each in found):
        raise InputError(
            f"The model would detect nothing: it tells no drop of frequency, up to {GREATEST_DROP:.0%}, from its "
            f"held-out healthy signal. {_cause(trials.healthy_report())}"
        )
    return Detects(found[0], found[1:])


def _in_signal(measured: LeastDrop, followed_share: float) -> LeastDrop:
    """Turn drops as the tracker measures them into the true ones."""
    return replace(
        measured,
        watch=measured.watch and measured.watch / followed_share,
        alarm=measured.alarm and measured.alarm / followed_share,
    )


def _lesser(*drops: LeastDrop) -> LeastDrop:
    """Take the lesser drop for each state, with its time, to the figures that a trial can vouch for."""
    watch = min(drops, key=lambda each: each.watch or np.inf)
    alarm = min(drops, key=lambda each: each.alarm or np.inf)
    figures = (watch.watch, alarm.alarm, watch.watch_after_s, alarm.alarm_after_s)
    return LeastDrop(*(None if each is None else float(f"{each:.3g}") for each in figures))


def _cause(healthy: Report) -> str:
    if healthy.score is None:
        reason = healthy.reason or "Its windows never fill."
        return f"That signal gets no score. {reason} Record for longer at a time, or use a quieter sensor."
    advice = "Leave out recordings that may not be healthy, or are from another place, and record the temperature."
    if healthy.score > WATCH_SCORE:
        return f"That signal is flagged even as it was recorded. {healthy.reason} {advice}"
    return f"The baseline scatters so widely that its limits are out of reach. {advice}"
