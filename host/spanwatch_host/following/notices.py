"""What is said of files that did not go the usual way: each in the log, and each kind in one alert."""

import logging
from collections import Counter
from collections.abc import Callable
from enum import Enum

from spanwatch_edge.uplink.sender import Uplink
from spanwatch_host.following.folders import Folder
from spanwatch_shared.protocol.messages import Alert, Severity
from spanwatch_shared.protocol.topics import Kind

log = logging.getLogger(__name__)

_MOST_CHARACTERS = 1000


class Notice(Enum):
    LATE = ("late_file", Severity.WARNING)
    REPEATED = ("repeated_file", Severity.WARNING)
    REWRITTEN = ("rewritten_file", Severity.WARNING)
    UNREADABLE = ("unreadable_file", Severity.WARNING)
    FOLDER = ("folder", Severity.WARNING)
    GROWN = ("grown_file", Severity.INFO)
    OTHER = ("other_file", Severity.INFO)

    def __init__(self, kind: str, severity: Severity) -> None:
        self.kind = kind
        self.severity = severity


class Notices:
    def __init__(self, folder: Folder, reword: Callable[[str], str] = str) -> None:
        """`reword` puts a reader's message in the words of its user, such as a command's flags."""
        self._folder = folder
        self._reword = reword
        self._first: dict[Notice, str] = {}
        self._counts: Counter[Notice] = Counter()

    def add(self, notice: Notice, message: str) -> None:
        message = message.replace(str(self._folder.root), self._folder.label)
        message = self._reword(message) if "`" in message else message
        message = message.encode(errors="replace").decode()[:_MOST_CHARACTERS]
        log.log(logging.INFO if notice.severity is Severity.INFO else logging.WARNING, message)
        self._first.setdefault(notice, message)
        self._counts[notice] += 1

    def post(self, uplink: Uplink) -> None:
        """Send what has gathered. A thousand bad files are one alert, and not a thousand."""
        for notice, message in self._first.items():
            if more := self._counts[notice] - 1:
                message += f" The node's log tells of {more:,} more."
            uplink.post(Kind.ALERTS, Alert(notice.kind, notice.severity, message), notice.kind)
        self._first.clear()
        self._counts.clear()
