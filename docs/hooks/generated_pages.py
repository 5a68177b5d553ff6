"""MkDocs hooks that make the front page from the README, and the reference of commands from the code."""

import html
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from spanwatch_host.cli.app import make_app

COMMANDS_MARK = "<!-- commands -->"
NODE_COMMANDS = ("run", "check", "bench")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README as the front page."""
    readme = Path(config.config_file_path).with_name("README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Put the reference of commands in place of its mark."""
    if COMMANDS_MARK not in markdown:
        return markdown
    root = typer.main.get_command(make_app())
    lines = [*_describe(root, "spanwatch"), *_describe_node()]
    return markdown.replace(COMMANDS_MARK, "\n".join(lines))


def _describe(command: Any, name: str) -> Iterator[str]:
    """Give a section for a command, and one for each command under it."""
    context = typer.Context(command, info_name=name)
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    yield f"## {name}\n"
    yield f"{html.escape(command.help or '')}\n"
    yield f"```text\n{usage}\n```\n"
    records = [parameter.get_help_record(context) for parameter in command.params]
    if any(records):
        yield "| Argument or option | Meaning |\n|---|---|"
    for spelling, meaning in filter(None, records):
        yield f"| <code>{_cell(spelling)}</code> | {_cell(meaning)} |"
    yield ""
    for inner_name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _describe(inner, f"{name} {inner_name}")


def _describe_node() -> Iterator[str]:
    for name in NODE_COMMANDS:
        asking = [sys.executable, "-m", "spanwatch_edge", name, "--help"]
        yield f"## spanwatch-node {name}\n"
        yield f"```text\n{subprocess.check_output(asking, text=True)}```\n"


def _cell(text: str) -> str:
    """Keep text from being read as HTML, emphasis or the end of a table's cell."""
    one_line = " ".join(text.split())
    return html.escape(one_line).replace("|", "&#124;").replace("*", "&#42;")
