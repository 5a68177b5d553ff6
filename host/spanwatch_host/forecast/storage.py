"""A forecast model as a `.swf` file: versioned JSON, numbers and names only."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from spanwatch_host.forecast.answers.curves import curves_of
from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.inventory.fields import COMPONENTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError

FORMAT = "spanwatch-forecast"
VERSION = 3
MAX_BYTES = 32 << 20


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw


def save_model(model: ForecastModel, path: str | Path) -> None:
    write_atomically(Path(path), model_to_bytes(model))


def load_model(path: str | Path) -> ForecastModel:
    with Path(path).open("rb") as file:
        return model_from_bytes(file.read(MAX_BYTES + 1), Path(path).name)


def model_to_bytes(model: ForecastModel) -> bytes:
    return msgspec.json.encode(
        {"format": FORMAT, "version": VERSION, "model": model}, enc_hook=_from_array
    )


def model_from_bytes(content: bytes, name: str = "this") -> ForecastModel:
    foreign = InputError(
        f"{name} is not a whole forecast model. Make one with `spanwatch forecast fit`."
    )
    try:
        file = msgspec.json.decode(content, type=_File) if len(content) <= MAX_BYTES else None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise foreign from error
    if file is None or file.format != FORMAT:
        raise foreign
    if file.version > VERSION:
        raise InputError(
            f"{name} has format version {file.version}; this Spanwatch reads up to {VERSION}. Upgrade it."
        )
    try:
        stored = bytes(file.model)
        if file.version == 1:
            stored = re.sub(rb'"merits"(?=\s*:\s*{)', b'"conditions"', stored)
        model = msgspec.json.decode(stored, type=ForecastModel, dec_hook=_to_array)
        _try_out(model)
    except (
        msgspec.DecodeError,
        ArithmeticError,
        AssertionError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{name} is damaged ({error}). Fit it again.") from error
    return model


def _try_out(model: ForecastModel) -> None:
    """Arrays that do not fit together fail here, and not in the middle of a forecast."""
    if not model.components or not set(model.components) <= set(COMPONENTS):
        raise ValueError("it has no known component")
    row = {"id": "trial", "year": model.last_year} | dict.fromkeys(
        model.components, model.scale.best
    )
    inspections = Inspections.from_table(pd.DataFrame([row]), model.scale)
    for curves in curves_of(model, inspections, Question(model.last_year + 2, SCENARIOS)):
        if not np.isfinite(curves.band.mean + curves.band.chance).all():
            raise ValueError("its forecast is not a number")


def _from_array(array: Any) -> dict[str, object]:
    return {"bits": array.itemsize * 8, "values": array.tolist()}


def _to_array(_: type, stored: Any) -> Any:
    array = np.array(stored["values"], dtype={32: np.float32, 64: np.float64}[stored["bits"]])
    if not np.isfinite(array).all():
        raise ValueError("an array holds what is not a number")
    return array
