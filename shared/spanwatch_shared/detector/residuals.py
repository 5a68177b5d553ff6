"""What the network is shown of a window, and what it fails to reconstruct."""

from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.schema import ErrorModel, Normaliser
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.signal.features import Features, SpectrumFeatures

ERROR_BANDS = 12


@dataclass(frozen=True)
class SpectrumResidual:
    """The mean residual of a window's rows: traffic cancels in it, and a changed structure does not."""

    features: SpectrumFeatures
    values: Floats
    coverage: float

    def error(self, model: ErrorModel) -> float:
        """Fewer rows cancel less."""
        return float(np.mean(model.weights * self.values**2)) * self.coverage

    def shares(self, model: ErrorModel) -> Floats:
        """Of the error, in equal parts of the band: shape (curves, parts)."""
        features = self.features
        errors = model.weights * self.values**2
        parts = (
            (features.bins_hz - features.low_hz)
            * ERROR_BANDS
            // (features.high_hz - features.low_hz)
        )
        member = parts[:, None] == np.arange(ERROR_BANDS)
        return np.asarray(errors.reshape(-1, len(parts)) @ member / (errors.sum() + 1e-30))


@dataclass(frozen=True)
class WaveformResidual:
    """Each waveform's mean squared error."""

    values: Floats

    def error(self, model: ErrorModel) -> float:
        """The share that are unusual."""
        return (np.count_nonzero(self.values > (model.window_error or 0)) + 1) / (
            len(self.values) + 2
        )

    def shares(self, model: ErrorModel) -> Floats:
        return np.empty((0, 0))


Residual = SpectrumResidual | WaveformResidual


def network_inputs(measurement: Measurement, features: Features, normaliser: Normaliser) -> Floats:
    inputs = normaliser.apply(
        features.inputs(measurement.window.network_rows, measurement.undone_ratio)
    )
    return inputs if isinstance(features, SpectrumFeatures) else features.to_network(inputs)


def residual(
    measurement: Measurement, features: Features, inputs: Floats, outputs: Floats
) -> Residual:
    if isinstance(features, SpectrumFeatures):
        return SpectrumResidual(
            features, (inputs - outputs).mean(axis=0), measurement.window.coverage
        )
    return WaveformResidual(np.mean((inputs - outputs) ** 2, axis=1))
