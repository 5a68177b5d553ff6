"""A pandas DataFrame as a recording."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.finding import as_asked
from spanwatch_host.recordings.formats.calendar import with_calendar_joined
from spanwatch_host.recordings.left_out import LeftOutWarner
from spanwatch_host.recordings.opening import recording_of
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def from_frame(
    frame: "pd.DataFrame | pd.Series[Any]",
    options: ReadOptions | None = None,
    *,
    name: str = "the DataFrame",
) -> Recording:
    """Its index and columns are read as a file's are: times, headings such as `z (g)`, and `attrs` as properties."""
    options = options or ReadOptions()
    if len(frame) < 2:
        raise InputError(f"There is no signal in {name}: it has fewer than two rows.")
    contents = frame_contents(frame, options, name)
    recording = recording_of(contents, options, name)
    LeftOutWarner(options).warn([recording])
    return as_asked([recording], options)[0]


def frame_contents(
    frame: "pd.DataFrame | pd.Series[Any]", options: ReadOptions, name: str
) -> Contents:
    """Read a DataFrame that has at least one row, as `read_contents` reads a file."""
    import pandas as pd
    import pyarrow as pa

    from spanwatch_host.recordings.formats.notes import Notes
    from spanwatch_host.recordings.formats.records import HEAD_ROWS, from_batches

    plain = frame.to_frame() if isinstance(frame, pd.Series) else frame.copy(deep=False)
    plain.columns = pd.Index(
        [
            "/".join(map(str, each)) if isinstance(each, tuple) else str(each)
            for each in plain.columns
        ]
    )
    plain.attrs = {}
    try:
        table = pa.Table.from_pandas(plain, nthreads=1).combine_chunks()
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"Each column of {name} needs a name of its own and values of one type: {error}"
        ) from error

    def batches(rows: int, fields: list[str]) -> Iterator[Any]:
        yield from table.select(fields).to_batches(rows)

    # The last row shows whether the table is sorted by channel.
    head = pa.concat_tables(
        [table.slice(0, min(HEAD_ROWS, len(table) - 1)), table.slice(len(table) - 1)]
    )
    notes = Notes({str(key): value for key, value in frame.attrs.items()})
    return with_calendar_joined(from_batches(name, head, batches, notes, options), options)
