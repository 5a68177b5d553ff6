"""A bundle (`.swm`): all that a node needs to judge one sensor in one place."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle.activations import ACTIVATIONS
from spanwatch_shared.bundle.archive import pack, unpack
from spanwatch_shared.bundle.detects import Detects
from spanwatch_shared.bundle.migrations import migrate
from spanwatch_shared.bundle.network import KerasNetwork, Network
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Baseline, ErrorModel, Normaliser, SelfTest, SensorModel
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS, find_columns
from spanwatch_shared.signal.features import Features, SpectrumFeatures

FORMAT_VERSION = 3
MAX_BUNDLE_BYTES = 64 * 2**20
"""The limit on a bundle, both as a file and unpacked."""
MAX_DECISION_S = 7200.0
MAX_FRAME_S = 600.0
MAX_POINTS = 2048
MAX_MODES = 24
MAX_BANDS = 6
_KERAS_MARK = b"keras_version"
"""Both of Keras's file formats hold this, uncompressed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle:
    channels: tuple[str, ...]
    rate_hz: float
    """The baseline's sample rate."""
    decision_s: float
    """The seconds of signal in a full window."""
    spectrum: SpectrumFeatures
    """The main band, by which a window is lined up with the baseline. `baseline.other_bands` has the rest."""
    baseline: Baseline
    sensor: SensorModel
    rule: Rule
    features: Features
    """What the network is shown: that spectrum, or waveforms."""
    normaliser: Normaliser
    network: Network | KerasNetwork
    tflite: bytes
    onnx: bytes
    self_test: SelfTest
    errors: ErrorModel
    detects: Detects | None = None
    """None for a bundle of version 1 or 2, which was not tested."""
    node: str | None = None
    """The node whose recordings it was built from."""
    origin: dict[str, Any] = field(default_factory=dict)
    """Where it came from and what the build chose; nothing is computed from it."""

    @cached_property
    def encoded(self) -> bytes:
        return pack(self, "spanwatch-bundle", FORMAT_VERSION)

    @cached_property
    def model_id(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()[:12]

    @property
    def provisional(self) -> bool:
        """Whether the network's limits have yet to be tried on whole days that training never saw."""
        return self.errors.alarm_limit is None

    @property
    def highest_hz(self) -> float:
        """The highest frequency at which a mode can be found."""
        return max(
            float(band.grid_hz[-1]) for band in (self.spectrum, *self.baseline.other_spectra)
        )

    def unsuited_rate(self, rate_hz: float) -> str | None:
        """What rate is needed, if this one will not do."""
        return self.features.unsuited_rate(rate_hz) or self.spectrum.unsuited_rate(rate_hz)

    def columns_for(
        self, channels: Sequence[str] | None, count: int, rate_hz: float, source: str
    ) -> list[int]:
        """The columns of a source that feed this model, in order. `channels` is None where they have no names."""
        if needed := self.unsuited_rate(rate_hz):
            raise InputError(f"{source} is sampled at {rate_hz:.6g} Hz; the model needs {needed}.")
        return find_columns(self.channels, channels, count, source)


def save_bundle(bundle: Bundle, path: str | Path) -> None:
    decode_bundle(bundle.encoded, str(path))
    write_atomically(Path(path), bundle.encoded)


def load_bundle(path: str | Path) -> Bundle:
    if Path(path).is_dir():
        raise InputError(
            f"{path} is a folder, where a bundle (.swm) is expected. The model comes before recordings."
        )
    with Path(path).open("rb") as file:
        return decode_bundle(
            file.read(min(Path(path).stat().st_size, MAX_BUNDLE_BYTES) + 1), str(path)
        )


def decode_bundle(data: bytes, name: str) -> Bundle:
    try:
        bundle = unpack(
            data, Bundle, "spanwatch-bundle", FORMAT_VERSION, MAX_BUNDLE_BYTES, name, migrate
        )
    except InputError as error:
        if _KERAS_MARK not in data:
            raise
        raise InputError(
            f"{name} is a Keras model, and a bundle (.swm) is needed here. Make one from it: "
            f"spanwatch train HEALTHY --features waveform --network {name} --out MODEL.swm "
            "(add --epochs 0 to keep its weights)"
        ) from error
    try:
        problem = _inconsistency(bundle)
    except (ValueError, IndexError, OverflowError) as error:
        problem = str(error)
    if problem:
        raise InputError(f"{name} is damaged: {problem}. Build it again.")
    # The id follows the file's own bytes, whichever zlib wrote them.
    vars(bundle)["encoded"] = data
    return bundle


def _is_sound(band: SpectrumFeatures, channel_count: int, rate_hz: float) -> bool:
    return (
        band.channel_count == channel_count
        and 1 / rate_hz < band.frame_s <= MAX_FRAME_S
        and 0 < band.low_hz < band.high_hz <= MAX_POINTS / (2.5 * band.frame_s)
    )


def _inconsistency(bundle: Bundle) -> str | None:
    features = bundle.features
    spectrum = bundle.spectrum
    baseline = bundle.baseline
    sensor = bundle.sensor
    errors = bundle.errors
    count = len(bundle.channels)
    modes = baseline.modes
    frequencies = baseline.frequencies
    positive = (
        bundle.rate_hz,
        errors.usual_error,
        errors.own_days_limit,
        errors.watch_limit,
        1 if errors.alarm_limit is None else errors.alarm_limit - errors.watch_limit,
        bundle.normaliser.scale.min(),
        sensor.loudest.min(),
        1 if baseline.shapes is None else baseline.shapes.scatters.min(),
    )
    if not (
        0 < count == features.channel_count == spectrum.channel_count <= MAX_CHANNELS
        and min(positive) > 0
    ):
        return "its channels, rate or limits are out of range"
    if not bundle.rule.sound:
        return "its rule is out of range"
    if not (
        0 < bundle.decision_s <= MAX_DECISION_S
        and all(0 < each.frame_s <= MAX_FRAME_S for each in (features, spectrum))
    ):
        return "its frame or window is out of range"
    spectral = isinstance(features, SpectrumFeatures)
    if min(each.frame_length(bundle.rate_hz) for each in (features, spectrum)) < 16 or (
        spectral and features != spectrum
    ):
        return "its features do not fit together"
    bands = [spectrum, *baseline.other_spectra]
    if len(bands) > MAX_BANDS or not all(_is_sound(band, count, bundle.rate_hz) for band in bands):
        return "its band is out of range"
    if (
        not all(0 <= mode.band < len(bands) for mode in modes)
        or min(baseline.untracked_hz, default=1) <= 0
    ):
        return "its modes do not fit its bands"
    if len(modes) > MAX_MODES or not all(
        0 <= mode.channel < count and mode.frequency_hz > 0 for mode in modes
    ):
        return "its modes are out of range"
    if not frequencies.fits(len(modes)):
        return "its frequencies do not fit its modes and temperatures"
    if bundle.detects and len(bundle.detects.modes) != len(modes):
        return "what it detects does not fit its modes"

    curves = count + len(spectrum.pairs)
    per_channel = [
        sensor.lowest_floor,
        sensor.highest_floor,
        sensor.usual_floor,
        sensor.loudest,
        sensor.offset,
    ]
    per_channel += [baseline.least_contrast]
    normaliser_shape = (curves, len(spectrum.bins_hz)) if spectral else (count, 1)
    shapes: list[tuple[Floats, tuple[int, ...]]] = [
        (baseline.reference, (curves, len(spectrum.grid_hz)))
    ]
    shapes += [
        (each, (len(modes), curves))
        for each in (vars(baseline.shapes).values() if baseline.shapes else ())
    ]
    shapes += [
        (band.reference, (curves, len(band.spectrum.grid_hz))) for band in baseline.other_bands
    ]
    width = features.input_count
    shapes += [(array, (count,)) for array in per_channel]
    shapes += [
        (bundle.normaliser.mean, normaliser_shape),
        (bundle.normaliser.scale, normaliser_shape),
    ]
    shapes += [(errors.weights, (width,))]
    shapes += [
        (array, (len(bundle.self_test.inputs), width)) for array in vars(bundle.self_test).values()
    ]
    widths = (width, *bundle.network.widths[1:-1], width)
    layers = bundle.network.layers if isinstance(bundle.network, Network) else ()
    for layer, inputs, outputs in zip(layers, widths, widths[1:], strict=False):
        if layer.activation not in ACTIVATIONS:
            return f"it has an unknown activation, {layer.activation!r}"
        shapes += [(layer.weights, (inputs, outputs)), (layer.bias, (outputs,))]
    return (
        None
        if all(array.shape == shape for array, shape in shapes)
        else "its arrays do not fit together"
    )
