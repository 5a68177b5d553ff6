"""Which columns of a source are which channels."""

from collections.abc import Sequence

from spanwatch_shared.errors import InputError

MAX_CHANNELS = 64


class MissingChannelError(InputError):
    """A source does not have all the channels that are needed."""


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"ch{number}" for number in range(1, count + 1))


def find_columns(
    wanted: Sequence[str], channels: Sequence[str] | None, count: int, source: str
) -> list[int]:
    """The column of each wanted channel. Unnamed columns (`channels` is None) of the same count are taken in order."""
    needed = ", ".join(wanted)
    if channels is None or (
        tuple(wanted) == default_names(count) and set(wanted).isdisjoint(channels)
    ):
        if count != len(wanted):
            raise MissingChannelError(
                f"{source} has {count} unnamed columns, but {len(wanted)} channels are needed: {needed}."
            )
        return list(range(count))
    columns = []
    for name in wanted:
        same = [column for column, channel in enumerate(channels) if channel == name]
        same = same or [
            column
            for column, channel in enumerate(channels)
            if channel.casefold() == name.casefold()
        ]
        if len(same) > 1:
            raise InputError(
                f"{source} has {len(same)} channels named {name}. Give each its own name."
            )
        if not same:
            raise MissingChannelError(
                f"{source} has channels {', '.join(channels)}, not {needed}. Choose them with `channels`."
            )
        columns += same
    return columns
