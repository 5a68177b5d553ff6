"""`--column FIELD=HEADING`, which commands and the hub read before they load anything large."""

from collections.abc import Sequence

from spanwatch_shared.errors import InputError


def parse_mapping(options: Sequence[str]) -> dict[str, str]:
    """From the `--column` options, each `FIELD=HEADING`."""
    pairs = [option.partition("=") for option in options]
    if unpaired := [field for field, _, heading in pairs if not heading]:
        raise InputError(
            f"the column mapping {unpaired[0]!r} is not FIELD=HEADING. Write it as id='Bridge no'."
        )
    return {field.strip().lower(): heading for field, _, heading in pairs}
