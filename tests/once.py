"""What takes long to make is made by one test process, and read by the others."""

import fcntl
import pickle
from functools import cache, wraps

shared_folder = None
"""Set when a run has several processes."""


def made_once(stored, make):
    with stored.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stored.exists():
            stored.write_bytes(pickle.dumps(make()))
    return pickle.loads(stored.read_bytes())


def once_a_run(make):
    @cache
    @wraps(make)
    def shared(*arguments, **options):
        if shared_folder is None:
            return make(*arguments, **options)
        name = f"{make.__module__}.{make.__name__}{arguments}{options}.pickle"
        return made_once(shared_folder / name, lambda: make(*arguments, **options))

    return shared
