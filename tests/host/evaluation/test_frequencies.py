import numpy as np
import pytest

from spanwatch_host.evaluation import frequencies
from spanwatch_host.evaluation.frequencies import judge_frequencies, read_frequencies
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.errors import InputError

NEW_YEAR = 1_767_225_600
CLEAN = "time,temperature,f1\n2026-01-01 00:00,5.5,3.9\n2026-01-01 12:00,6.5,3.8\n"


def read(folder, text):
    (folder / "table.csv").write_text(text)
    return read_frequencies(folder / "table.csv", ["f1"], ReadOptions())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace("f1\n", "f1\n,-,-\n"),
        "time,temperature,f1\n46023,5.5,3.9\n46023.5,6.5,3.8\n",
        f"time,temperature,f1\n{NEW_YEAR}000,5.5,3.9\n{NEW_YEAR + 43200}000,6.5,3.8\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.names, table.frequencies_hz.tolist()) == (["f1"], [[3.9], [3.8]])
    np.testing.assert_allclose(table.times - NEW_YEAR, [0, 43200], atol=0.01)


@pytest.mark.parametrize("mark", ["0", "-1", "", "NaN"])
def test_a_mark_for_a_missing_mode_is_a_blank_and_a_column_of_flags_is_no_mode(tmp_path, mark):
    (tmp_path / "t.csv").write_text(
        f"time,f1,f2,label\n2026-01-01 00:00,3.9,{mark},0\n2026-01-01 12:00,3.8,5.1,1\n"
    )
    table = read_frequencies(tmp_path / "t.csv", None, ReadOptions())
    np.testing.assert_array_equal(table.frequencies_hz, [[3.9, np.nan], [3.8, 5.1]])


def test_a_table_whose_temperature_was_not_found_is_not_judged_without_it(tmp_path):
    with pytest.raises(InputError, match="Only one of the tables has a temperature"):
        judge_frequencies(
            read(tmp_path, CLEAN), read(tmp_path, CLEAN.replace("temperature", "deck"))
        )


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(frequencies, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="over 5 cells"):
        read(tmp_path, CLEAN)


def test_swings_of_temperature_between_rows_do_not_hide_a_drop():
    rng = np.random.default_rng(0)
    hours = 6.0 * np.arange(120)
    celsius = 14 + 5 * np.sin(2 * np.pi * hours / 24 + 1) + rng.normal(size=120)
    hertz = np.outer(1 - 0.002 * celsius, [2.9, 6.1, 10.3]) * rng.normal(1, 0.001, (120, 3))
    hertz[90:] *= 0.96
    times = NEW_YEAR + 3600 * (hours + 24 * 240)
    healthy, later = (
        frequencies.FrequencyTable(["f1", "f2", "f3"], hertz[rows], celsius[rows], times[rows])
        for rows in (slice(60), slice(60, None))
    )
    states = judge_frequencies(healthy, later).states
    assert set(states[:30]) == {"healthy"}
    assert set(states[35:]) == {"alarm"}
