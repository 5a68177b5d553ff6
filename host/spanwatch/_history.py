"""`history`: each mode of a structure, period by period, as a table."""

import logging
import os
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd

from spanwatch._arguments import FilePath, ReadingOptions, Signal
from spanwatch._reading import as_list, read, read_options
from spanwatch_host.history.archive import HistoryPlan
from spanwatch_host.history.cache import fingerprint
from spanwatch_host.history.table import history_of_files, history_of_recordings
from spanwatch_host.history.tension import with_tension
from spanwatch_host.modal.cable_options import describe_cable
from spanwatch_host.running.runner import Workers

log = logging.getLogger(__name__)


def history(
    data: Signal,
    *,
    every_minutes: float = 60,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: FilePath | bool = True,
    cable_length_m: float | None = None,
    cable_mass_kg_m: float | None = None,
    cable_ends: Literal["unknown", "pinned", "clamped"] = "unknown",
    **reading: Unpack[ReadingOptions],
) -> pd.DataFrame:
    """Identify the modes of each period of an archive, and give each mode one number throughout.

    Args:
        data: Files, folders or globs. Anything else that `read` takes is worked through on one core, with no cache.
        every_minutes: The length of a period. Periods are aligned to the clock, in UTC.
        workers: How many local processes to use. By default, one for each core.
        scheduler: The address of a Dask scheduler whose workers see the files at the same paths.
        cache: The folder in which finished work is kept, so that a second call does only the new files. True is
            `~/.cache/spanwatch`, or `spanwatch` in `XDG_CACHE_HOME`. False keeps nothing.
        cable_length_m: A cable's free length. With its mass, this adds `tension_kn` and `tension_std_kn`.
        cable_mass_kg_m: Its mass per metre.
        cable_ends: As in `identify_modes`.
        **reading: The options of `read`.

    Returns:
        A row for each period with signal: `time` (its start, in UTC), `temperature_c`, and for each mode `modeN_hz`,
        `modeN_damping` (a ratio) and `modeN_mac`. A mode that was not found, or was in doubt, is NaN. Undated
        recordings have no `time`, and are named in `recording`. `attrs["notes"]` has a sentence on each file that
        was not used in full, which is also logged.

    Raises:
        InputError: No recording can be read, none shows a mode, or an option is wrong.

    Examples:
        >>> table = sw.history("archive/", every_minutes=60)
        >>> table.plot.scatter("temperature_c", "mode1_hz")
    """
    cable = describe_cable(cable_length_m, cable_mass_kg_m, cable_ends)
    sources = as_list(data)
    places = [Path(each) for each in sources if isinstance(each, str | os.PathLike)]
    plan = HistoryPlan(
        every_minutes=every_minutes,
        reading=read_options({name: value for name, value in reading.items() if name != "start"}),
        workers=Workers(count=workers, scheduler=scheduler),
        cache=_cache_file(cache, places),
    )
    if places and len(places) == len(sources) and reading.get("start") is None:
        made = history_of_files(places, plan, log.info)
    else:
        made = history_of_recordings(read(sources, **reading), plan.every_s)
    made = with_tension(made, cable)
    for note in made.notes:
        log.warning("%s", note)
    made.table.attrs["notes"] = made.notes
    return made.table


def _cache_file(cache: FilePath | bool, places: list[Path]) -> Path | None:
    """Name one file for each archive, by the folder of its first place, so that a longer list of files finds it."""
    if cache is False or not places:
        return None
    if cache is True:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spanwatch"
    first = places[0].absolute()
    return (
        Path(cache)
        / f".history-{fingerprint(str(first if first.is_dir() else first.parent))}.cache"
    )
