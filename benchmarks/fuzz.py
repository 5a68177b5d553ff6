"""Reads spoiled recordings, inspections and other tables. Each must end in a result or an `InputError`.

    python -m benchmarks.fuzz --inputs 20000

To start from the small files that the tests write, too:

    pytest tests/host/recordings tests/host/forecast/test_reading_inspections.py --basetemp seeds
    python -m benchmarks.fuzz --inputs 20000 --seeds seeds

It needs Linux, for its caps on memory, disk and time. The exit status is 1 if it finds a fault.
"""

import argparse
import faulthandler
import logging
import resource
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.fuzz_seeds import found_seeds, own_seeds
from benchmarks.spoiling import spoiled
from spanwatch_shared.errors import InputError

MOST_CPU_S = 5
MOST_MEMORY = 1 << 30
"""Bytes, beyond what the process holds once the seeds have been read."""
MOST_WRITTEN = 1 << 26
_STUCK_S = 120
_SLIPS = (TypeError, LookupError, AttributeError, ArithmeticError, AssertionError, NameError)
_OWN_PACKAGES = {"spanwatch_host", "spanwatch_shared"}


class TooSlow(BaseException):
    """Raised by the timer. It is no `Exception`, so that no reader can catch it."""


def outcome_of(path: Path, read: Callable[[Path], object]) -> str:
    """Return `read`, `refused`, or the kind and place of a fault."""
    faulthandler.dump_traceback_later(_STUCK_S, exit=True)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
    try:
        read(path)
    except InputError as error:
        cause = error.__cause__
        while isinstance(cause, InputError):
            cause = cause.__cause__
        return _describe(cause) if cause and _is_fault(cause) else "refused"
    except (Exception, TooSlow) as error:
        return _describe(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
    return "read"


def _is_fault(cause: BaseException) -> bool:
    """Tell whether a refusal only hides a cap that was reached, or a slip in our own code."""
    source = traceback.extract_tb(cause.__traceback__)[-1].filename
    if isinstance(cause, MemoryError):
        # npTDMS reserves a string's stated length, up to 4 GiB, but fills only what the file holds.
        return not source.endswith("nptdms/types.py")
    is_slip = isinstance(cause, _SLIPS) and _is_ours(source)
    return is_slip or "File too large" in str(cause)


def _is_ours(source: str) -> bool:
    return not _OWN_PACKAGES.isdisjoint(Path(source).parts)


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([each for each in frames if _is_ours(each.filename)] or frames)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def set_caps() -> None:
    def stop(*_: object) -> None:
        raise TooSlow

    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    most_data = data_pages * resource.getpagesize() + MOST_MEMORY
    resource.setrlimit(resource.RLIMIT_DATA, (most_data, most_data))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_WRITTEN, MOST_WRITTEN))
    signal.signal(signal.SIGPROF, stop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inputs", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="an input's number is its random seed")
    parser.add_argument("--seeds", type=Path, help="a folder of further good files")
    parser.add_argument("--keep", type=Path, help="a folder for the first input of each fault")
    arguments = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    faulthandler.enable()

    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        groups = [own_seeds(folder)]
        if arguments.seeds:
            groups.append(found_seeds(arguments.seeds))
        print(f"{sum(map(len, groups))} seeds", flush=True)
        set_caps()
        with suppress(KeyboardInterrupt):
            for number in range(arguments.first, arguments.first + arguments.inputs):
                rng = Random(number)
                seed = rng.choice(rng.choice(groups))
                path = folder / seed.name
                path.write_bytes(spoiled(seed.content, rng))
                outcome = outcome_of(path, seed.read)
                if outcome not in ("read", "refused", *outcomes):
                    print(f"Input {number}, {seed.name}: {outcome}", flush=True)
                    if arguments.keep:
                        (kept := arguments.keep / str(number)).mkdir(parents=True, exist_ok=True)
                        shutil.copy(path, kept)
                outcomes[outcome] += 1
    for outcome, count in outcomes.most_common():
        print(f"{count:8} {outcome}")
    raise SystemExit(bool(outcomes.keys() - {"read", "refused"}))


if __name__ == "__main__":
    main()
