"""How pages, reports and notifications spell counts, durations, percentages, states and kinds of alert."""

import math
import re
import time
from typing import NamedTuple


class StateWords(NamedTuple):
    symbol: str
    name: str
    meaning: str


STATES = {
    "alarm": StateWords("▲", "Alarm", "The structure has changed."),
    "silent": StateWords(
        "✕", "Silent", "The node is offline, so nothing is known of the structure now."
    ),
    "no_verdict": StateWords(
        "✕", "No verdict", "The node is heard, but has given no verdict for minutes."
    ),
    "sensor_fault": StateWords("■", "Sensor fault", "The signal cannot be used."),
    "watch": StateWords("◆", "Watch", "The score is over the limit for watch."),
    "out_of_range": StateWords(
        "◇", "Out of range", "The temperature is outside what the model has seen."
    ),
    "too_quiet": StateWords("□", "Too quiet", "There is too little vibration to judge."),
    "warming_up": StateWords("○", "Warming up", "There is no verdict yet."),
    "healthy": StateWords("✓", "Healthy", ""),
    "revoked": StateWords("–", "Revoked", ""),
}
"""Worst first."""


AUTOMATIC = "Spanwatch"
"""Stands in the log for a person, where an alert has resolved itself."""
RENAMED_KINDS = {"silent": "silence", "flash": "failed flash", "event": "shock"}
DONE = {"acknowledge": "acknowledged", "shelve": "shelved", "close": "closed"}
HISTORY = {
    "limit": "Limit set",
    "relearn": "Ratios relearnt",
    "record": "Recording",
    "maintenance": "Maintenance",
    "extend": "Model built",
    "replace": "Baseline replaced",
    "flash": "Flash",
    "discard": "Model discarded",
}
_STATE_CODES = re.compile(rf"\b({'|'.join(name for name in STATES if '_' in name)})\b")


def kind_in_words(kind: str) -> str:
    return RENAMED_KINDS.get(kind, kind.replace("_", " "))


def states_in_words(text: str) -> str:
    """Nodes of 0.2.0 name a state by its code."""
    return _STATE_CODES.sub(lambda code: STATES[code[0]].name.lower(), text)


def signed(person: str, account: str | None) -> str:
    """A name that no account vouches for is marked."""
    return person if account or person == AUTOMATIC else f"{person} (no account)"


def span_in_words(span: str) -> str:
    return span if "span" in span.casefold() else f"span {span}"


def place_in_words(span: str, position_m: float | None) -> str:
    parts = [f"in {span_in_words(span)}"] if span else []
    return " ".join(parts if position_m is None else [*parts, f"at {position_m:g} m"])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((86400, "d"), (3600, "h")) if seconds >= 2 * size),
        (60, "min"),
    )
    return f"{seconds // size:,.0f} {unit}"


def signal_length(seconds: float) -> str:
    """Write a length of signal to three digits, where `duration` would round down to whole minutes."""
    units = ((86400, "days"), (3600, "h"), (60, "min"))
    size, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds / size:.3g} {unit}"


def number_text(number: float | None, pattern: str = "#.4g") -> str:
    """Format a number for a table, leaving the cell empty if it is not known."""
    return format(number, pattern) if number is not None and math.isfinite(number) else ""


def percent(share: float, decimals: int = 0) -> str:
    """Write a share of a whole, such as 97%."""
    return number_text(share, f".{decimals}%")


def percent_change(share: float, decimals: int = 2) -> str:
    """Write a change with its sign, such as -1.25%. One that rounds to nothing is never negative."""
    return number_text(share, f"+z.{decimals}%")


def ago(moment: float | None) -> str:
    if moment is None:
        return "never"
    seconds = time.time() - moment
    return f"{duration(seconds)} ago" if seconds >= 120 else "just now"
