"""Opens the source that a config names. Each sensor's module is imported only if it is used, to save memory."""

import shlex
from collections.abc import Callable, Collection
from functools import partial

from spanwatch_edge.config import Config
from spanwatch_edge.sources.base import Layout, SampleSource
from spanwatch_edge.sources.columns import Columns, accelerations
from spanwatch_edge.sources.live import LiveSource, Sensor
from spanwatch_edge.sources.replay import Replay
from spanwatch_edge.sources.temperature import WithTemperatureFile
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import metres_per_s2

_AXES = ["x", "y", "z"]
_LINE_BAUD = 115200

_Opener = tuple[Layout, Callable[[], Sensor]]


def open_source(config: Config) -> SampleSource:
    source: SampleSource
    if config.replay:
        scale = metres_per_s2(config.unit) if config.unit else None
        source = Replay(
            config.replay,
            config.rate,
            scale,
            config.speed,
            config.channels,
            keep_dates=config.keep_dates,
        )
    else:
        choose = (
            _iio
            if config.iio
            else _adxl355
            if config.adxl355
            else _epson
            if config.epson
            else _lines
        )
        source = LiveSource(*choose(config), config.stall_s)
    return (
        WithTemperatureFile(source, config.temperature_file) if config.temperature_file else source
    )


def _iio(config: Config) -> _Opener:
    from spanwatch_edge.sources.iio import IioSensor

    if config.rate is None:
        raise InputError(
            "Set `rate` to one that the sensor offers in its file `sampling_frequency_available`."
        )
    axes = accelerations(config.channels) or _AXES
    layout = Layout(f"The IIO device {config.iio}", axes, len(axes), config.rate)
    return layout, partial(IioSensor, str(config.iio), axes, config.rate, config.iio_trigger)


def _adxl355(config: Config) -> _Opener:
    from spanwatch_edge.sources.adxl355 import RATES_HZ, Adxl355

    layout = _triaxial(
        f"The ADXL355 on {config.adxl355}", config.channels, config.rate or 125.0, RATES_HZ
    )
    return layout, partial(Adxl355, str(config.adxl355), layout.rate_hz)


def _epson(config: Config) -> _Opener:
    from spanwatch_edge.sources.epson import FACTORY_BAUD, RATES_HZ, EpsonSensor

    layout = _triaxial(
        f"The M-A352 on {config.epson}", config.channels, config.rate or 200.0, RATES_HZ
    )
    baud = config.baud or FACTORY_BAUD
    if 220 * layout.rate_hz > 0.6 * baud:  # A packet takes 220 bits.
        raise InputError(
            f"{layout.rate_hz:g} samples a second do not fit through {baud} baud. Lower `rate`."
        )
    return layout, partial(EpsonSensor, str(config.epson), baud, layout.rate_hz)


def _triaxial(
    name: str, channels: list[str] | None, rate_hz: float, rates_hz: Collection[float]
) -> Layout:
    if rate_hz not in rates_hz:
        choices = ", ".join(f"{each:g}" for each in sorted(rates_hz))
        raise InputError(
            f"{name} cannot sample at {rate_hz:g} Hz. Set `rate` to one of {choices}, or leave it out."
        )
    names = accelerations(channels) or _AXES
    if len(names) != 3:
        raise InputError(
            f"{name} has three axes, but `channels` names {len(names)}. Name x, y and z in that order."
        )
    return Layout(name, names, 3, rate_hz)


def _lines(config: Config) -> _Opener:
    from spanwatch_edge.sources import lines

    if config.rate is None or config.unit is None:
        raise InputError(
            "The source does not say its sample rate and unit. Set `rate` and `unit`: --rate 100 --unit g."
        )
    order = config.channels or (load_bundle(config.model).channels if config.model else ())
    if not (count := len(order)):
        raise InputError(
            "Name the numbers on each line with `channels`, for example --channels x,y,z."
        )
    columns = Columns(count, metres_per_s2(config.unit), config.channels)
    layout = partial(columns.layout, rate_hz=config.rate)
    if config.serial:
        baud = config.baud or _LINE_BAUD
        return layout(config.serial), partial(
            lines.open_serial, config.serial, baud, columns, order
        )
    if config.command:
        try:
            program, *arguments = shlex.split(config.command)
        except ValueError as error:
            raise InputError(f"`command` cannot be split into words: {error}.") from error
        return layout(f"The command {program}"), partial(
            lines.open_command, [program, *arguments], columns, order
        )
    return layout("Standard input"), partial(
        lines.open_stdin, lines.LineParser(count, order), columns
    )
