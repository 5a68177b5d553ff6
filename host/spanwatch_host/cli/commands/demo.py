"""The demo."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli.output import progress

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where its files go.")] = Path("demo"),
    stay: Annotated[
        bool | None,
        typer.Option(help="Keep the dashboard up until Ctrl-C. By default it does in a terminal."),
    ] = None,
) -> None:
    """Run the whole product on a simulated bridge."""
    from spanwatch_host.demo.tour import run_demo

    run_demo(
        folder, progress, stay=sys.stdin.isatty() and sys.stdout.isatty() if stay is None else stay
    )
