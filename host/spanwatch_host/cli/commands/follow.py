"""Monitoring with a logger's files."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli.flags import with_flags
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.recordings.options import ReadOptions

app = typer.Typer()


@app.command()
@option_groups(reading=read_options)
def follow(
    folder: Annotated[
        str,
        typer.Argument(help="The logger's folder, s3://BUCKET/PREFIX or sftp://USER@HOST/PATH."),
    ],
    config: Annotated[Path, typer.Option(help="The node.toml that enroll wrote.")],
    reading: ReadOptions,
    model: Annotated[
        Path | None, typer.Option(help="A bundle to run until one is flashed.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Judge the files that are there, and end. For cron.")
    ] = False,
) -> None:
    """Make a logger's folder a node: judge each file as it comes, and report to the hub."""
    from spanwatch_host.following import node

    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", force=True
    )
    reword = partial(with_flags, app=app)
    node.follow(folder, config, reading, model=model, once=once, reword=reword)
