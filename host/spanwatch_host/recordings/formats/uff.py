"""Time responses in Universal File Format (data set 58, text or binary), through pyuff."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pyuff import UFF

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, check_loadable
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.series import Series, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError

_TIME_RESPONSE, _TIME, _ACCELERATION = 1, 17, 12
_DIRECTIONS = {1: "+X", 2: "+Y", 3: "+Z", -1: "-X", -2: "-Y", -3: "-Z"}


def read(path: Path, options: ReadOptions) -> Contents:
    check_loadable(path)
    file = UFF(str(path))
    functions = {
        place: file.read_sets(place, header_only=True) for place, kind in enumerate(file.get_set_types()) if kind == 58
    }
    heads = {
        place: head
        for place, head in functions.items()
        if head["func_type"] == _TIME_RESPONSE or (head["func_type"], head["abscissa_spec_data_type"]) == (0, _TIME)
    }
    if not heads:
        raise InputError(f"{path} holds no time response (data set 58, function type 1). Export the time signals.")
    if not all(head["abscissa_spacing"] == 1 and head["abscissa_inc"] > 0 for head in heads.values()):
        raise InputError(f"{path} has unevenly spaced samples. Export them with an even spacing.")
    points = [f"{head['rsp_node']}{_DIRECTIONS.get(head['rsp_dir'], '')}" for head in heads.values()]
    names = distinct(points, [f"{point} ({number})" for number, point in enumerate(points, 1)])
    # Each function has the date at which it was written, which does not say that they start apart.
    start = Notes({"start": next(iter(heads.values()))["id3"]}).start(options, str(path))
    earliest_s = min(head["abscissa_min"] for head in heads.values())
    found = [
        Series(
            columns=[Column(name, None if (unit := head["ordinate_axis_units_lab"]) == "NONE" else unit)],
            length=head["num_pts"],
            runs=partial(
                _runs, place, round((head["abscissa_min"] - earliest_s) / head["abscissa_inc"]), head["num_pts"]
            ),
            rate_hz=Notes({"dt": head["abscissa_inc"]}).rate_hz(),
            start=start,
            is_acceleration=head["ordinate_spec_data_type"] == _ACCELERATION,
        )
        for (place, head), name in zip(heads.items(), names, strict=True)
    ]
    return side_by_side(str(path), found, options, lambda: nullcontext(file))


@lru_cache(maxsize=1)
def _loaded(file: Any) -> dict[int, Any]:
    """The samples of the file that was read last: opening a recording reads its head, and scoring starts over."""
    return {}


def _runs(place: int, first: int, count: int, file: Any) -> Iterator[tuple[int, Any]]:
    loaded = _loaded(file)
    if place not in loaded:
        loaded[place] = file.read_sets(place)["data"]
    if len(loaded[place]) < count:
        raise ValueError(f"a function has {len(loaded[place]):,} of its {count:,} samples")
    yield first, loaded[place][:count]
