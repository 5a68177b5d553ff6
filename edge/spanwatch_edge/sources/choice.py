"""Opens the source that a config names."""

import shlex
from collections.abc import Callable
from functools import partial

from spanwatch_edge.config import Config
from spanwatch_edge.sources import lines
from spanwatch_edge.sources.base import Layout, Source
from spanwatch_edge.sources.live import LiveSource, Sensor
from spanwatch_edge.sources.replay import Replay
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.units import metres_per_s2


def open_source(config: Config) -> Source:
    if config.rate is None or config.unit is None:
        raise InputError(
            "The source does not say its sample rate and unit. Set `rate` and `unit`: --rate 100 --unit g."
        )
    scale = metres_per_s2(config.unit)
    if config.replay:
        return Replay(config.replay, config.rate, scale, config.speed, config.channels)
    if config.channels:
        count = len(config.channels)
    elif config.model:
        count = len(load_bundle(config.model).channels)
    else:
        raise InputError("Name the numbers on each line with `channels`, for example --channels x,y,z.")
    name, open_sensor = _line_sensor(config, count, scale)
    return LiveSource(Layout(name, config.channels, count, config.rate), open_sensor, config.stall_s)


def _line_sensor(config: Config, count: int, scale: float) -> tuple[str, Callable[[], Sensor]]:
    if config.serial:
        return config.serial, partial(lines.open_serial, config.serial, config.baud, count, scale)
    if config.command:
        try:
            program, *arguments = shlex.split(config.command)
        except ValueError as error:
            raise InputError(f"`command` cannot be split into words: {error}.") from error
        return f"The command {program}", partial(lines.open_command, [program, *arguments], count, scale)
    return "Standard input", partial(lines.open_stdin, lines.LineParser(count), scale)
