"""A node's settings: `node.toml`, where every key is also a flag."""

# ruff: noqa: RUF009  (`_key` returns a dataclass field)

import argparse
import dataclasses
import difflib
import math
import os
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dacite

from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import Broker, broker_at
from spanwatch_shared.protocol.topics import DEFAULT_SITE, check_name

_MAX_BYTES = 100_000
_SOURCES = ("adxl355", "epson", "iio", "serial", "command", "stdin", "replay")


def _key(default: Any, parse: Any, meaning: str) -> Any:
    return field(default=default, metadata={"parse": parse, "help": meaning})


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


@dataclass(frozen=True)
class Config:
    id: str = _key("", str, "this node's name")
    site: str = _key(DEFAULT_SITE, str, "the site's name in topics")
    broker: str = _key("mqtt://127.0.0.1:1883", str, "mqtts://HOST:PORT, or mqtt:// on loopback")
    ca: Path | None = _key(None, Path, "the certificate that the broker's must be signed with")
    password_file: Path | None = _key(
        None, Path, "file of mode 0600 with the broker password; the account is the id"
    )
    allow_plaintext: bool = _key(False, bool, "allow mqtt:// off loopback, as inside a VPN")
    site_key: Path | None = _key(
        None, Path, "the site's signing.pub; without it every flash is refused"
    )
    state: Path | None = _key(None, Path, "folder for the outbox and flashed models")
    outbox_mb: float = _key(100.0, float, "size at which the outbox starts to thin old reports")
    model: Path | None = _key(None, Path, "bundle to run until one is flashed")
    engine: str = _key("auto", str, "auto, litert, onnxruntime or numpy")
    adxl355: str | None = _key(
        None, str, "source: an ADXL355 on this SPI device, such as /dev/spidev0.0"
    )
    epson: str | None = _key(None, str, "source: an Epson M-A352 on this serial port")
    iio: str | None = _key(
        None, str, "source: the Linux IIO accelerometer of this name, or iio:deviceN"
    )
    iio_trigger: str | None = _key(None, str, "the IIO trigger that paces it, if not its own")
    replay: Path | None = _key(
        None, Path, "source: a .npy array, or what `spanwatch convert` wrote"
    )
    keep_dates: bool = _key(
        False, bool, "date a replay's reports as they were recorded, and not as of now"
    )
    speed: float = _key(1.0, float, "pace of a replay: 1 is real time, 0 is flat out")
    command: str | None = _key(
        None, str, "source: a command that prints a line of numbers for each sample"
    )
    serial: str | None = _key(None, str, "source: a serial port that sends such lines")
    baud: int | None = _key(
        None, int, "speed of the serial port: 115200 unless set, or 460800 for `epson`"
    )
    stdin: bool = _key(False, bool, "source: such lines on standard input")
    rate: float | None = _key(None, float, "nominal sample rate in Hz")
    unit: str | None = _key(None, str, "unit of the samples: g, mg, m/s2, ...")
    channels: list[str] | None = _key(
        None, _names, "names of the source's columns, comma-separated; `temperature` is °C"
    )
    temperature_file: Path | None = _key(
        None, Path, "file that holds the temperature, such as 1-Wire's or hwmon's"
    )
    peak_limit: float | None = _key(
        None, float, "m/s² that is a shock by itself; by default from the model's baseline"
    )
    sample_mb_per_day: float = _key(
        1.0, float, "uplink for the sparse sample that extends a baseline; 0 sends none"
    )
    stall_s: float = _key(10.0, float, "seconds without a sample that make a sensor fault")

    @property
    def state_folder(self) -> Path:
        if self.state is None:
            raise InputError(
                "The node needs a folder for its outbox. Set `state` in the config, or pass --state."
            )
        return self.state

    def open_broker(self) -> Broker:
        password = None
        if self.password_file:
            if os.name == "posix" and self.password_file.stat().st_mode & 0o077:
                raise InputError(
                    f"Other users can read {self.password_file}. Run: chmod 600 {self.password_file}"
                )
            password = self.password_file.read_text(errors="replace").strip()
        return broker_at(
            self.broker,
            ca=self.ca,
            username=self.id,
            password=password,
            allow_plaintext=self.allow_plaintext,
        )


_KEYS = {each.name: each for each in dataclasses.fields(Config)}


