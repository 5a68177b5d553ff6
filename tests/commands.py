"""Runs the installed commands as users do."""

import subprocess
import sys
from pathlib import Path

SPANWATCH = str(Path(sys.executable).with_name("spanwatch"))
SPANWATCH_NODE = str(Path(sys.executable).with_name("spanwatch-node"))


def spanwatch(*words, expect=0, **options):
    done = subprocess.run(
        [SPANWATCH, *map(str, words)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done
