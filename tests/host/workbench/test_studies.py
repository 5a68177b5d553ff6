import csv
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

from spanwatch_host.networks.training.fit import train
from spanwatch_host.running.runner import Workers
from spanwatch_host.workbench.studies.design import load_study, shipped_names
from spanwatch_host.workbench.studies.experiments import read_material, source_of
from spanwatch_host.workbench.studies.running import run_study
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch

SMALL = """
extends = "pruning-paper"
title = "<b>Simulated</b>"
models = [[16, 8, 16]]
spans."=long" = { files = ["training.npy"] }
validation = { files = ["validation.npy"] }
healthy = { files = ["healthy.npy"] }
damaged = { files = ["damaged.npy"] }
recordings = { rate_hz = 100, unit = "m/s2" }
features = { window = 128 }
training = { epochs = 3 }
fine_tuning = { epochs = 2 }
evolution = { generations = 20 }
grids = [
  { name = "sizes", methods = ["ga", "l1"], proportions = [0.25, 0.5] },
  { name = "seeds", proportions = [0.5], seeds = 3, fine_tune = false },
]
"""
HERE = Workers(count=1)


def study_of(folder, text=SMALL, **encoding):
    (folder / "study.toml").write_text(text, **encoding)
    return load_study(folder / "study.toml")


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return study_of(out), out, run_study(study_of(out), data, out, HERE)


def untimed(rows):
    return [{name: value for name, value in row.items() if name != "cpu_s"} for row in rows]


def test_a_study_writes_every_cell_before_and_after_fine_tuning(finished):
    _, out, _ = finished
    with (out / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["stage"] for row in rows] == [
        "base",
        *["pruned", "fine-tuned"] * 4,
        *["pruned"] * 3,
    ]
    assert {row["span"] for row in rows} == {"'=long"}
    loss = {
        (row["method"], row["proportion"], row["stage"]): float(row["loss"]) for row in rows[1:9]
    }
    assert (
        loss["ga", "0.5", "fine-tuned"] < loss["ga", "0.5", "pruned"] < loss["l1", "0.5", "pruned"]
    )
    assert (rows[5]["widths"], float(rows[5]["mebibytes"])) == (
        "16x8x4",
        pytest.approx(4 * 2876 / 2**20),
    )
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;Simulated" in page
    assert "The final validation loss of 3 runs" in page


def test_a_study_takes_a_recurrent_network(data, tmp_path):
    text = SMALL.replace("{ epochs = 3 }", '{ epochs = 2, network = "lstm" }').partition("grids =")[
        0
    ]
    text += 'grids = [{ name = "sizes", methods = ["ga", "l1"], proportions = [0.5], fine_tune = false }]'
    base, searched, by_norm = run_study(study_of(tmp_path, text), data, tmp_path, HERE).rows
    assert (base["widths"], by_norm["widths"]) == ("16x8x16", "16x8x8")
    assert searched["parameters"] <= by_norm["parameters"] and searched["loss"] <= by_norm["loss"]


def test_auc_and_youdens_f1_equal_scikit_learns(finished, data):
    study, _, results = finished
    material = read_material(source_of(study, "=long", data, 0))
    network = train(
        material.rows, replace(study.training, hidden=(16, 8, 16)), np.random.default_rng(0)
    )
    rows = np.concatenate([material.healthy, material.damaged])
    errors, labels = (
        np.mean((network.forward(rows) - rows) ** 2, axis=1),
        np.arange(len(rows)) >= len(material.healthy),
    )
    false, caught, thresholds = roc_curve(labels, errors)
    assert results.rows[0]["auc"] == pytest.approx(roc_auc_score(labels, errors), abs=1e-5)
    assert results.rows[0]["f1"] == pytest.approx(
        f1_score(labels, errors >= thresholds[(caught - false).argmax()])
    )


def test_an_interrupted_study_goes_on_to_the_same_results(finished, data, tmp_path):
    study, _, whole = finished

    def interrupt(message):
        if message.startswith("  5/7"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(study, data, tmp_path, HERE, progress=interrupt)
    resumed = run_study(study, data, tmp_path, HERE)
    assert (resumed.jobs_run, untimed(resumed.rows)) == (2, untimed(whole.rows))


def test_a_changed_setting_redoes_only_what_depends_on_it(finished, data, tmp_path):
    _, out, _ = finished
    assert run_study(study_of(tmp_path), data, out, HERE).jobs_run == 0
    changed = study_of(tmp_path, SMALL.replace("generations = 20", "generations = 5"))
    assert run_study(changed, data, out, HERE).jobs_run == 5
    assert run_study(study_of(tmp_path), data, out, HERE).jobs_run == 0


def test_the_command_finds_the_work_done_and_lists_the_shipped_studies(finished, data):
    _, out, _ = finished
    assert "8 of 8" in spanwatch("study", out / "study.toml", "--data", data, "--out", out).stderr
    assert [
        line.split()[0] for line in spanwatch("study").stdout.splitlines()[1:]
    ] == shipped_names()


def test_an_impossible_cell_fails_alone(finished, data, tmp_path):
    study = study_of(tmp_path, SMALL.replace("0.25, 0.5", "0.01, 0.5"))
    results = run_study(study, data, tmp_path, HERE)
    assert (len(results.failures), len(results.rows)) == (2, 8)
    assert "keeps none" in (tmp_path / "report.html").read_text()


def test_the_shipped_studies_have_the_papers_settings():
    year, detection = load_study("pruning-paper-z24-year"), load_study("detection-paper-z24-tests")
    assert (len(year.bases), [len(year.cells(grid)) for grid in year.grids]) == (6, [36, 108, 31])
    assert (year.spans["short"].until, year.damaged.since) == (
        datetime(1998, 3, 8),
        datetime(1998, 8, 10),
    )
    assert (year.features.window, year.training.epochs, year.training.batch_size) == (512, 50, 64)
    assert (
        detection.features.window,
        detection.training.patience,
        detection.training.batch_size,
    ) == (1000, 2, 128)


def test_a_study_can_drop_the_validation_set_that_it_inherits(tmp_path):
    assert study_of(tmp_path, 'extends = "pruning-paper"').validation.files == ("validation",)
    assert study_of(tmp_path, 'extends = "pruning-paper"\nvalidation = false').validation is None


def test_a_file_from_a_windows_editor_reads_the_same(tmp_path):
    assert study_of(tmp_path, encoding="utf-8-sig", newline="\r\n") == study_of(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs = 3", "epoch = 3", "no such setting as epoch"),
        ("epochs = 3", 'epochs = "3"', "training.epochs"),
        ("epochs = 3", "epochs = ", "not valid TOML"),
        ('"l1"', '"l3"', "methods"),
        ("0.25", "25", "share to keep"),
        ("seeds = 3", "seeds = 1000000000000", "limit"),
        ("seeds = 3", 'spans = ["week"]', "week"),
        ('"pruning-paper"', '"study.toml"', "extends itself"),
        ("title", "format = 2\ntitle", "Upgrade"),
        ("damaged.npy", "lost.npy", "no file"),
        ("healthy.npy", "training.npy", "is in two of"),
    ],
)
def test_a_faulty_study_is_refused_with_its_cause(data, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        run_study(study_of(tmp_path, SMALL.replace(old, new)), data, tmp_path, HERE)
