"""A node's temperature: from a column of its source, its sensor's own thermometer, or a file."""

import logging
import math
import re
import threading
import time
from dataclasses import replace
from pathlib import Path

from spanwatch_edge.sources.base import SampleSource
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COLDEST_C, HOTTEST_C

log = logging.getLogger(__name__)

STALE_S = 300.0
OLDEST_FILE_S = 3600.0
READ_EVERY_S = 10.0

_KERNEL_NAME = re.compile(r"temperature|temp|temp\d+_input|in_temp\w*_input")
_ONE_WIRE = re.compile(r"((?:\w\w ){9}): crc=\w\w (YES|NO)\s.*t=(-?\d+)", re.DOTALL)


def mean_temperature(values_c: Floats) -> float | None:
    """Of those that are possible."""
    possible = values_c[(values_c > COLDEST_C) & (values_c < HOTTEST_C)]
    return float(possible.mean()) if len(possible) else None


class Latest:
    """A temperature outlasts a few failed readings, but not for long."""

    def __init__(self) -> None:
        self._reading: tuple[float | None, float] = (None, -math.inf)

    def note(self, temperature_c: float | None, now_s: float) -> None:
        if temperature_c is not None:
            self._reading = (temperature_c, now_s)

    def at(self, now_s: float) -> float | None:
        temperature_c, noted_s = self._reading
        return temperature_c if now_s - noted_s <= STALE_S else None


def read_temperature_file(path: Path) -> float:
    """In °C. The kernel writes whole thousandths of a degree; a number with a decimal mark is in degrees."""
    if path.name == "temperature" and (checked := path.with_name("w1_slave")).exists():
        path = checked  # A shorted 1-Wire probe says 0 °C in both files, but only this one shows its bytes.
    in_sysfs = path.resolve().is_relative_to("/sys")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(200).strip()
    if not in_sysfs and (age_s := time.time() - path.stat().st_mtime) > OLDEST_FILE_S:
        raise InputError(
            f"{path} was last written {age_s / 3600:.1f} hours ago. Check the program that writes it."
        )
    if one_wire := _ONE_WIRE.fullmatch(text):
        if one_wire[2] == "NO" or not one_wire[1].strip(
            "0 "
        ):  # A shorted bus reads as zeros, which pass the CRC.
            raise InputError(
                f"{path} holds a garbled reading. Check the probe's wiring and its pull-up resistor."
            )
        temperature_c = int(one_wire[3]) / 1000
    elif re.fullmatch(r"[-+]?\d+", text):
        if 0 < abs(int(text)) < 200 and not (in_sysfs or _KERNEL_NAME.fullmatch(path.name)):
            raise InputError(
                f"{path} holds {text}, which may be degrees or thousandths. Write degrees as {text}.0."
            )
        if text == "0" and path.name == "temperature":
            raise InputError(
                f"{path} holds 0, as it does when a 1-Wire probe is shorted. Write 0 °C as 0.0."
            )
        temperature_c = int(text) / 1000
    elif re.fullmatch(r"[-+]?\d*[.,]\d+", text):
        temperature_c = float(text.replace(",", "."))
    else:
        raise InputError(
            f"{path} holds {text[:40]!r}; expected one temperature, such as 21.5 or 21500."
        )
    if not COLDEST_C < temperature_c < HOTTEST_C:
        raise InputError(
            f"{path} says {temperature_c:g} °C, which no structure is. Check the probe and its power."
        )
    return temperature_c


class WithTemperatureFile:
    """A thread reads the file, since a 1-Wire probe takes 750 ms to answer.

    The source's own temperature is never a stand-in: another thermometer would pass for a change in the weather.
    """

    def __init__(self, source: SampleSource, path: Path) -> None:
        self.layout = source.layout
        self.live = source.live
        self.fault = source.fault
        self._source = source
        self._path = path
        self._latest = Latest()
        self._tried = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_reading, name="thermometer", daemon=True).start()
        self._tried.wait(0.1 if self.live else 2.0)

    def read(self) -> Block | None:
        block = self._source.read()
        self.fault = self._source.fault
        return block and replace(block, temperature_c=self._latest.at(time.monotonic()))

    def close(self) -> None:
        self._closed.set()
        self._source.close()

    def _keep_reading(self) -> None:
        failing = False
        while not self._closed.is_set():
            try:
                self._latest.note(read_temperature_file(self._path), time.monotonic())
                failing = False
            except (InputError, OSError) as error:
                if not failing:
                    log.warning("The temperature cannot be read: %s", error)
                failing = True
            self._tried.set()
            self._closed.wait(READ_EVERY_S)
