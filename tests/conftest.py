import os
from pathlib import Path

from hypothesis import settings

from tests import once

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, and a thread that spins while it waits takes a core from another test.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        once.shared_folder = Path(config.option.basetemp).parent


def pytest_collection_modifyitems(items):
    """The system tests mostly wait. They go first, so that a run does not end on idle cores."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/system/"))
