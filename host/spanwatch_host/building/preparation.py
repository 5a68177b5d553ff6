"""All that is learnt from the healthy recordings before any network is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.building import excerpts, reconstruction
from spanwatch_host.building.account import describe_data, not_tracked
from spanwatch_host.building.bands import choose_bands, choose_features
from spanwatch_host.building.excerpts import Excerpt, Healthy
from spanwatch_host.building.own_network import given_normaliser, with_own_window
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.refusals import require_rates
from spanwatch_host.building.sensor_health import learn_sensor
from spanwatch_host.building.survey import Survey, survey
from spanwatch_host.building.tracking import learn_baseline
from spanwatch_host.building.window import for_short_runs, learn_quiet_level, longest_quiet_s
from spanwatch_host.modal.pooling import require_modes
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Baseline, ErrorModel, Normaliser, SensorModel
from spanwatch_shared.detector.measurement import Measurement, Meter
from spanwatch_shared.detector.residuals import Residual, network_inputs
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS
from spanwatch_shared.signal.features import Features, SpectrumFeatures

_MOST_WINDOWS = 3000
"""Of each part, to calibrate on."""


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """The healthy recordings, ready to train on and to calibrate any network against."""

    recordings: list[Recording]
    dates_rise: bool
    """Whether a date finds one minute of them, and no other."""
    channels: tuple[str, ...]
    rate_hz: float
    node: str | None
    healthy: Healthy
    rule: Rule
    baseline: Baseline
    sensor: SensorModel
    meter: Meter
    features: Features
    normaliser: Normaliser
    rows: Rows
    training: list[Measurement]
    """The windows that the detector would judge, as are `held_out`."""
    held_out: list[Measurement]
    origin: dict[str, Any]

    @property
    def overlap(self) -> float:
        """How many windows in a row share some signal."""
        return sum(len(each.window.minutes) for each in self.held_out) / len(self.held_out)

    def inputs(self, measurement: Measurement) -> Floats:
        return network_inputs(measurement, self.features, self.normaliser)

    def measure(self, recordings: Sequence[Recording], *, overlapping: bool) -> list[Measurement]:
        """Other recordings' windows, measured once for many networks to be tried on."""
        recordings = with_channels(recordings, self.channels)
        decision_s = self.healthy.decision_s
        return excerpts.measure_windows(
            recordings, self.meter, self.features, decision_s, overlapping=overlapping
        )

    def rows_of(self, recordings: Sequence[Recording]) -> Floats:
        return np.concatenate(
            [self.inputs(each) for each in self.measure(recordings, overlapping=False)]
        )

    def residuals(self, measured: Sequence[Measurement], engine: Engine) -> list[Residual]:
        return reconstruction.residuals(measured, self.features, self.normaliser, engine)

    def calibrate(self, training: Sequence[Residual], held_out: Sequence[Residual]) -> ErrorModel:
        whole_days = self.healthy.held_out_by == "days"
        return reconstruction.calibrate(
            self.features,
            self.normaliser,
            self.baseline,
            training,
            held_out,
            overlap=self.overlap,
            whole_days=whole_days,
        )


@dataclass(frozen=True, kw_only=True)
class _Source:
    """The recordings, as a first pass and then their features show them."""

    recordings: list[Recording]
    found: Survey
    features: Features
    recorded: list[Excerpt]
    """Every minute that was read, without its quiet rows."""
    healthy: Healthy


@one_thread()
def prepare(
    recordings: Sequence[Recording], plan: Plan, rng: Generator, progress: Progress = silent
) -> Prepared:
    """Read healthy recordings for a new model: find their modes, choose the features and learn the baseline."""
    recordings, found = _survey_one_sensor(recordings, plan.decision_s, progress)
    channels = recordings[0].channels
    plan = with_own_window(plan, channels, progress)
    normaliser = given_normaliser(plan.features, channels)
    identified = require_modes(found.spectra)
    bands = choose_bands(found, identified.modes, plan.features, plan.decision_s)
    spectrum = bands[0].spectrum
    features = choose_features(found, spectrum, plan.features, plan.decision_s)

    recorded = _extract_minutes(
        recordings, found, [band.spectrum for band in bands], features, progress
    )
    quiet_level = learn_quiet_level(
        recorded, spectrum, [mode.frequency_hz for mode in bands[0].modes]
    )
    recorded = excerpts.excited(recorded, quiet_level)
    healthy = excerpts.split(
        excerpts.regroup(recorded, spectrum, plan.decision_s, plan.rule.window), recorded
    )
    baseline = learn_baseline(healthy, bands, identified, plan.rule)
    baseline = replace(baseline, quiet_level=quiet_level, longest_quiet_s=longest_quiet_s(recorded))

    source = _Source(
        recordings=recordings, found=found, features=features, recorded=recorded, healthy=healthy
    )
    prepared = _measure_windows(source, baseline, plan.rule, normaliser, rng)
    nodes = {recording.node for recording in recordings}
    origin = {"plan": plan.record, **prepared.origin, **not_tracked(identified, baseline, spectrum)}
    return replace(prepared, node=nodes.pop() if len(nodes) == 1 else None, origin=origin)


