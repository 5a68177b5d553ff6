"""Runs a job in a process of its own, so that neither its crash nor its libraries' memory stays with the node."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable

from spanwatch_shared.errors import InputError

PATIENCE_S = 300


class CrashError(InputError):
    """The job's process died or hung."""


def run_apart(job: Callable[[], str], what: str) -> str:
    """What `job` returns. Raises `InputError` if it raises anything. It must be a `partial` of a module's function.

    The interpreter is a new one: a fork would inherit the locks that the node's other threads hold.
    """
    words = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            words, input=pickle.dumps(job), capture_output=True, timeout=PATIENCE_S
        )
    except subprocess.TimeoutExpired as error:
        raise CrashError(f"{what} hung for {PATIENCE_S} s.") from error
    answer = done.stdout.decode(errors="replace")
    if done.returncode == 0:
        return answer
    if answer:
        raise InputError(answer)
    ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
    raise CrashError(f"{what} crashed ({ending}).")


def _answer() -> int:
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as answer:
        os.dup2(2, 1)  # What a library prints is no part of the answer.
        try:
            answer.write(pickle.load(sys.stdin.buffer)())
        except Exception as error:
            answer.write(
                (
                    str(error)
                    if isinstance(error, InputError | OSError)
                    else f"It failed: {error!r}."
                )[:2000]
            )
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(_answer())
