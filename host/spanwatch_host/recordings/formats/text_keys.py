"""Rows that name each of their values, as Arduino's sketches print them: `X:0.01,Y:0.02` or `X: 0.1 Y: 0.2 m/s^2`."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from spanwatch_host.reading.delimited_layout import is_number
from spanwatch_host.recordings.columns import is_unit

_NUMBER = r"(?:[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_QUANTITY = r"[^\W\d]{3,40}(?=:? +[xX] ?[:=])"
"""The word before a sensor's first axis, as in `Acceleration X: 0.1`."""
_KEY = r"[^\W\d][\w.]{0,40}(?: ?[(\[][^()\[\]\n]{1,12}[)\]])?(?= ?[:=])"
_UNIT = r"[^\s\d,;|.:+-][^\s,;|]{0,12}"
_VALUE = re.compile(
    rf"(?<![\w.:-])(?:(?P<quantity>{_QUANTITY}):? +)?(?P<key>{_KEY}) ?[:=] *(?P<number>{_NUMBER})(?![\d:])"
    rf"(?: *(?!{_QUANTITY}|{_KEY})(?P<unit>{_UNIT}))?"
)
_APART = re.compile(r"\S+[:=]([ \t])\1*[^\s,;]+(?:\1+\S+[:=]\1+[^\s,;]+)+\s*")
"""Keys that are cells of their own need no help."""
_AXIS = re.compile(r"[xyz]$", re.IGNORECASE)
_JUDGED_LINES = 60


class _Label(NamedTuple):
    """The words about one value, each empty if the row has none."""

    quantity: str
    key: str
    unit: str


@dataclass(frozen=True)
class KeyedRows:
    labels: tuple[_Label, ...]

    def headings(self) -> list[str]:
        """Name the keyed values. A sensor's axes share the word before the first, and the unit after the last."""
        names = []
        quantity = ""
        for label in self.labels:
            is_bare_axis = _AXIS.fullmatch(label.key)
            quantity = (label.quantity or quantity) if is_bare_axis else ""
            names.append(f"{quantity} {label.key}".strip())

        headings = []
        unit = later_sensor = ""
        for name, label in zip(reversed(names), reversed(self.labels), strict=True):
            sensor = _AXIS.sub("*", name)
            unit = label.unit or (unit if sensor == later_sensor else "")
            later_sensor = sensor
            headings.append(f"{name} ({unit})" if unit and is_unit(unit) else name)
        return headings[::-1]

    def without_keys(self, text: str) -> str:
        """Leave the bare numbers in the rows that have just these labels. Other rows stay text, and are refused."""
        return "".join(
            _VALUE.sub(r"\g<number>", line) if _labels_in(line) == self.labels else line
            for line in text.splitlines(keepends=True)
        )


def find_keyed_rows(top: str) -> KeyedRows | None:
    """Find the labels that nearly all of the last of these lines have, if they name the rows' last values."""
    lines = [line for line in top.split("\n")[-_JUDGED_LINES:-1] if line.strip()]
    if len(lines) < 2 or not _VALUE.search(lines[-1]) or _APART.fullmatch(lines[-1]):
        return None
    [(labels, count)] = Counter(map(_labels_in, lines)).most_common(1)
    if not labels or count <= 0.8 * len(lines):
        return None
    usual = next(line for line in lines if _labels_in(line) == labels)
    before, *between = _VALUE.split(usual)[:: _VALUE.groups + 1]
    has_values_between = any(re.search(r"\w", text) for text in between)
    numbers_before = sum(map(is_number, re.split(r"[\s,;]+", before)))
    return None if has_values_between or numbers_before > len(labels) else KeyedRows(labels)


def _labels_in(line: str) -> tuple[_Label, ...]:
    return tuple(_Label(quantity, key, unit) for quantity, key, _, unit in _VALUE.findall(line))
