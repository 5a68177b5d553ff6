"""How commands speak: results on standard output, progress on standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of everything that is drawn at random.")]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(figures: object) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400).print(table)


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    lines = list(facts)
    width = max((len(name) for name, _ in lines), default=0)
    for name, text in lines:
        print(f"{name:{width}}  {text}")
