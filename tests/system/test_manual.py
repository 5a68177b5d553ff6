"""The manual's examples run, its other commands exist with their options, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import spanwatch
from spanwatch_host.cli.app import COMMANDS, make_app

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
TASK_PAGES = [page for page in PAGES if page.parent.name == "docs" and page.name != "figures.md"]
SELF_CONTAINED = [
    "api.md",
    "tutorial.md",
    "score.md",
    "forecast.md",
    "history.md",
    "pruning.md",
    "recordings.md",
    "workbench.md",
]
"""Pages whose `sh` and `python` blocks make their own data. `test_manual_site` runs those that need a hub."""


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_a_pages_examples_run_in_order(name, tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    programs = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}
    examples = [
        (programs[kind], code)
        for kind, code in blocks(CHECKOUT / "docs" / name)
        if kind in programs
    ]
    assert examples
    for program, code in examples:
        done = subprocess.run(
            [*program, code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_command_shown_exists_with_its_options(page):
    code = "".join(code for _, code in blocks(page)).replace("\\\n", " ")
    for line in re.findall(r"^(?:\S*/)?spanwatch (.*)", code, re.MULTILINE):
        command, words = get_command(make_app()), shlex.split(line, comments=True)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help"} | {
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize(
    "module",
    sorted((CHECKOUT / "host/spanwatch_host/cli/commands").glob("[a-z]*.py")),
    ids=lambda path: path.stem,
)
def test_every_command_is_found_by_its_name(module):
    names = COMMANDS[module.stem]
    assert sorted(get_command(make_app(names[0])).commands) == sorted(names)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], target


@pytest.mark.parametrize("page", TASK_PAGES, ids=name_of)
def test_a_task_page_takes_five_minutes_to_read(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    assert len([word for word in prose.split() if re.search(r"\w", word)]) <= 950


def test_the_example_of_building_is_one_that_runs():
    [example] = blocks(CHECKOUT / "docs" / "build.md")
    assert example == blocks(CHECKOUT / "docs" / "score.md")[0]


@pytest.mark.parametrize("words", [[], ["inspect"], ["account", "change"]], ids=str)
def test_help_shows_a_switch_without_a_type(words):
    shown = CliRunner().invoke(make_app(*words[:1]), [*words, "--help"]).output
    assert "Show this message" in shown
    assert "bool" not in shown.lower()


def test_the_site_builds_with_its_reference_and_loads_nothing_from_outside(tmp_path):
    building = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(building, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    searched = (tmp_path / "search" / "search_index.json").read_text()
    for command in ("spanwatch-forecast-plan", "spanwatch-node-run"):
        assert f'#{command}"' in searched
    for name in (*spanwatch.__all__, "Model.stream"):
        assert f'#spanwatch.{name}"' in searched
    for page in tmp_path.rglob("*.html"):
        outside = re.findall(r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*', page.read_text())
        assert not outside, page
