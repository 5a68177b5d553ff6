"""What an integer file takes on a microcontroller, as TFLite Micro's own interpreter measures it."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from spanwatch_shared.errors import InputError

ALIGNMENT = 16
"""Of the model and the arena, in bytes."""


def require_micro() -> None:
    if find_spec("tflite_micro") is None:
        raise InputError(
            "A C header and `max_ram` need TFLite Micro's interpreter, to measure the arena. "
            "Install it with pip install tflite-micro; it is made for Linux on x86-64."
        )


def arena_bytes(tflite: bytes) -> int:
    """Find the smallest arena in which the model runs, with room to align it."""
    require_micro()
    search = [sys.executable, "-P", str(Path(__file__).with_name("arena_search.py"))]
    done = subprocess.run(search, input=tflite, capture_output=True, check=False)
    if done.returncode:
        from spanwatch_host.networks.export.flatbuffer import operator_names

        said = done.stderr.decode(errors="replace").partition("\n")[0].strip()[:200]
        raise InputError(
            f"TFLite Micro cannot run this model, whose operators are {', '.join(operator_names(tflite))}: {said}. "
            "Replace that layer, or write a .tflite file for LiteRT."
        )
    return (int(done.stdout) // ALIGNMENT + 2) * ALIGNMENT
