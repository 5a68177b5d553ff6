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
    """No cell is cut short. In a terminal, the last column wraps."""
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    indent = sum(widths) + 2 * len(widths)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    for *cells, last in lines:
        if room >= _LEAST_ROOM:
            last = textwrap.fill(last, room).replace("\n", "\n" + " " * indent)
        print("  ".join([*map(str.ljust, cells, widths), last]).rstrip())


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    lines = list(facts)
    width = max((len(name) for name, _ in lines), default=0)
    for name, text in lines:
        print(f"{name:{width}}  {text}")


def _printable(cell: object) -> str:
    return "" if cell is None else printable(str(cell))
