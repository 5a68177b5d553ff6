"""Archives as loggers leave them. The signal is simulated, and short periods at a low rate keep the tests quick."""

import gzip
import os
import shutil
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.signal import iirpeak, lfilter

import spanwatch as sw
from spanwatch_host.history.archive import HistoryPlan
from spanwatch_host.history.table import history_of_files
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.running.runner import Workers
from tests.commands import spanwatch

RATE_HZ = 20
START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
TRUE_HZ = [2.0, 5.0]
SHAPES = np.array([[1, 0.5], [-0.4, 1]])


def signal(minutes, rate_hz=RATE_HZ, seed=0):
    rng = np.random.default_rng(seed)
    count = round(60 * minutes * rate_hz)
    modes = [lfilter(*iirpeak(hertz, 50, rate_hz), rng.normal(size=count)) for hertz in TRUE_HZ]
    return np.transpose(modes) @ SHAPES + rng.normal(0, 0.002, (count, 2))


def save(folder, minute, samples, names="yz", rate_hz=RATE_HZ, sensor="deck"):
    name = f"{sensor}_{datetime.fromtimestamp(START + 60 * minute, UTC):%Y-%m-%dT%H%M}.csv"
    columns = {"time (s)": np.arange(len(samples)) / rate_hz}
    columns |= {f"{channel} (m/s2)": samples[:, place] for place, channel in enumerate(names)}
    folder.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(folder / name, index=False, float_format="%.7g")
    return folder / name


def run(folder, cache=None, every=10, workers=None, **reading):
    plan = HistoryPlan(
        every_minutes=every,
        reading=ReadOptions(**reading),
        cache=cache,
        workers=workers or Workers(),
    )
    return history_of_files([folder], plan)