@one_thread()
def prepare_like(
    recordings: Sequence[Recording], bundle: Bundle, rng: Generator, progress: Progress = silent
) -> Prepared:
    """Read healthy recordings as a bundle's own were read, with its features, baseline and normaliser."""
    recordings, found = _survey_one_sensor(recordings, bundle.decision_s, progress)
    spectra = [bundle.spectrum, *bundle.baseline.other_spectra]
    recorded = _extract_minutes(recordings, found, spectra, bundle.features, progress)
    recorded = excerpts.excited(recorded, bundle.baseline.quiet_level)
    whole = excerpts.regroup(recorded, bundle.spectrum, bundle.decision_s, bundle.rule.window)
    healthy = excerpts.split(whole, recorded)

    source = _Source(
        recordings=recordings,
        found=found,
        features=bundle.features,
        recorded=recorded,
        healthy=healthy,
    )
    prepared = _measure_windows(source, bundle.baseline, bundle.rule, bundle.normaliser, rng)
    return replace(prepared, node=bundle.node, origin=bundle.origin | prepared.origin)


def _survey_one_sensor(
    recordings: Sequence[Recording], decision_s: float, progress: Progress
) -> tuple[list[Recording], Survey]:
    recordings = _as_one_sensor(recordings)
    progress(f"Reading {len(recordings)} {'recordings' if len(recordings) > 1 else 'recording'}")
    return recordings, survey(recordings, decision_s)


def _extract_minutes(
    recordings: Sequence[Recording],
    found: Survey,
    spectra: Sequence[SpectrumFeatures],
    features: Features,
    progress: Progress,
) -> list[Excerpt]:
    require_rates(recordings, spectra[0], features)
    progress(f"Extracting features from {found.minutes:,.0f} minutes")
    return excerpts.extract(recordings, found.minutes, spectra, features)


def _measure_windows(
    source: _Source, baseline: Baseline, rule: Rule, normaliser: Normaliser | None, rng: Generator
) -> Prepared:
    """Measure the windows against a baseline, and sample the network's rows. A missing normaliser is learnt."""
    healthy = source.healthy
    features = source.features
    first = source.recordings[0]
    meter = Meter(healthy.spectrum, baseline, rule)
    training_tiles = list(map(meter.measure, healthy.tiles(healthy.training)))
    held_out_tiles = list(map(meter.measure, healthy.tiles(healthy.held_out)))
    normaliser = normaliser or reconstruction.learn_normaliser(training_tiles, features)
    most = reconstruction.MOST_INPUT_VALUES
    rows = Rows(
        reconstruction.sample_inputs(training_tiles, features, normaliser, most, rng),
        reconstruction.sample_inputs(held_out_tiles, features, normaliser, most * 3 // 4, rng),
    )

    def sampled_windows(part: Sequence[Excerpt]) -> list[Measurement]:
        windows = list(healthy.windows(part))
        return list(map(meter.measure, windows[:: 1 + len(windows) // _MOST_WINDOWS]))

    account = describe_data(
        source.recorded, healthy, source.found, meter, calibrated=first.calibrated
    )
    if first.start is None:
        rule = for_short_runs(rule, source.found.unbroken_s, healthy.decision_s)
    return Prepared(
        recordings=source.recordings,
        dates_rise=source.found.dates_rise,
        channels=first.channels,
        rate_hz=source.found.rate_hz,
        node=None,
        healthy=healthy,
        rule=rule,
        baseline=baseline,
        sensor=learn_sensor(healthy, calibrated=first.calibrated),
        meter=meter,
        features=features,
        normaliser=normaliser,
        rows=rows,
        training=sampled_windows(healthy.training),
        held_out=sampled_windows(healthy.held_out),
        origin={"spanwatch": version("spanwatch"), "recordings": len(source.recordings), **account},
    )


def _as_one_sensor(recordings: Sequence[Recording]) -> list[Recording]:
    if isinstance(recordings, Recording):
        recordings = [recordings]
    if not recordings:
        raise InputError(
            "`recordings` is empty. Give at least one recording of the healthy structure."
        )
    if len({each.calibrated for each in recordings}) > 1:
        raw = next(each for each in recordings if not each.calibrated)
        raise InputError(
            f"{raw.name} is in {raw.unit}, and other recordings are accelerations. Give its `sensitivity`."
        )
    named = [recording for recording in recordings if recording.named]
    channels = (named or recordings)[0].channels
    if len(channels) > MAX_CHANNELS:
        raise InputError(
            f"There are {len(channels)} channels; a model takes up to {MAX_CHANNELS}. Choose with `channels`."
        )
    return with_channels(recordings, channels)
