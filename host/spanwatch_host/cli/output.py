"""How commands speak: results on standard output, progress on standard error."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from spanwatch_shared.spreadsheet import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of everything that is drawn at random.")]
_LEAST_ROOM = 30


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(figures: object) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """No cell is cut short. In a terminal the last column wraps, and columns that do not fit follow below."""
    first, *rest = zip(
        *([_printable(cell) for cell in row] for row in (header, *rows)), strict=True
    )
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    shown = [first]
    for column in rest:
        needed = min(_width(column), _LEAST_ROOM) if column is rest[-1] else _width(column)
        if shown[1:] and _indent(shown) + needed > room:
            _print_columns(shown, room)
            print()
            shown = [first]
        shown.append(column)
    _print_columns(shown, room)


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    lines = list(facts)
    width = max((len(name) for name, _ in lines), default=0)
    for name, text in lines:
        print(f"{name:{width}}  {text}")


def _printable(cell: object) -> str:
    return "" if cell is None else printable(str(cell))


def _width(column: Sequence[str]) -> int:
    return max(map(len, column))


def _indent(columns: Sequence[Sequence[str]]) -> int:
    return sum(_width(column) + 2 for column in columns)


def _print_columns(columns: Sequence[Sequence[str]], room: int) -> None:
    widths = list(map(_width, columns))
    indent = _indent(columns[:-1])
    for *cells, last in zip(*columns, strict=True):
        if indent + len(last) > room:
            last = textwrap.fill(last, max(room - indent, _LEAST_ROOM)).replace(
                "\n", "\n" + " " * indent
            )
        print("  ".join([*map(str.ljust, cells, widths), last]).rstrip())
