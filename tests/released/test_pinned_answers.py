"""A busy site of each release gives the answers and downloads that it gave then, and sends nothing twice."""

import csv
import io
import json
from pathlib import Path

import pytest

from tests.commands import spanwatch
from tests.rig import Rig
from tests.services import postgresql


def as_then(then, now):
    """Leave out of today's answer the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_then(value, now.get(name)) for name, value in then.items()}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_then, then, now))
    # The two stores round the last digit of a time differently.
    return then if isinstance(then, float) and now == pytest.approx(then, rel=1e-14) else now


def parsed(path, text):
    return list(csv.DictReader(io.StringIO(text))) if "csv" in path else json.loads(text)


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
@pytest.mark.parametrize(
    "pinned", sorted(Path(__file__).parent.glob("*/busy.json")), ids=lambda path: path.parent.name
)
def test_a_busy_site_answers_as_it_did(pinned, store, tmp_path):
    answers = json.loads(pinned.read_text())["answers"]
    moment = max(entry["time"] for entry in json.loads(answers["/api/alerts/log"]))
    at_that_time = f"import time; time.time = lambda: {moment + 1}"
    with Rig(tmp_path) as rig:
        database = rig.enter_context(postgresql()) if store == "postgresql" else "sqlite"
        spanwatch(
            "restore", pinned.with_suffix(".zip"), "--site", rig.site.folder, "--database", database
        )
        rig.start_broker().start_hub(prelude=at_that_time)
        for path, text in answers.items():
            then = parsed(path, text)
            assert as_then(then, parsed(path, rig.api.text(path))) == then, path
