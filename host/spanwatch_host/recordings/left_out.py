"""Tell the user of each column that a guess keeps out of a recording's channels."""

import logging
from collections.abc import Iterable

from spanwatch_host.recordings.column_choice import TEMPERATURE_USE, TIME_USE
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording

log = logging.getLogger(__name__)

_MOST_NAMED = 100


def columns_left_out(recording: Recording) -> str:
    """List in words the columns that are no channels, time or temperature, each with its use."""
    named = [
        f"{name} ({use})"
        for name, use in dict.fromkeys(recording.other_columns)
        if use not in (TIME_USE, TEMPERATURE_USE)
    ]
    more = len(named) - _MOST_NAMED
    return ", ".join(named[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


class LeftOutWarner:
    """Warns once of each set of such columns, however many files have it, unless the user chose the channels."""

    def __init__(self, options: ReadOptions) -> None:
        self._is_users_choice = bool(options.channels)
        self._told = {""}

    def warn(self, recordings: Iterable[Recording]) -> None:
        if self._is_users_choice:
            return
        for listed in map(columns_left_out, recordings):
            if listed not in self._told:
                self._told.add(listed)
                log.warning("Not read as channels: %s.", listed)
