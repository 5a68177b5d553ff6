"""What nodes and the hub say to each other, as versioned JSON. See docs/reference/messages.md."""

import dataclasses
import json
import re
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from functools import cache
from typing import Any, Generic, TypeVar

import dacite

from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 1024
MAX_ENTRIES = 500
MAX_COUNT = 2**53
"""Counters stay below this, where every JSON reader and database is exact."""
MAX_TIME = 1e11
CHUNK_BYTES = 16 * 1024

T = TypeVar("T")

_HEX = re.compile(r"[0-9a-f]{1,64}")


class ClockQuality(StrEnum):
    SYNCED = "synced"
    UNSYNCED = "unsynced"
    RETIMED = "retimed"
    """Not the node's clock: put right by the hub afterwards, or the date of a replayed recording."""


class Severity(StrEnum):
    INFO = "info"
    """Logged only."""
    WARNING = "warning"
    ALARM = "alarm"


STATE_ALERTS = {
    State.ALARM: ("damage", Severity.ALARM),
    State.SENSOR_FAULT: ("sensor_fault", Severity.WARNING),
}
"""The kind and severity of the alert that each of these states raises."""
ENDS_ALARM = (State.HEALTHY, State.WATCH, State.OUT_OF_RANGE)
"""An alarm lasts until one of these. The other states say nothing of the structure."""
SHOCK = "event"
"""The kind of a shock's alert."""


@dataclass(frozen=True)
class Run:
    """One start of the daemon."""

    id: str
    """Random, so that nothing new is ever taken for a repeat."""
    number: int
    """Counts the starts of this `install`."""
    install: str
    """Random for each state folder: new hardware counts its runs from 1 again."""
    boot: str
    """Runs of one boot share their `uptime_s`."""

    def __post_init__(self) -> None:
        _check_counts(self.number)
        if not all(map(_HEX.fullmatch, (self.id, self.install, self.boot))):
            raise ValueError("a run's ids must be hexadecimal")


@dataclass(frozen=True)
class Entry(Generic[T]):
    """A report, alert or result, with when and by what it was made."""

    seq: int
    time: float
    uptime_s: float
    clock: ClockQuality
    body: T
    model_id: str = ""
    channels: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check_counts(self.seq)
        _check_times(self.time, self.uptime_s)
        if self.model_id and not _HEX.fullmatch(self.model_id):
            raise ValueError("a model id must be hexadecimal")


@dataclass(frozen=True)
class Batch(Generic[T]):
    v: int
    run: Run
    entries: list[T]

    def __post_init__(self) -> None:
        if len(self.entries) > MAX_ENTRIES:
            raise ValueError(f"a batch holds at most {MAX_ENTRIES} entries")


@dataclass(frozen=True)
class Ack:
    """The hub's answer to a batch, by sequence number, sent after it has committed."""

    run: str
    time: float
    stored: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)
    later: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check_times(self.time)


@dataclass(frozen=True)
class Alert:
    kind: str
    """What it is about, such as `damage` or `disk`. The hub keeps one alert open for each node and kind."""
    severity: Severity
    message: str
    state: State | None = None
    """The node's new state, if that is what changed."""
    score: float | None = None
    peak: float | None = None
    """Of a shock, in m/s²."""


@dataclass(frozen=True)
class Status:
    """Retained by the broker. The last will is a status with nothing but `online: false`."""

    online: bool
    version: str = ""
    state: State | None = None
    model_id: str = ""
    engine: str = ""
    flash_counter: int = 0
    clock: ClockQuality | None = None
    memory_mb: float | None = None
    disk_free_mb: float | None = None
    backlog: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """Messages given up in this run, by cause."""
    run: Run | None = None
    """Which run is speaking now. Batches cannot say, since they may have waited in the outbox."""
    time: float = 0.0
    uptime_s: float = 0.0
    """With `run`: the node's two clocks as it sent this."""
    file_interval_s: float | None = None
    """Of a node that follows a logger: the usual time from one arrival of files to the next. None for a live sensor."""
    is_behind: bool = False
    """Whether such a node may have old files still to judge, or their reports still to send."""

    def __post_init__(self) -> None:
        _check_counts(self.flash_counter, self.backlog)
        _check_times(self.time, self.uptime_s)


