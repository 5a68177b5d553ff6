import os

from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, and a thread that spins while it waits takes a core from another test.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
