"""What each release wrote opens, whole, and still gives the answers that it gave then."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.commands import spanwatch
from tests.released.store import BARE, RATE_HZ
from tests.rig import Rig, noise_file
from tests.services import postgresql, wait_for

REPAIRED = {"0.1.0": 2027, "0.2.0": 2027, "0.3.0": 2028}
"""The year of the repair in the stored forecasts."""


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def stored(request):
    return request.param


def restore(stored, rig, *flags):
    spanwatch("restore", stored / "site.zip", "--site", rig.site.folder, *flags)


def like(old_rows, new_rows):
    """Without the fields that have been added since."""
    return [{key: new[key] for key in old} for old, new in zip(old_rows, new_rows, strict=True)]


@pytest.mark.parametrize("engine", ["numpy", "litert", "onnxruntime"])
def test_a_bundle_measures_as_it_did_and_raises_its_alarm_under_todays_rule(
    stored, engine, tmp_path
):
    samples = np.load(stored / "signal.npy")
    np.save(longer := tmp_path / "signal.npy", np.concatenate([samples, samples[-120 * RATE_HZ :]]))
    spanwatch(
        "score",
        stored / "bridge.swm",
        longer,
        *BARE,
        "--engine",
        engine,
        "--out",
        tmp_path / "s.csv",
    )
    then, now = (pd.read_csv(path) for path in (stored / "scores.csv", tmp_path / "s.csv"))
    assert list(now.columns[: len(then.columns)]) == list(then.columns)
    assert (
        list(now["state"].iloc[[1, 2, -1]])
        == list(then["state"].iloc[[1, 2, -1]])
        == ["healthy"] * 2 + ["alarm"]
    )
    figures = ["mode1_hz", "rms_z"]
    pd.testing.assert_frame_equal(now[figures].head(len(then)), then[figures], rtol=0.003)


def test_a_forecast_model_forecasts_as_it_did(stored, tmp_path):
    then = pd.read_csv(stored / "forecast.csv")
    words = ("inventory.swf", "inventory.csv", "--until", then["year"].max(), "--id", "SIM-0001")
    spanwatch(
        "forecast",
        "predict",
        *words,
        "--repair-year",
        REPAIRED[stored.name],
        "--out",
        tmp_path / "f.csv",
        cwd=stored,
    )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "f.csv")[then.columns], then, atol=0.002)


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_a_restored_site_answers_as_it_did(stored, store, tmp_path):
    with Rig(tmp_path) as rig:
        restore(
            stored,
            rig,
            "--database",
            rig.enter_context(postgresql()) if store == "postgresql" else "sqlite",
        )
        rig.start_broker().start_hub()
        for path, then in json.loads((stored / "answers.json").read_text()).items():
            assert like(then, rig.api.get(path)) == then, path
        with (stored / "reports.csv").open(newline="") as file:
            then = list(csv.DictReader(file))
        assert like(then, rig.reports("pier")) == then
        assert [each["label"] for each in rig.api.get("/api/notifications")["targets"]] == [
            "Duty engineer"
        ]
        [imported] = rig.api.get("/api/inspections/imports")
        assert (imported["id"] == "earlier") is (stored.name < "0.3.0")
        then = pd.read_csv(stored / "forecast.csv")
        now = rig.api.get(
            "/api/forecast/bridge",
            id="SIM-0001",
            until=then["year"].max(),
            repair_year=REPAIRED[stored.name],
        )
        assert [row["mean"] for row in now] == pytest.approx(list(then["mean"]), abs=0.002)


def test_an_order_to_record_goes_on_from_where_it_was(stored, tmp_path):
    answers = json.loads((stored / "answers.json").read_text())
    [order] = answers["/api/nodes/pier/history"]
    held_s = sum(
        each["seconds"] for each in answers["/api/nodes/pier/captures"] if each["cause"] == "record"
    )
    with Rig(tmp_path) as rig:
        restore(stored, rig)
        listener = rig.start_broker().connect("spanwatch/default/pier/order")
        rig.start_hub()
        listener.publish("spanwatch/default/pier/status", b'{"v":1,"online":true}')
        repeated = json.loads(listener.inbox.get(timeout=30)[1])
    assert repeated["minutes"] == pytest.approx(order["minutes"] - held_s / 60)


def test_a_node_delivers_its_outbox_and_keeps_its_model_and_alarm(stored, tmp_path):
    with Rig(tmp_path) as rig:
        shutil.unpack_archive(stored / "node.zip", tmp_path / "pier")
        with closing(
            sqlite3.connect(shutil.copy(tmp_path / "pier" / "outbox.db", tmp_path))
        ) as outbox:
            waiting = [
                json.loads(row[0])
                for row in outbox.execute("SELECT entry FROM letters WHERE kind='reports'")
            ]
        rig.start_broker().start_hub()
        silence = noise_file(tmp_path / "noise.npy", 1, rate_hz=RATE_HZ)
        assert rig.start_node("pier", "--replay", silence, "--speed", 0, rate=RATE_HZ).wait() == 0
        *delivered, new = wait_for(lambda: rig.reports("pier"))
    assert waiting
    assert [row["score"] for row in delivered] == [
        str(each["body"]["score"] or "") for each in waiting
    ]
    assert new["model_id"] == waiting[-1]["model_id"]
    assert json.loads((tmp_path / "pier" / "node.json").read_text())["alarmed"]
