import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import welch

from benchmarks.logger_files import iso_csv
from spanwatch_host.recordings import from_array
from spanwatch_host.recordings.summary import examine, figures, sketches
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import save_bundle
from tests.commands import spanwatch
from tests.models import small_bundle

COUNT = 40 * 1024
VALUES = np.random.default_rng(0).normal(scale=0.001, size=(COUNT, 3))
VALUES[:, 0] += 1 + 0.01 * np.sin(2 * np.pi * 6.25 * np.arange(COUNT) / 100)


def test_the_spectrum_is_welchs_and_the_trace_keeps_the_extremes_however_the_signal_is_cut():
    whole = from_array(VALUES, rate_hz=100, unit="m/s2")
    found = examine(
        replace(whole, blocks=lambda: (Block(part, 100) for part in np.array_split(VALUES, 77)))
    )
    _, power = welch(VALUES.T, 100, nperseg=1024, noverlap=0)
    np.testing.assert_allclose(found.density[:, :-1] ** 2, power[:, 1:-1])
    assert len(found.trace) <= 2000
    np.testing.assert_array_equal(found.trace[:, 1:4].min(axis=0), VALUES.min(axis=0))
    np.testing.assert_array_equal(found.trace[:, 4:].max(axis=0), VALUES.max(axis=0))


@pytest.mark.parametrize(
    "values", [VALUES[:5], VALUES[:300], np.zeros((5000, 1)), np.full((5000, 1), np.nan)]
)
def test_a_short_or_dead_recording_is_still_described(values):
    found = examine(from_array(values, rate_hz=100, unit="g"))
    summary = json.loads(json.dumps(figures(found), allow_nan=False))
    assert summary["samples"] == len(values)
    assert summary["channels"][0]["good_share"] == (len(values) == 300)
    assert len(sketches(found)) == 2 + 2 * values.shape[1]


def test_inspect_reports_a_recordings_gaps_faults_and_peaks(tmp_path):
    values = VALUES.copy()
    values[: COUNT // 4, 1] = 0
    iso_csv(path := tmp_path / "a.csv", values)
    lines = path.read_text().replace("z (g)", "<b>z (g)").splitlines(keepends=True)
    path.write_text("".join(lines[: 1 + 20 * 1024] + lines[1 + 21 * 1024 :]))
    (found,) = json.loads(spanwatch("inspect", path, "--json").stdout)["recordings"]
    assert (found["rate_hz"], found["start"]) == (100, "2026-03-25T14:05:00+00:00")
    assert found["gaps"] == [{"at_s": 204.8, "lost_s": 10.24}]
    x, y, z = found["channels"]
    assert (x["peaks_hz"], z["peaks_hz"], y["faults"]) == ([6.25], [], {"flat": round(10 / 39, 4)})
    assert (x["mean"], z["rms"]) == pytest.approx((9.807, 0.009807), rel=0.02)
    assert "25.6% flat" in spanwatch("inspect", path, "--report", tmp_path / "a.html").stdout
    assert "<b>z" not in (tmp_path / "a.html").read_text()


def test_a_report_plots_the_first_twenty_recordings_and_says_so(tmp_path):
    for number in range(21):
        np.save(tmp_path / f"run{number}.npy", VALUES[:300, 0])
    done = spanwatch(
        "inspect", tmp_path, "--rate", "100", "--unit", "g", "--report", tmp_path / "a.html"
    )
    page = (tmp_path / "a.html").read_text()
    assert "run20.npy" in done.stdout and "first 20 of 21" in done.stderr
    assert "run19.npy" in page and "run20.npy" not in page


def test_inspect_tells_an_inspection_file_from_a_recording(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Bridge ID,Year,Deck\n" + "".join(f"{n},2020,{n % 9}\n" for n in range(30))
    )
    assert json.loads(spanwatch("inspect", path, "--json").stdout)["kind"] == "inspections"
    assert "no file" in spanwatch("inspect", tmp_path / "absent.csv", expect=2).stderr


def test_inspect_describes_a_bundle(tmp_path):
    save_bundle(bundle := small_bundle(), tmp_path / "m.swm")
    figures = json.loads(spanwatch("inspect", tmp_path / "m.swm", "--json").stdout)
    assert (figures["kind"], figures["channels"]) == ("bundle", list(bundle.channels))
    assert figures["model_id"] in spanwatch("inspect", tmp_path / "m.swm").stdout
