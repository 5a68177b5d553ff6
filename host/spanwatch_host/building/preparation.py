"""All that is learnt from the healthy recordings before any network is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.building import excerpts, reconstruction
from spanwatch_host.building.account import describe_data
from spanwatch_host.building.excerpts import Healthy
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.refusals import require_rates
from spanwatch_host.building.sensor_health import learn_sensor
from spanwatch_host.building.survey import choose_features, choose_spectrum, followable, resolved, survey
from spanwatch_host.building.tracking import learn_baseline
from spanwatch_host.building.window import for_short_runs, learn_quiet_level, longest_quiet_s
from spanwatch_host.modal.identification import Identification
from spanwatch_host.modal.pooling import require_modes
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.progress import Progress, silent
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Baseline, ErrorModel, Normaliser, SensorModel
from spanwatch_shared.detector.indicators.reconstruction import Residual, network_inputs
from spanwatch_shared.detector.measurement import Measurement, Meter
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS
from spanwatch_shared.signal.features import Features

_MOST_WINDOWS = 3000
"""Of each part, to calibrate on."""


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """The healthy recordings, ready to train on and to calibrate any network against."""

    recordings: list[Recording]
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

    def inputs(self, measurement: Measurement) -> Floats:
        return network_inputs(measurement, self.features, self.normaliser)

    def measure(self, recordings: Sequence[Recording], *, overlapping: bool) -> list[Measurement]:
        """Other recordings' windows, measured once for many networks to be tried on."""
        recordings, decision_s = with_channels(recordings, self.channels), self.healthy.decision_s
        return excerpts.measure_windows(recordings, self.meter, self.features, decision_s, overlapping=overlapping)

    def rows_of(self, recordings: Sequence[Recording]) -> Floats:
        return np.concatenate([self.inputs(each) for each in self.measure(recordings, overlapping=False)])

    def residuals(self, measured: Sequence[Measurement], engine: Engine) -> list[Residual]:
        return reconstruction.residuals(measured, self.features, self.normaliser, engine)

    def calibrate(self, training: Sequence[Residual], held_out: Sequence[Residual]) -> ErrorModel:
        overlap = sum(len(each.window.minutes) for each in self.held_out) / len(self.held_out)
        whole_days = self.healthy.held_out_by == "days"
        return reconstruction.calibrate(
            self.features, self.normaliser, self.baseline, training, held_out, overlap=overlap, whole_days=whole_days
        )


@one_thread()
def prepare(
    recordings: Sequence[Recording], like: Plan | Bundle, rng: Generator, progress: Progress = silent
) -> Prepared:
    """Read healthy recordings for a new model or, given a bundle, in the way that its network was trained."""
    recordings = _as_one_sensor(recordings)
    progress(f"Reading {len(recordings)} recording{'s' * (len(recordings) > 1)}")
    found = survey(recordings, like.decision_s)
    identified: Identification | None = None
    if isinstance(like, Bundle):
        spectrum, features, rule = like.spectrum, like.features, like.rule
    else:
        identified, rule = require_modes(found.spectra), like.rule
        spectrum = choose_spectrum(found, identified.modes, like.features, like.decision_s)
        features = choose_features(found, spectrum, like.features, like.decision_s)
        modes = resolved(followable(identified.modes), spectrum)
        if not modes:
            known = ", ".join(f"{mode.frequency_hz:.3g}" for mode in identified.modes[:8])
            raise InputError(f"`band_hz` holds no clear mode. The structure's modes are at {known} Hz.")
    require_rates(recordings, spectrum, features)

    progress(f"Extracting features from {found.minutes:,.0f} minutes")
    recorded = excerpts.extract(recordings, found.minutes, spectrum, features)
    if isinstance(like, Bundle):
        quiet_level = like.baseline.quiet_level
    else:
        quiet_level = learn_quiet_level(recorded, spectrum, [mode.frequency_hz for mode in modes])
    recorded = excerpts.excited(recorded, quiet_level)
    healthy = excerpts.split(excerpts.regroup(recorded, spectrum, like.decision_s, rule.window))
    if isinstance(like, Bundle):
        baseline = like.baseline
    else:
        assert identified is not None
        baseline = learn_baseline(healthy, modes, identified.loads, rule)
        baseline = replace(baseline, quiet_level=quiet_level, longest_quiet_s=longest_quiet_s(recorded))

    meter = Meter(spectrum, baseline, rule)
    tiles = [list(map(meter.measure, healthy.tiles(part))) for part in (healthy.training, healthy.held_out)]
    windows = [list(healthy.windows(part)) for part in (healthy.training, healthy.held_out)]
    training, held_out = (list(map(meter.measure, part[:: 1 + len(part) // _MOST_WINDOWS])) for part in windows)
    normaliser = like.normaliser if isinstance(like, Bundle) else reconstruction.learn_normaliser(tiles[0], features)
    most = reconstruction.MOST_INPUT_VALUES
    rows = (
        reconstruction.sample_inputs(part, features, normaliser, size, rng)
        for part, size in zip(tiles, (most, most * 3 // 4), strict=True)
    )
    nodes, calibrated = {recording.node for recording in recordings}, recordings[0].calibrated
    account = describe_data(recorded, healthy, found, identified, baseline, meter, calibrated=calibrated)
    return Prepared(
        recordings=recordings,
        channels=recordings[0].channels,
        rate_hz=found.rate_hz,
        node=like.node if isinstance(like, Bundle) else nodes.pop() if len(nodes) == 1 else None,
        healthy=healthy,
        rule=rule if recordings[0].start is not None else for_short_runs(rule, found.unbroken_s, like.decision_s),
        baseline=baseline,
        sensor=learn_sensor(healthy, calibrated=calibrated),
        meter=meter,
        features=features,
        normaliser=normaliser,
        rows=Rows(*rows),
        training=training,
        held_out=held_out,
        origin={
            **(like.origin if isinstance(like, Bundle) else {"plan": like.record}),
            "spanwatch": version("spanwatch"),
            "recordings": len(recordings),
            **account,
        },
    )


def _as_one_sensor(recordings: Sequence[Recording]) -> list[Recording]:
    if isinstance(recordings, Recording):
        recordings = [recordings]
    if not recordings:
        raise InputError("`recordings` is empty. Give at least one recording of the healthy structure.")
    if len({each.calibrated for each in recordings}) > 1:
        raw = next(each for each in recordings if not each.calibrated)
        raise InputError(
            f"{raw.name} is in {raw.unit}, and other recordings are accelerations. Give its `sensitivity`."
        )
    channels = next((recording for recording in recordings if recording.named), recordings[0]).channels
    if len(channels) > MAX_CHANNELS:
        raise InputError(
            f"There are {len(channels)} channels; a model takes up to {MAX_CHANNELS}. Choose with `channels`."
        )
    return with_channels(recordings, channels)
