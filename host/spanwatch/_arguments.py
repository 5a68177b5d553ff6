"""The types of the arguments that several functions share."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from numpy.typing import NDArray

from spanwatch_host.recordings import Recording

if TYPE_CHECKING:
    import pandas as pd

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "FilePath | NDArray[Any] | pd.DataFrame | Recording"
Signal: TypeAlias = "Source | Iterable[Source]"
"""Whatever `read` takes: a file, folder, glob, array, DataFrame or recording, or several of these."""
Engine: TypeAlias = Literal["auto", "litert", "onnxruntime", "numpy"]


class FileOptions(TypedDict, total=False):
    """The options of `read` that it does not name in its signature. Its docstring describes each."""

    since: str | datetime | None
    until: str | datetime | None
    day_first: bool | None
    temperature: FilePath | None
    sensitivity: float | Sequence[float] | str | None
    stations: FilePath | None
    time_column: str | None
    label_column: str | None
    header_row: int | None
    decimal: str | None
    wrapped: bool | None
    separate: bool


class ReadingOptions(FileOptions, total=False):
    """Every option of `read`. A function that takes signal takes these too."""

    rate_hz: float | None
    unit: str | None
    channels: str | Sequence[str] | None
    start: str | datetime | None
