"""A background job, and a kind of them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, TypeVar

import msgspec

from spanwatch_host.running.progress import Progress
from spanwatch_shared.errors import SpanwatchError

Request = TypeVar("Request")

_MOST_CHARACTERS = 1000


class JobState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Job(msgspec.Struct, frozen=True):
    kind: str
    subject: str
    """What it works on, such as a node. The hub keeps the last job of each kind and subject."""
    request: Any
    """Its kind's request, as JSON's own types."""
    created: float
    state: JobState = JobState.WAITING
    progress: str = ""
    error: str = ""
    finished: float | None = None
    starts: int = 0
    """How often it was begun, but for the times that an orderly stop of the hub cut it short."""

    @property
    def has_ended(self) -> bool:
        return self.state in (JobState.DONE, JobState.FAILED)


@dataclass(frozen=True)
class JobKind(Generic[Request]):
    """One sort of work. Its jobs run one at a time, oldest first, beside those of other kinds."""

    name: str
    """A noun that follows "the", such as `build`. It is stored, so it must not change."""
    request_type: type[Request]
    """A record that msgspec can store."""
    run: Callable[[Request, Progress], object]
    """Does the work. A job is done when this returns, and has failed when it raises."""
    can_repeat: bool = True
    """Whether a job that a restart cut short may begin again. Otherwise it fails."""
    has_own_page: bool = False
    """Whether some page shows its failures. Otherwise every page does."""


def describe_error(error: Exception) -> str:
    """Say in a line why work failed."""
    if isinstance(error, SpanwatchError):
        return str(error)[:_MOST_CHARACTERS]
    cause = (
        getattr(error, "orig", None) or error
    )  # SQLAlchemy's own text holds the statement and its values.
    text = " ".join(str(cause).split()).rstrip(".")
    return f"{type(cause).__name__}: {text}"[:_MOST_CHARACTERS].rstrip(": ") + "."
