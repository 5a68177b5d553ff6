"""Checks what nodes send. The topic says who is speaking; nothing in a payload does."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.json import Decoder

from spanwatch_host.hub.services.ingest.writer import ReceivedBatch, ReceivedEntry
from spanwatch_host.hub.store.nesting import MOST_LEVELS, is_too_deep
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.captures import Piece
from spanwatch_shared.protocol.messages import (
    VERSION,
    Alert,
    Batch,
    Entry,
    FlashResult,
    NewerFormatError,
)
from spanwatch_shared.protocol.topics import Kind

T = TypeVar("T")

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


@dataclass(frozen=True)
class _Versioned:
    v: int


@dataclass(frozen=True)
class _Numbered:
    seq: int


_VERSION = Decoder(_Versioned)
_BATCH = Decoder(Batch[msgspec.Raw])
_ENTRY = Decoder(Entry[msgspec.Raw])
_BODIES: dict[Kind, Decoder[Any]] = {
    Kind.REPORTS: Decoder(Report),
    Kind.ALERTS: Decoder(Alert),
    Kind.CAPTURES: Decoder(Piece),
    Kind.RESULTS: Decoder(FlashResult),
}


def read_message(shape: type[T], payload: bytes) -> T:
    """Raises one of `MALFORMED`, or `NewerFormatError`."""
    _check_version(payload)
    _check_depth(payload)
    return msgspec.json.decode(payload, type=shape)


def read_batch(node: str, kind: Kind, payload: bytes) -> tuple[ReceivedBatch, list[int | None]]:
    """The good entries, and the sequence number of each bad one where it has one. Raises as `read_message` does."""
    _check_version(payload)
    batch = _BATCH.decode(payload)
    bodies = _BODIES[kind]
    entries = []
    bad = []
    for raw in batch.entries:
        try:
            entry = _ENTRY.decode(raw)
            _check_depth(text := bytes(entry.body))
            entries.append(ReceivedEntry(entry, bodies.decode(text), text.decode()))
        except MALFORMED:
            bad.append(_sequence_number(raw))
    return ReceivedBatch(node, batch.run, entries), bad


def _check_version(payload: bytes) -> None:
    if _VERSION.decode(payload).v > VERSION:
        raise NewerFormatError


def _check_depth(text: bytes) -> None:
    if is_too_deep(text):
        raise msgspec.DecodeError(f"It is nested more than {MOST_LEVELS} levels deep.")


def _sequence_number(raw: msgspec.Raw) -> int | None:
    try:
        return msgspec.json.decode(raw, type=_Numbered).seq
    except MALFORMED:
        return None
