"""Reads spoiled recordings and inspection files. Each must end in a result or an `InputError`.

    python -m benchmarks.fuzz --inputs 20000

To start from the small files that the tests write, too:

    pytest tests/host/recordings tests/host/forecast/test_reading_inspections.py --basetemp seeds
    python -m benchmarks.fuzz --inputs 20000 --seeds seeds

It needs Linux, for its caps on memory, disk and time. The exit status is 1 if it finds a fault.
"""

import argparse
import faulthandler
import json
import logging
import resource
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from zipfile import ZipFile

import numpy as np
import pandas as pd
import soundfile

from benchmarks.logger_files import WRITERS
from benchmarks.spoiling import spoiled
from spanwatch_host.forecast import is_inspection_file, read_inspections
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats import format_of
from spanwatch_shared.errors import InputError

MOST_CPU_S = 5
MOST_MEMORY = 1 << 30
"""Bytes, beyond what the process holds once the seeds have been read."""
MOST_WRITTEN = 1 << 26
_STUCK_S = 120
_LARGEST_SEED = 100_000
_PARSED_BY_LIBRARIES = ("mat", "hdf5", "parquet", "seismic")
_SLIPS = (TypeError, LookupError, AttributeError, ArithmeticError, AssertionError, NameError)
_OPTIONS = (ReadOptions(), ReadOptions(unit="g"), ReadOptions(rate_hz=100, unit="g"))


@dataclass(frozen=True)
class Seed:
    name: str
    content: bytes
    options: ReadOptions | None
    """Those with which it is read as a recording. None for inspections."""


class TooSlow(BaseException):
    """Raised by the timer. It is no `Exception`, so that no reader can catch it."""


def write_seeds(folder: Path) -> None:
    """Write a small good file of each kind."""
    values = np.random.default_rng(0).normal(scale=0.01, size=(120, 3)).round(5)
    for name, write in WRITERS.items():
        write(folder / name, values)
    soundfile.write(folder / "a.wav", values, 100, "PCM_16")
    pd.read_csv(folder / "iso.csv").to_excel(folder / "a.xlsx", index=False)
    with ZipFile(folder / "export.zip", "w") as archive:
        archive.write(folder / "german.csv", "pier/german.csv")

    start = "Start time:  3/25/26, 14:05: 1.0 UTC\n"
    series = "".join("".join(f"{x:9.5f}" for x in row) + "\n" for row in values.reshape(-1, 8))
    rows = "".join(f"{x},{y},{z}\n" for x, y, z in values)
    texts = {
        "a.at2": f"PEER\nPier, 3/25/2026, Deck, UP\nUNITS OF G\nNPTS= 360, DT= .0100 SEC\n{series}",
        "a.v1": f"{start} 360 Accelerogram points at 100 pts/sec in units of g. (8f9.5)\n{series}",
        "titles.csv": f"# Sample rate: 100 Hz\n# Units: g\n# {start}x,y,z\n{rows}",
        "bridges.csv": "id,date,built,length (m),traffic,rating\n"
        + "".join(f"B{n % 4},{2010 + n}-03-25,1970,12.5,1200,{90 - n}.5\n" for n in range(12)),
        "nbi.txt": "STATE_CODE_001,STRUCTURE_NUMBER_008,YEAR_BUILT_027,DECK_COND_058,DATE_OF_INSPECT_090\n"
        + "".join(f"24,'A{n}',1985,{4 + n},{n + 1}21\n" for n in range(5)),
        "snbi.json": json.dumps(
            [
                {
                    "BID01": f"A{n}",
                    "BW01": 1985,
                    "BC01": "7",
                    "Inspections": [{"BIE02": "20240325"}],
                }
                for n in range(3)
            ]
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    pd.read_csv(folder / "bridges.csv").to_excel(folder / "bridges.xlsx", index=False)


def find_seeds(folder: Path) -> list[Seed]:
    """List the small files in a folder that read well, each with the options that it needs."""
    seeds = []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if path.stat().st_size > _LARGEST_SEED or format_of(path) in _PARSED_BY_LIBRARIES:
            continue
        for options in (None, *_OPTIONS):
            with suppress(InputError):
                read(path, options)
                seeds.append(Seed(path.name, path.read_bytes(), options))
                break
    return list(dict.fromkeys(seeds))


def read(path: Path, options: ReadOptions | None) -> None:
    """Read a file to its end: as a recording or, with no options, as inspections."""
    if options is None:
        is_inspection_file(path)
        read_inspections(path)
        return
    for recording in open_recordings(path, options):
        for _ in recording.blocks():
            pass


def outcome_of(path: Path, options: ReadOptions | None) -> str:
    """Return `read`, `refused`, or the kind and place of a fault."""
    faulthandler.dump_traceback_later(_STUCK_S, exit=True)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
    try:
        read(path, options)
    except InputError as error:
        cause = error.__cause__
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
    is_slip = isinstance(cause, _SLIPS) and "spanwatch_host" in source
    return is_slip or "File too large" in str(cause)


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [each for each in frames if "spanwatch_host" in each.filename][-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def _set_caps() -> None:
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
        write_seeds(folder)
        groups = [find_seeds(each) for each in (folder, arguments.seeds) if each]
        print(f"{sum(map(len, groups))} seeds", flush=True)
        _set_caps()
        with suppress(KeyboardInterrupt):
            for number in range(arguments.first, arguments.first + arguments.inputs):
                rng = Random(number)
                seed = rng.choice(rng.choice(groups))
                path = folder / seed.name
                path.write_bytes(spoiled(seed.content, rng))
                outcome = outcome_of(path, seed.options)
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
