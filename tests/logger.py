"""A logger's files, and what `score` and a hub each make of them."""

import os
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from spanwatch_host.evaluation.scores import score_in_order
from spanwatch_host.recordings import open_recordings
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.site.enrolment import enroll
from spanwatch_shared.bundle.engines import open_engine
from tests.commands import SPANWATCH
from tests.services import Process

START = datetime(2024, 5, 1, 23, 40, tzinfo=UTC).timestamp()


def dated(start, prefix="pier", suffix=".csv"):
    return f"{prefix}_{datetime.fromtimestamp(start, UTC):%Y%m%dT%H%M%S}{suffix}"


def table(samples, channels="xyz", rate_hz=100):
    """A file's text. Its name must give the start."""
    columns = {"time (s)": np.arange(len(samples)) / rate_hz}
    columns |= {f"{name} (m/s2)": samples[:, place] for place, name in enumerate(channels)}
    return pd.DataFrame(columns).to_csv(index=False, float_format="%.7g").encode()


def put(path, content, *, is_old=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if is_old:
        os.utime(path, (START, START))
    return path


def scored(bundle, places, options=None):
    recordings = for_model(open_recordings(places, options), bundle)
    return [
        each.report for each in score_in_order(bundle, recordings, open_engine(bundle, "numpy"))
    ]


def enrolled(rig, name):
    """The node.toml that `enroll` writes, with the engine that `scored` uses."""
    config = enroll(rig.site, name, "B-12") / "node.toml"
    config.write_text(config.read_text() + 'engine = "numpy"\n')
    return config


def start_following(rig, folder, config, *flags, **options):
    return rig.own(Process(SPANWATCH, "follow", folder, "--config", config, *flags, **options))


_NUMBERS = ("score", "novelty", "stretch", "good_share", "ppv_mm_s", "temperature_c")


def as_scored(reports):
    """What `on_hub` should give."""
    return [
        (
            each.time,
            each.state,
            each.reason,
            *(getattr(each, name) for name in _NUMBERS),
            *tuple(each.frequencies_hz),
        )
        for each in reports
    ]


def on_hub(rig, name):
    def facts(row):
        hertz = row["frequencies_hz"].split(";") if row["frequencies_hz"] else []
        numbers = [float(text) if text else None for text in (*map(row.get, _NUMBERS), *hertz)]
        return (
            datetime.fromisoformat(row["time"]).timestamp(),
            row["state"],
            row["reason"],
            *numbers,
        )

    return list(map(facts, rig.reports(name)))
