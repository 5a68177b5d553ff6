import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import spanwatch as sw
from spanwatch_host.building.plan import Plan, plan_of
from tests.commands import spanwatch
from tests.models import QUICK
from tests.structures import Structure

BARE = {"rate_hz": 100, "unit": "m/s2"}
CRACKED = Structure().times(0.92, 1, 1, 1)


@pytest.fixture(scope="module")
def model():
    return sw.fit(
        Structure().samples(30),
        **BARE,
        channels="x,y,z",
        size=0.5,
        plan=Plan(training=QUICK),
        seed=1,
    )


def test_importing_it_loads_no_library():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import spanwatch, sys; print(*sys.modules)"], text=True
    )
    assert not {"numpy", "pandas", "spanwatch_host"} & set(loaded.split())
    assert all(getattr(sw, name).__doc__ for name in sw.__all__)


def test_an_array_a_frame_and_a_file_score_as_the_command_does(model, tmp_path):
    samples, start = CRACKED.samples(12), "2026-06-01 12:00"
    frame = sw.read(samples, **BARE, channels="x,y,z", start=start).to_frame()
    frame.add_suffix(" (m/s2)").to_parquet(file := tmp_path / "later.parquet")
    model.save(tmp_path / "m.swm")
    spanwatch("score", "m.swm", file, "--out", "s.csv", cwd=tmp_path)
    written = pd.read_csv(tmp_path / "s.csv")
    tables = [
        model.score(samples, **BARE, start=start),
        model.score(frame, unit="m/s2"),
        model.score(file),
    ]
    for table in [*tables, sw.load(tmp_path / "m.swm").score(sw.read(file))]:
        assert list(table.columns) == list(written.columns)
        np.testing.assert_allclose(table["score"], written["score"], atol=2e-3)
        assert (table["state"].iloc[-1], table["time"].iloc[0]) == (
            "alarm",
            pd.Timestamp("2026-06-01 12:01Z"),
        )
        assert [(each["period"], each["verdict"]) for each in table.attrs["verdicts"]] == [
            ("2026-06-01", "alarm")
        ]


@pytest.mark.parametrize("unit", ["g", "counts"])
@pytest.mark.parametrize("start", [None, "2026-06-01 12:00"])
def test_a_frame_reads_back_with_no_options(unit, start):
    frame = sw.read(Structure().samples(1), rate_hz=100, unit=unit, start=start).to_frame()
    [again] = recordings = sw.read(frame)
    assert (again.rate_hz, again.calibrated) == (pytest.approx(100), unit == "g")
    np.testing.assert_allclose(recordings.to_frame(), frame, rtol=1e-6)


def test_a_frame_keeps_the_temperature():
    frame = sw.read(Structure().samples(1), **BARE, start="2026-06-01 12:00").to_frame()
    [again] = sw.read(sw.read(frame.assign(deck_temp=7.5)).to_frame())
    assert (len(again.channels), {block.temperature_c for block in again.blocks()}) == (3, {7.5})


def test_scores_are_not_written_over_their_recording(model, tmp_path):
    frame = sw.read(CRACKED.samples(1), **BARE, channels="x,y,z").to_frame()
    frame.add_suffix(" (m/s2)").to_csv(file := tmp_path / "later.csv")
    before = file.read_bytes()
    for data in (file, tmp_path):
        with pytest.raises(sw.InputError, match=r"`path` .* would be lost"):
            model.write_scores(data, file)
    assert file.read_bytes() == before


def test_a_stream_gives_the_scores_of_the_whole(model):
    samples = CRACKED.samples(8)
    streamed = [
        report.score for report in model.stream(np.array_split(samples / 9.80665, 77), unit="g")
    ]
    np.testing.assert_allclose(
        np.array(streamed, dtype=float), model.score(samples, **BARE)["score"], atol=2e-3
    )


def test_it_is_evaluated_shown_pruned_and_exported(model, tmp_path):
    [row] = model.evaluate(Structure().samples(12, 1), CRACKED.samples(12, 2), **BARE).itertuples()
    assert (row.auc, row.healthy_in_alarm, row.alarm_delay_s) == (1, 0, 420)
    assert list(model.modes["frequency_hz"]) == pytest.approx(Structure().hertz, rel=0.01)
    assert model.summary["model_id"] in repr(model) and "<td" in model._repr_html_()
    smaller = sw.prune(model, Structure().samples(30), **BARE, size=0.6, fine_tune=2)
    assert smaller.summary["parameters"] <= 0.6 * model.summary["parameters"]
    smaller.export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == smaller.bundle.onnx


def test_a_model_remembers_its_settings(model):
    plan = plan_of(model.bundle)
    assert (plan.training, plan.pruning.size, plan.features) == (QUICK, 0.5, Plan().features)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sw.fit([]), "empty"),
        (lambda: sw.read(np.ones((99, 3))), "`rate_hz` and `unit`"),
        (lambda: sw.read(np.ones((99, 3)), rate_hz=0, unit="g"), "`rate_hz` must be"),
        (lambda: sw.read(np.ones((99, 4)), **BARE, channels="x,y,z"), "`channels` has 3"),
        (lambda: sw.read({"z": [1, 2]}, **BARE), "dict is no recording"),
        (lambda: sw.read("a.csv", rate_hz="100"), "`rate_hz` is '100'"),
        (lambda: sw.read("a.csv", temperature=pd.Series([3.0, 4.0])), "`temperature` is the path"),
        (lambda: sw.fit("a.csv", band_hz=5), "`band_hz` is 5"),
        (lambda: sw.read("a.csv", rate=100), "no option `rate`"),
        (lambda: sw.fit(np.ones((99, 3)), **BARE, seed=-1), "`seed`"),
        (lambda: sw.fit(np.ones((99, 3)), **BARE, features="fft"), "`features`"),
        (lambda: sw.fit(np.ones((99, 3)), **BARE, decision_s=0), "`decision_s`"),
    ],
)
def test_an_error_names_the_python_argument(call, message):
    with pytest.raises(sw.InputError, match=message):
        call()
