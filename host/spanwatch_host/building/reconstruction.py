"""The network's side of a baseline: its inputs, and its error's limits from signal that it was not fitted on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.bundle.schema import Baseline, ErrorModel, Normaliser
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.detector.residuals import Residual, network_inputs, residual
from spanwatch_shared.detector.tones import points_in
from spanwatch_shared.signal.features import Features, SpectrumFeatures

MOST_INPUT_VALUES = 16_000_000
"""Rows times their width; past this, the training rows are a random sample."""
_SIGMAS = 2.4
_PRIOR_SPREAD = 0.3
_PRIOR_WINDOWS = 8
"""A few held-out windows understate the scatter of the log error, so their spread is pooled with this."""
_NEW_DAY = 2.0
"""A day's traffic is its own. The limit is this much wider again for a baseline of one day, and less for more."""
_LEAST_CHANGE = 0.1
"""Of the log spectrum, about 0.4 dB. Regular hits repeat so well that far less would stand out, and mean nothing."""
_COHERENCE_WEIGHT = 0.25
"""Coherence follows where the traffic runs, so its scatter within a few days understates that between days."""
_UNUSUAL_WAVEFORMS = 0.05


def learn_normaliser(tiles: Sequence[Measurement], features: Features) -> Normaliser:
    spectral = isinstance(features, SpectrumFeatures)
    sums = 0.0
    for tile in tiles:
        inputs = features.inputs(tile.window.network_rows, tile.undone_ratio).astype(np.float64)
        inputs = (
            inputs if spectral else inputs.transpose(0, 2, 1).reshape(-1, features.channel_count, 1)
        )
        sums += np.stack(
            [
                np.full(inputs.shape[1:], len(inputs)),
                inputs.sum(axis=0),
                np.square(inputs).sum(axis=0),
            ]
        )
    count, total, squares = np.asarray(sums)
    mean = total / count
    scale = np.sqrt(np.maximum(squares / count - mean**2, 0))
    # The coherence of two channels that move as one barely varies; its rounding noise must not be blown up.
    return Normaliser(
        mean.astype(np.float32), np.maximum(scale, 0.05 if spectral else 1e-12).astype(np.float32)
    )


def sample_inputs(
    tiles: Sequence[Measurement],
    features: Features,
    normaliser: Normaliser,
    most_values: int,
    rng: Generator,
) -> Floats:
    first = network_inputs(tiles[0], features, normaliser)
    share = most_values / (
        first.size * sum(tile.window.row_count for tile in tiles) / tiles[0].window.row_count + 1
    )
    batches = (network_inputs(tile, features, normaliser) for tile in tiles)
    return np.concatenate(
        [inputs if share >= 1 else inputs[rng.random(len(inputs)) < share] for inputs in batches]
    )


def residuals(
    measured: Sequence[Measurement], features: Features, normaliser: Normaliser, engine: Engine
) -> list[Residual]:
    inputs = (network_inputs(each, features, normaliser) for each in measured)
    return [
        residual(each, features, rows, engine.run(rows))
        for each, rows in zip(measured, inputs, strict=True)
    ]


def error_weights(
    features: SpectrumFeatures, baseline: Baseline, healthy: Floats, separate_windows: float
) -> Floats:
    """Weigh each input in the error, from the mean residuals of healthy windows, of shape (windows, inputs)."""
    variances = healthy.var(axis=0)
    # Each input counts against its own healthy scatter, which is trusted as far as there are windows to show it.
    weights = 1 / (variances + (0.1 + 4 / separate_windows) * (variances.mean() or 1))
    loaded = points_in(baseline.loads_hz, features)[features.band][::2]
    weights = weights.reshape(-1, len(loaded)) * ~loaded
    weights[features.channel_count :] *= _COHERENCE_WEIGHT
    return np.asarray(weights.ravel(), dtype=np.float32)


def calibrate(
    features: Features,
    normaliser: Normaliser,
    baseline: Baseline,
    training: Sequence[Residual],
    held_out: Sequence[Residual],
    *,
    overlap: float,
    whole_days: bool,
) -> ErrorModel:
    """`overlap` is how many windows in a row share some signal. `whole_days` is whether whole days were held out."""
    model = ErrorModel(np.ones(features.input_count, dtype=np.float32), 1.0, 1.0, 1.0, None)
    widening = 1.0
    if isinstance(features, SpectrumFeatures):
        values = np.array([each.values for each in training])
        weights = error_weights(features, baseline, values, len(training) / overlap)
        model = replace(model, weights=weights)
        widening += _NEW_DAY / math.sqrt(baseline.frequencies.days)
    else:
        errors = np.concatenate([each.values for each in held_out])
        model = replace(model, window_error=float(np.quantile(errors, 1 - _UNUSUAL_WAVEFORMS)))
    errors = np.array([each.error(model) for each in held_out])
    usual = float(np.median(errors))
    logs = np.log(errors / usual)
    count = len(held_out) / overlap
    spread = math.sqrt(
        (count * logs.var() + _PRIOR_WINDOWS * _PRIOR_SPREAD**2) / (count + _PRIOR_WINDOWS)
    )
    watch = widening * math.exp(
        max(logs.mean() + _SIGMAS * spread * math.sqrt(1 + 1 / count), np.quantile(logs, 0.995))
    )
    own_days = watch / widening
    if isinstance(features, SpectrumFeatures):
        watch = max(
            watch,
            float(np.mean(model.weights * (_LEAST_CHANGE / normaliser.scale.ravel()) ** 2)) / usual,
        )
    alarm = 2 * watch
    if model.window_error is not None:
        # A share ends at 1, and both limits must lie within its reach.
        watch = min(watch, 0.7 / usual)
        alarm = min(alarm, 0.9 / usual)
    return replace(
        model,
        usual_error=usual,
        own_days_limit=own_days,
        watch_limit=watch,
        alarm_limit=alarm if whole_days else None,
    )


def largest_disagreement(
    first: Sequence[Residual], second: Sequence[Residual], model: ErrorModel
) -> float:
    """The largest relative gap between two engines' errors on the same windows."""
    errors = np.array([[each.error(model) for each in side] for side in (first, second)])
    return float(np.abs(errors[1] / errors[0] - 1).max())
