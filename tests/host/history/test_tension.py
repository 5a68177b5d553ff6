"""A cable's tension through its history."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import spanwatch as sw
from spanwatch_host.history.table import History
from spanwatch_host.history.tension import with_tension
from spanwatch_host.modal.cable_options import Cable, Ends
from tests.commands import spanwatch
from tests.host.modal.finite_cable import FiniteCable

STAY = FiniteCable()


def history_of(hertz):
    table = pd.DataFrame(hertz, columns=[f"mode{n + 1}_hz" for n in range(len(hertz[0]))])
    return History(table=table, notes=[], reused=0)


def test_the_command_and_python_follow_a_loss_of_tension(tmp_path):
    rng = np.random.default_rng(0)
    true_kn = [3500, 3500, 3300, 3300]
    (tmp_path / "stay").mkdir()
    for hour, kn in enumerate(true_kn):
        signal = replace(STAY, tension_kn=kn).signal(rng, count=9, rate_hz=50)
        np.save(tmp_path / "stay" / f"20260601_0{hour}00.npy", signal)
    words = "stay --rate 50 --unit m/s2 --workers 1 --out h.csv --cable-length 100 --cable-mass 60"
    spanwatch("history", *words.split(), "--cable-ends", "pinned", cwd=tmp_path)
    written = pd.read_csv(tmp_path / "h.csv")
    assert written["tension_kn"].tolist() == pytest.approx(true_kn, rel=0.005)
    cable = {"cable_length_m": 100, "cable_mass_kg_m": 60}
    table = sw.history(tmp_path / "stay", rate_hz=50, unit="m/s2", workers=1, cache=False, **cable)
    assert (abs(table["tension_kn"] - true_kn) < 2 * table["tension_std_kn"]).all()


def test_modes_that_show_mostly_before_or_after_a_loss_make_one_series():
    true_kn = [3500] * 5 + [2800] * 5
    hertz = np.array([replace(STAY, tension_kn=kn).modes(10)[0][2:] for kn in true_kn])
    hertz[:4, :3] = np.nan
    hertz[6:, 5:] = np.nan
    table = with_tension(history_of(hertz), Cable(100, 60, Ends.PINNED)).table
    assert table["tension_kn"].tolist() == pytest.approx(true_kn, rel=0.01)


def test_a_deck_has_empty_columns_and_a_note():
    made = with_tension(history_of([[3.86, 4.9, 9.76, 10.3]] * 3), Cable(100, 60))
    assert made.table["tension_kn"].isna().all()
    assert "no cable's" in made.notes[0]


def test_a_mode_that_was_always_in_doubt_does_not_cost_the_tension():
    table = pd.DataFrame({f"mode{number}_hz": [1.1 * number] * 3 for number in range(1, 9)})
    history = History(table.assign(mode3_hz=np.nan), [], 0)
    string_kn = 50 * (2 * 100 * 1.1) ** 2 / 1000
    found = with_tension(history, Cable(100, 50)).table
    np.testing.assert_allclose(found["tension_kn"], string_kn, rtol=0.02)