def minutes_of(table):
    return [round(time.timestamp() - START) // 60 for time in table["time"]]


def check_modes(table):
    np.testing.assert_allclose(table.filter(like="_hz"), [TRUE_HZ] * len(table), rtol=0.01)


@pytest.fixture
def archive(tmp_path):
    """Files of seven minutes, from 00:03 to 00:38."""
    for place, part in enumerate(np.split(signal(35), 5)):
        save(tmp_path / "archive", 3 + 7 * place, part)
    return tmp_path / "archive"


def test_periods_follow_the_clock_however_the_files_are_cut(archive, tmp_path):
    table = run(archive).table
    assert minutes_of(table) == [0, 10, 20, 30]
    check_modes(table)
    np.testing.assert_allclose(table.filter(like="_damping").median(), 0.01, rtol=0.4)
    assert (table.filter(like="_mac") > 0.99).all(axis=None)
    pd.testing.assert_frame_equal(run(save(tmp_path / "whole", 3, signal(35))).table, table)
    in_memory = sw.history(
        signal(35), every_minutes=10, rate_hz=RATE_HZ, unit="m/s2", start="2026-03-01 00:03"
    )
    pd.testing.assert_frame_equal(in_memory, table, rtol=1e-3)


def test_files_that_come_in_any_order_give_the_table_of_one_run(archive, tmp_path):
    growing = tmp_path / "growing"
    growing.mkdir()
    files = sorted(archive.iterdir())
    reused = []
    for place in (0, 1, 4, 3, 2):
        shutil.copy(files[place], growing)
        made = run(growing, tmp_path / "cache")
        reused.append(made.reused)
    pd.testing.assert_frame_equal(made.table, run(archive).table, check_exact=True)
    assert reused == [0, 1, 2, 2, 2]
    assert run(growing, tmp_path / "cache").reused == 4


def test_a_changed_file_or_option_is_worked_again(archive, tmp_path):
    cache = tmp_path / "cache"
    before = run(archive, cache).table
    os.utime(save(archive, 31, signal(7, seed=1)), (0, 0))
    after = run(archive, cache)
    assert after.reused == 3
    assert after.table["mode1_hz"][3] != before["mode1_hz"][3]
    assert run(archive, cache, every=20).reused == 0
    assert run(archive, cache, channels="z").reused == 0
    cache.write_bytes(b"no database" * 100)
    pd.testing.assert_frame_equal(run(archive, cache).table, after.table)


def test_dates_and_a_table_of_temperatures_need_no_new_work(archive, tmp_path):
    run(archive, tmp_path / "cache")
    air = tmp_path / "air.csv"
    air.write_text("time,temperature\n2026-03-01 00:00,0\n2026-03-01 01:00,6\n")
    made = run(
        archive,
        tmp_path / "cache",
        temperature=air,
        since="2026-03-01 00:10",
        until="2026-03-01 00:30",
    )
    assert made.reused == 2
    np.testing.assert_allclose(made.table["temperature_c"], [1.5, 2.5])


def test_each_file_that_is_not_used_is_told_in_every_run(archive, tmp_path):
    (archive / "deck_2026-03-01T0100.npy").write_bytes(b"broken")
    save(archive, 70, signal(7)).rename(archive / "undated.csv")
    first = min(archive.iterdir())
    first.with_suffix(".csv.gz").write_bytes(gzip.compress(first.read_bytes()))
    for _ in range(2):
        made = run(archive, tmp_path / "cache")
        assert minutes_of(made.table) == [0, 10, 20, 30]
        for words in ("T0100.npy is not a whole", "undated.csv has no date", "is a copy of"):
            assert sum(words in note for note in made.notes) == 1


def test_rate_channel_order_and_a_dead_channel_change_no_number(tmp_path):
    save(tmp_path, 0, signal(25))
    save(tmp_path, 25, signal(15, 40)[:, ::-1], "zy", rate_hz=40)
    save(tmp_path, 100_000, signal(10) * [1, 0])
    made = run(tmp_path)
    assert minutes_of(made.table) == [0, 10, 20, 30, 100_000]
    check_modes(made.table)
    assert (made.table["mode2_mac"][:4] > 0.99).all()
    rate_note, channel_note = made.notes
    assert "T0025.csv) the rate is 40 Hz, and not 20 Hz" in rate_note
    assert "the working channels are y, and not y, z" in channel_note


def test_the_files_of_two_sensors_are_read_side_by_side(tmp_path):
    for place, part in enumerate(np.split(signal(20), 2)):
        save(tmp_path, 10 * place, part[:, :1], "y", sensor="north")
        save(tmp_path, 10 * place, part[:, 1:], "z", sensor="south")
    table = run(tmp_path).table
    check_modes(table)
    assert (table.filter(like="_mac") > 0.99).all(axis=None)


def test_undated_files_each_start_afresh(tmp_path):
    np.save(tmp_path / "run2.npy", signal(15))
    np.save(tmp_path / "run10.npy", signal(5))
    table = sw.history(tmp_path, every_minutes=10, rate_hz=RATE_HZ, unit="g", cache=False)
    assert table["time"].isna().all()
    assert [name[-5:] for name in table["recording"]] == ["2.npy", "2.npy", "0.npy"]
    check_modes(table)
    with pytest.raises(sw.InputError, match="rate"):
        sw.history(tmp_path, cache=False)


@pytest.mark.parametrize("every", [0, -1, float("nan")])
def test_an_impossible_period_is_refused(tmp_path, every):
    with pytest.raises(sw.InputError, match="1 or more"):
        sw.history(tmp_path, every_minutes=every)


def test_noise_alone_is_refused(tmp_path):
    save(tmp_path, 0, np.random.default_rng(0).normal(size=(12000, 2)))
    with pytest.raises(sw.InputError, match="No mode"):
        run(tmp_path)


def test_a_dask_cluster_gives_the_same_table(archive):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        made = run(archive, workers=Workers(scheduler=cluster.scheduler_address))
    pd.testing.assert_frame_equal(made.table, run(archive).table, check_exact=True)


def test_the_command_writes_among_the_recordings_a_table_that_frequencies_reads(archive, tmp_path):
    expected = run(archive).table
    out = archive / "history.csv"
    words = ("history", archive, "--every", 10, "--out", out)
    spanwatch(*words, "--workers", 2, "--report", archive / "history.html")
    assert spanwatch(*words).stderr.splitlines()[-1].endswith("4 periods, of which 0 are new.")
    table = pd.read_csv(out, parse_dates=["time"])
    pd.testing.assert_frame_equal(table, expected, rtol=1e-5, check_dtype=False)
    assert list(sw.judge_frequencies(out, healthy=out)["state"]) == ["healthy"] * 4


def test_a_long_file_in_parts_gives_the_table_of_one_pass(tmp_path, monkeypatch):
    save(tmp_path, 3, signal(45))
    whole = run(tmp_path).table
    monkeypatch.setattr("spanwatch_host.history.tasks._LONG_FILE_PERIODS", 1)
    pd.testing.assert_frame_equal(run(tmp_path).table, whole, check_exact=True)
