"""A tree of dataclasses as a zip: `manifest.json`, with each array and each run of bytes as a file beside it."""

import io
import json
import math
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import dacite
import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_Tree = TypeVar("_Tree")
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 4 * 2**20


def pack(tree: object, kind: str, version: int) -> bytes:
    """The same tree always gives the same bytes. Arrays are stored as little-endian float32."""
    files: dict[str, bytes] = {}

    def plain(value: Any, name: str) -> Any:
        if is_dataclass(value):
            return {
                part.name: plain(getattr(value, part.name), f"{name}.{part.name}")
                for part in fields(value)
            }
        if isinstance(value, list | tuple):
            return [plain(item, f"{name}.{index}") for index, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            files[f"{name}.f32"] = value.astype("<f4").tobytes()
            return {"$file": f"{name}.f32", "shape": value.shape}
        if isinstance(value, bytes):
            files[name] = value
            return {"$file": name}
        return value

    manifest = json.dumps(
        {"format": kind, "version": version, "model": plain(tree, "model")},
        indent=1,
        allow_nan=False,
    )
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in {_MANIFEST: manifest.encode(), **files}.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(
    data: bytes,
    tree_type: type[_Tree],
    kind: str,
    version: int,
    max_bytes: int,
    name: str,
    migrate: Callable[[Any, int], Any] = lambda content, _: content,
) -> _Tree:
    """`migrate` takes the content and its version, and gives it as `version` would have it."""
    too_large = InputError(f"{name} is larger than the limit of {max_bytes // 2**20} MiB.")
    if len(data) > max_bytes:
        raise too_large
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            unread = {member.filename: member for member in archive.infolist()}
            if sum(member.file_size for member in unread.values()) > max_bytes:
                raise too_large

            def read(member: str, most: int = max_bytes) -> bytes:
                # Each file is read once and only to its stated size, so the limit holds whatever the zip claims.
                entry = unread.pop(member)
                with archive.open(entry) as file:
                    return file.read(min(entry.file_size, most))

            text = read(_MANIFEST, _MAX_MANIFEST_BYTES)
            header = json.loads(text)
            if header["format"] != kind:
                raise ValueError(f"it is a {header['format']}")
            if header["version"] > version:
                raise InputError(
                    f"{name} has format version {header['version']}, and this Spanwatch reads up to {version}. "
                    "Upgrade it."
                )

            def resolve(entry: dict[str, Any]) -> Any:
                if "$file" not in entry:
                    return entry
                return (
                    _array(read(entry["$file"]), entry["shape"])
                    if "shape" in entry
                    else read(entry["$file"])
                )

            tree = json.loads(
                text,
                object_hook=resolve,
                parse_int=_whole,
                parse_float=_finite,
                parse_constant=_finite,
            )
            content = migrate(tree["model"], header["version"])
            return dacite.from_dict(tree_type, content, dacite.Config(cast=[tuple], strict=True))
    except (
        BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError,
        KeyError, ValueError, TypeError, AttributeError, dacite.DaciteError,
    ) as error:  # fmt: skip
        detail = str(error)[:200]
        raise InputError(
            f"{name} is not a whole {kind.replace('-', ' ')} ({detail}). Copy or build it again."
        ) from error


def _whole(text: str) -> int:
    if abs(value := int(text)) >= 2**63:
        raise ValueError(f"it holds {text}")
    return value


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"it holds {text}")
    return value


def _array(content: bytes, shape: list[int]) -> Floats:
    array = np.frombuffer(content, "<f4").reshape(shape)
    if not array.size or not array.ndim or not np.isfinite(array).all():
        raise ValueError("an array is empty or not finite")
    return array
