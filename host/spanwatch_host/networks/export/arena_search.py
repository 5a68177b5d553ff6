"""A program that reads a TFLite file from standard input, and prints the smallest arena in which TFLite Micro runs it.

The interpreter may abort when its arena is too small, so each trial has a process of its own.
"""

import os
import resource
import sys
from bisect import bisect_left

_LARGEST_ARENA = 2**28


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A process with threads cannot fork safely.
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    tflite = sys.stdin.buffer.read()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def runs_in(size: int) -> bool:
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        status = 1
        try:
            Interpreter.from_bytes(tflite, arena_size=size).invoke()
            status = 0
        finally:
            os._exit(status)

    if not runs_in(_LARGEST_ARENA):
        sys.exit(f"it fails in an arena of {_LARGEST_ARENA:,} bytes")
    sys.stdout.write(str(bisect_left(range(_LARGEST_ARENA), True, key=runs_in)))


if __name__ == "__main__":
    main()