@dataclass(frozen=True)
class Hello:
    """The hub has connected: nodes send again at once whatever it has not answered."""

    time: float


@dataclass(frozen=True)
class Claim:
    """A hub says that it serves the site. Two that both answered would each get a part of the reports."""

    place: str
    """Stands for its machine and folder."""
    since: float
    time: float
    gave_way: bool = False
    """It found another hub serving, and has left."""


@dataclass(frozen=True)
class FlashOrder:
    site: str
    node: str
    counter: int
    sha256: str
    """Of the bundle's file. Empty takes the flashed model away, which leaves the one in the node's config."""
    size: int
    force: bool = False
    """Accept a bundle that was built for another node."""
    signature: str = ""

    def __post_init__(self) -> None:
        _check_counts(self.counter, self.size)
        if not re.fullmatch(r"([0-9a-f]{64})?", self.sha256):
            raise ValueError("sha256 must be 64 hexadecimal digits")


@dataclass(frozen=True)
class Fetch:
    counter: int
    offset: int

    def __post_init__(self) -> None:
        _check_counts(self.counter, self.offset)


@dataclass(frozen=True)
class Chunk:
    counter: int
    offset: int
    data: str
    """Base64. Empty where the hub's copy ends."""


@dataclass(frozen=True)
class FlashResult:
    counter: int
    ok: bool
    reason: str = ""

    def __post_init__(self) -> None:
        _check_counts(self.counter)


def to_json(value: object) -> bytes:
    """Compact JSON of dataclasses, without the fields that have their default."""
    return _ENCODER.encode(value).encode()


def encode(message: object) -> bytes:
    return to_json({"v": VERSION, **_changed_fields(message)})


def encode_batch(run: bytes, entries: list[bytes]) -> bytes:
    """A `Batch` of parts that are JSON already, as they are in the outbox."""
    return b'{"v":%d,"run":%b,"entries":[%b]}' % (VERSION, run, b",".join(entries))


class NewerFormatError(InputError):
    """Written by a later Spanwatch than this one."""


def decode(kind: type[T], payload: bytes) -> T:
    """A message to a node, or a node's own file, as `encode` wrote it. Unknown fields are ignored.

    What nodes send is read by the hub alone, with msgspec: this takes 69 µs for a report, and that takes 1 µs.
    A node cannot use msgspec, which has no wheel for 32-bit ARM.
    """
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InputError(
            f"{kind.__name__} of {len(payload)} bytes is over the limit of {MAX_MESSAGE_BYTES}."
        )
    try:
        fields = json.loads(payload)
        if fields["v"] > VERSION:
            raise NewerFormatError(
                f"{kind.__name__} has format {fields['v']}; this Spanwatch reads {VERSION}."
            )
        return dacite.from_dict(kind, fields, dacite.Config(cast=[Enum]))
    except (ValueError, TypeError, LookupError, RecursionError, dacite.DaciteError) as error:
        raise InputError(f"{kind.__name__} is malformed: {str(error)[:200]}") from error


def _check_counts(*counts: int) -> None:
    for count in counts:
        if not 0 <= count < MAX_COUNT:
            raise ValueError("a count is out of range")


def _check_times(*times: float) -> None:
    for time in times:
        if not 0 <= time <= MAX_TIME:
            raise ValueError("a time is out of range")


@cache
def _defaults(kind: Any) -> dict[str, object]:
    return {
        each.name: each.default
        if each.default_factory is dataclasses.MISSING
        else each.default_factory()
        for each in dataclasses.fields(kind)
    }


def _changed_fields(message: Any) -> dict[str, object]:
    kind: Any = type(message)
    return {
        name: value
        for name, default in _defaults(kind).items()
        if (value := getattr(message, name)) != default
    }


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_changed_fields)
