"""An integer model as a C header for TFLite Micro, with all that firmware needs to score an input."""

import math
import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Self

import jinja2
import numpy as np

from spanwatch_host.networks.export.micro import ALIGNMENT, arena_bytes
from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.signal.features import SpectrumFeatures, WaveformFeatures

HEADER_SUFFIX = ".h"
FIRST_WORDS = rb"/\* Written by Spanwatch"
"""A pattern that tells our headers from a user's own."""

_IRREGULAR_METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
}


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each value becomes (value - mean) / scale. Both arrays are flat, and repeat along a longer input."""

    mean: Floats
    scale: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Scoring:
    """How firmware gets from the network's output to a decision."""

    threshold: float
    input_scaling: Scaling | None = None
    """What firmware does to features before the network sees them."""
    channel_scaling: Scaling | None = None
    """The same for waveforms, with one mean and scale for each channel."""
    waveforms: WaveformFeatures | None = None
    """How samples become an input. It is given with `channel_scaling`."""
    target_scaling: Scaling | None = None
    """What the network does to its input itself, if it reconstructs the scaled values."""
    window_weights: Floats | None = None
    """If given, a score is the weighted mean square of a window's mean residual, and not one input's error."""
    names: dict[str, str] = field(default_factory=dict)
    """Users' text, by the name of its macro."""

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> Self:
        """Take the network's own limit from a bundle: that of a window of spectra, or of a single waveform."""
        errors = bundle.errors
        names = {"CHANNELS": ",".join(bundle.channels)}
        mean = bundle.normaliser.mean.ravel()
        scale = bundle.normaliser.scale.ravel()
        if isinstance(bundle.features, SpectrumFeatures):
            return cls(
                threshold=errors.watch_limit * errors.usual_error,
                input_scaling=Scaling(mean, scale),
                window_weights=errors.weights,
                names=names,
            )
        return cls(
            threshold=errors.window_error or 0,
            channel_scaling=Scaling(mean, scale),
            waveforms=bundle.features,
            names=names,
        )


@dataclass(frozen=True)
class HeaderFigures:
    arena_bytes: int
    operators: list[str]


def write_header(tflite: bytes, scoring: Scoring, path: Path) -> HeaderFigures:
    """Write the header. Its C names begin with the file's name, so that a program can hold several models."""
    from spanwatch_host.networks.export.flatbuffer import input_shape, operator_names

    figures = HeaderFigures(arena_bytes(tflite), operator_names(tflite))
    environment = jinja2.Environment(
        autoescape=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c_float": _c_float, "c_string": _c_string, "method": _resolver_method}
    template = environment.from_string(files(__package__).joinpath("header.h.jinja").read_text())
    prefix = _identifier(path.stem)
    shape = input_shape(tflite)
    text = template.render(
        name=prefix,
        NAME=prefix.upper(),
        alignment=ALIGNMENT,
        model=[f"0x{byte:02x}" for byte in tflite],
        shape=shape,
        input_size=math.prod(shape),
        scoring=scoring,
        figures=figures,
    )
    write_atomically(path, text.encode("ascii"))
    return figures


def _identifier(stem: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", stem.lower()))
    return words if words[:1].isalpha() else f"network_{words}".rstrip("_")


def _c_float(value: float) -> str:
    return f"{np.format_float_scientific(np.float32(value), trim='0')}f"


def _c_string(text: str) -> str:
    """Quote text as UTF-8. Octal escapes end after three digits, and leave no quote, comment or trigraph."""
    escaped = re.sub(
        rb"[^\w ,.-]", lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace")
    )
    return f'"{escaped.decode()}"'


def _resolver_method(operator: str) -> str:
    """Name the method of MicroMutableOpResolver that adds this operator."""
    return _IRREGULAR_METHODS.get(operator, f"Add{operator.title().replace('_', '')}")
