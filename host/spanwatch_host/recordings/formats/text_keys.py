"""Rows that name each of their values, as Arduino's serial plotter takes them: `X:0.011,Y:0.022`."""

import re
from collections import Counter
from dataclasses import dataclass

_NUMBER = r"(?:[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_KEY = re.compile(
    rf"(?<![\w.:-])([^\W\d][\w.]{{0,40}}(?: ?[(\[][^()\[\]\n]{{1,12}}[)\]])?) ?[:=] *(?={_NUMBER}(?![\d:]))"
)
_APART = re.compile(r"\S+[:=]\s+[^\s,;]+(\s+\S+[:=]\s+[^\s,;]+)+\s*")
"""Keys that are cells of their own need no help."""
_JUDGED_LINES = 60


@dataclass(frozen=True)
class KeyedRows:
    keys: tuple[str, ...]

    def without_keys(self, text: str) -> str:
        """Take the keys out of the rows that have just these, in this order. Other rows stay text, and are refused."""
        return "".join(map(self._row_without_keys, text.splitlines(keepends=True)))

    def _row_without_keys(self, line: str) -> str:
        parts = _KEY.split(line)
        return "".join(parts[::2]) if tuple(parts[1::2]) == self.keys else line


def find_keyed_rows(top: str) -> KeyedRows | None:
    """Find the keys that nearly all of the last of these lines have, if there are any."""
    lines = [line for line in top.split("\n")[-_JUDGED_LINES:-1] if line.strip()]
    if len(lines) < 2 or not _KEY.search(lines[-1]) or _APART.fullmatch(lines[-1]):
        return None
    [(keys, count)] = Counter(tuple(_KEY.findall(line)) for line in lines).most_common(1)
    return KeyedRows(keys) if keys and count > 0.8 * len(lines) else None