def add_flags(parser: argparse.ArgumentParser, shown: Collection[str] = _KEYS) -> None:
    """Every key is taken, but the help lists only those that are `shown`."""
    parser.add_argument("--config", type=Path, help="node.toml; flags override its keys")
    for name, key in _KEYS.items():
        parse = key.metadata["parse"]
        meaning = key.metadata["help"]
        how = {"action": "store_true"} if parse is bool else {"type": parse}
        meaning += f" (default: {key.default})" if key.default else ""
        meaning = meaning if name in shown else argparse.SUPPRESS
        parser.add_argument(f"--{name.replace('_', '-')}", default=None, help=meaning, **how)


def load_config(flags: argparse.Namespace, *, whole: bool = True) -> Config:
    """Unless it must be `whole`, it may lack a name and a source."""
    given = {name: value for name in _KEYS if (value := getattr(flags, name)) is not None}
    written = _read(flags.config) if flags.config else {}
    if given.keys() & _SOURCES:
        written = {name: value for name, value in written.items() if name not in _SOURCES}
    config = _typed(written | given, flags.config)
    if whole:
        _validate_name(config)
        _validate_source(config, flags.config)
    _validate_values(config)
    return config


def load_config_without_sensor(path: Path) -> Config:
    """Read the config of a node that gets its signal from files."""
    config = _typed(_read(path), path)
    _validate_name(config)
    for name in (*_SOURCES, "temperature_file"):
        if getattr(config, name):
            raise InputError(f"{path} sets `{name}`, but this node reads files. Delete that line.")
    _validate_values(config)
    return config


def _typed(values: dict[str, Any], path: Path | None) -> Config:
    try:
        return dacite.from_dict(Config, values)
    except dacite.WrongTypeError as error:
        meaning = _KEYS[str(error.field_path)].metadata["help"]
        raise InputError(
            f"{path}: `{error.field_path}` cannot be {error.value!r}. It is: {meaning}."
        ) from error


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_BYTES // 1000} KB.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error
    values = {}
    for spelling, value in table.items():
        name = spelling.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(
                f"{path} has the section [{spelling}], but its keys take none. Delete that line."
            )
        if name not in _KEYS:
            nearest = difflib.get_close_matches(name, _KEYS, 1, 0)[0]
            raise InputError(f"{path} has the unknown key `{spelling}`. Did you mean `{nearest}`?")
        parse = _KEYS[name].metadata["parse"]
        if isinstance(value, str) and parse is Path:
            value = path.parent / Path(value).expanduser()
        elif isinstance(value, str) and parse is _names:
            value = _names(value)
        values[name] = value
    return values


def _validate_name(config: Config) -> None:
    if not config.id:
        raise InputError("The node needs a name. Set `id` in the config, or pass --id.")
    check_name(config.id, "node's id")
    check_name(config.site, "site's name")


def _validate_source(config: Config, path: Path | None) -> None:
    if config.keep_dates and not config.replay:
        raise InputError("`keep_dates` is for a `replay`. Leave it out.")
    sources = [name for name in _SOURCES if getattr(config, name)]
    if len(sources) != 1:
        found = " and ".join(sources) or "none"
        raise InputError(
            f"The node needs exactly one source; it has {found}. "
            f"Set one of {', '.join(_SOURCES)} {f'in {path}' if path else 'as a flag'}."
        )


def _validate_values(config: Config) -> None:
    limits = {
        "rate": (1, 20_000),
        "speed": (0, math.inf),
        "outbox_mb": (0.05, 1e6),
        "stall_s": (0.1, 3600),
    }
    for name, (low, high) in (
        limits | {"baud": (50, 2e7), "peak_limit": (1e-6, 1e4), "sample_mb_per_day": (0, 100)}
    ).items():
        value = getattr(config, name)
        if value is not None and not low <= value <= high:
            raise InputError(f"`{name}` is {value}; it must lie between {low:g} and {high:g}.")
    names = config.channels
    if names is not None and (
        not names or not all(names) or len({name.casefold() for name in names}) < len(names)
    ):
        raise InputError(f"`channels` is {names}; give each column a name of its own.")
    if names is not None and [name.casefold() for name in names] == ["temperature"]:
        raise InputError(
            "`channels` names only a temperature. Name the columns of acceleration too."
        )
