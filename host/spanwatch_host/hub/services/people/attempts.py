"""Limits the guessing of passwords."""

import math
import threading
import time
from typing import NamedTuple

from spanwatch_host.reporting.wording import counted
from spanwatch_shared.errors import InputError

WINDOW_S = 15 * 60
MOST_OF_BOTH = 5
MOST_OF_EITHER = 30
"""Failures for one name from one address; and for one name, or from one address.

The second is higher, so that one stranger cannot shut the duty engineer out.
"""


class TooManyAttemptsError(InputError):
    pass


class _Attempt(NamedTuple):
    time: float
    name: str
    address: str


class Attempts:
    def __init__(self) -> None:
        self._failed: list[_Attempt] = []
        self._lock = threading.Lock()

    def begin(self, name: str, address: str) -> None:
        """It counts as failed until it is forgiven, so that attempts made at once are limited too."""
        now = time.monotonic()
        with self._lock:
            self._failed = [each for each in self._failed if each.time > now - WINDOW_S]
            of_name = [each for each in self._failed if each.name == name]
            of_address = [each for each in self._failed if each.address == address]
            of_both = [each for each in of_name if each.address == address]
            for failed, most in (
                (of_both, MOST_OF_BOTH),
                (of_name, MOST_OF_EITHER),
                (of_address, MOST_OF_EITHER),
            ):
                if len(failed) >= most:
                    minutes = math.ceil((failed[-most].time + WINDOW_S - now) / 60)
                    raise TooManyAttemptsError(
                        f"Too many attempts failed. Try again in {counted(minutes, 'minute')}."
                    )
            self._failed.append(_Attempt(now, name, address))

    def forgive(self, name: str, address: str | None = None) -> None:
        """With no address, from everywhere."""
        with self._lock:
            self._failed = [
                each
                for each in self._failed
                if each.name != name or address not in (None, each.address)
            ]
