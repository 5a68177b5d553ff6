"""The workbench's small TOML files."""

import tomllib
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, TypeVar

import dacite

from spanwatch_shared.errors import InputError

FORMAT_VERSION = 1
_MAX_BYTES = 100_000
_Settings = TypeVar("_Settings")


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_BYTES // 1000} KB.")
    try:
        table: dict[str, Any] = _frozen(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if (version := table.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version!r}, not {FORMAT_VERSION}. Upgrade Spanwatch, or correct it."
        )
    return table


def as_settings(kind: type[_Settings], table: dict[str, Any], path: Path) -> _Settings:
    try:
        return dacite.from_dict(kind, table, dacite.Config(strict=True, cast=[Path]))
    except dacite.UnexpectedDataError as error:
        raise InputError(
            f"{path} has no such setting as {', '.join(sorted(error.keys))}."
        ) from error
    except (dacite.DaciteError, InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _frozen(each) for name, each in value.items()}
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return datetime.combine(value, time()) if type(value) is date else value
