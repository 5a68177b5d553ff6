import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from spanwatch_host.evaluation.scores import score
from spanwatch_host.running import processes
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch
from tests.structures import JUNE, Structure, model, recorded

BARE = ("--rate", 100, "--unit", "m/s2")


def scored(folder, *flags):
    (folder / "m.swm").write_bytes(model().encoded)
    return spanwatch("score", "m.swm", "*.npy", *BARE, "--out", "s.csv", *flags, cwd=folder).stdout


def test_dated_files_are_one_history_with_a_verdict_for_each_day(tmp_path):
    for day, structure in ((1, Structure()), (2, Structure().times(0.92, 1, 1, 1))):
        for hour in range(0, 24, 2):
            np.save(
                tmp_path / f"2026070{day}_{hour:02}00.npy", structure.samples(1, 100 * day + hour)
            )
    first, second = json.loads(scored(tmp_path, "--json", "--report", "s.html"))["verdicts"]
    assert [(each["period"], each["verdict"]) for each in (first, second)] == [
        ("2026-07-01", "healthy"),
        ("2026-07-02", "alarm"),
    ]
    assert "3.10 Hz mode" in second["reason"]
    assert second["reason"] in (tmp_path / "s.html").read_text()
    assert pd.read_csv(tmp_path / "s.csv").iloc[-1][["state", "indicator", "held"]].tolist() == [
        "alarm",
        "pattern",
        False,
    ]


def test_undated_files_each_start_afresh(tmp_path):
    np.save(tmp_path / "a.npy", Structure().times(0.92, 1, 1, 1).samples(12))
    np.save(tmp_path / "b.npy", Structure().samples(12))
    lines = scored(tmp_path).splitlines()
    assert [line.split()[:2] for line in lines[-2:]] == [["a.npy", "alarm"], ["b.npy", "healthy"]]


@pytest.mark.parametrize("dated", [True, False])
def test_other_processes_give_the_reports_that_one_does_and_its_errors(dated, monkeypatch):
    starts = [JUNE + 400 * number if dated else None for number in range(3)]
    recordings = [
        recorded(Structure().samples(6.5, seed), start) for seed, start in enumerate(starts)
    ]

    def unreadable():
        raise InputError("It is cut short.")
        yield

    monkeypatch.setattr(processes, "cores", lambda: 2)
    forked = list(score(model(), recordings))
    with pytest.raises(InputError, match="cut short"):
        list(score(model(), [*recordings[:2], replace(recordings[2], blocks=unreadable)]))
    monkeypatch.setattr(processes, "cores", lambda: 1)
    assert (len(forked), forked) == (18, list(score(model(), recordings)))
