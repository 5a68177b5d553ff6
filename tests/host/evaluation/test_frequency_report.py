import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import spanwatch as sw
from spanwatch_host.evaluation.frequency_report import write_history_report
from spanwatch_host.evaluation.steps import DAY_S, analyse_mode

START = pd.Timestamp("2024-06-01", tz="UTC")


def simulated(days, seed=0, modes_hz=(4.0,), mean_c=10.0):
    """Make a table as `history` does, with seasons, weather, ice that lags the air, and a slow wander."""
    rng = np.random.default_rng(seed)
    hours = np.arange(24 * days)

    def wander(memory_h):
        kept = 1 - 1 / memory_h
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=len(hours)))

    celsius = mean_c + 11 * np.cos(2 * np.pi * (hours / 24 - 45) / 365) + 3.5 * wander(100)
    celsius += 3 * np.sin(2 * np.pi * hours / 24)
    ice = lfilter([1 / 24], [1, 1 / 24 - 1], np.clip(-celsius / 4, 0, 1))
    table = {"time": START + pd.to_timedelta(hours, "h"), "temperature_c": celsius}
    for number, hertz in enumerate(modes_hz, start=1):
        logs = -0.0012 * celsius + 0.1 * ice + 0.0007 * wander(200) + 0.003 * wander(1)
        table[f"mode{number}_hz"] = hertz * np.exp(logs)
        table[f"mode{number}_damping"] = rng.uniform(0.01, 0.02, len(hours))
        table[f"mode{number}_mac"] = rng.uniform(0.9, 1, len(hours))
    return pd.DataFrame(table)


def analysed(table):
    times_s = table["time"].to_numpy("datetime64[s]").astype(float)
    columns = table[["mode1_hz", "temperature_c"]].to_numpy().T
    return analyse_mode(times_s, *columns, is_dated=True)


def lasting(table):
    return [
        (round((step.first_after_s - START.timestamp()) / DAY_S), np.expm1(step.change))
        for step in analysed(table).steps
        if not step.may_be_frost
    ]


@pytest.mark.parametrize("has_temperature", [True, False])
@pytest.mark.parametrize("gap", [(0, 0), (60, 200), (300, 420)])
def test_seasons_frost_and_gaps_make_no_step(gap, has_temperature):
    table = simulated(800, seed=gap[0]).drop(range(24 * gap[0], 24 * gap[1]))
    if not has_temperature:
        table["temperature_c"] = np.nan
    assert lasting(table) == []


def test_a_step_that_comes_with_the_warm_season_is_not_compensated_away():
    table = simulated(300, mean_c=20).iloc[24 * 40 :].copy()
    table.loc[24 * 140 :, "mode1_hz"] *= 0.98
    [(day, change)] = lasting(table)
    assert day == pytest.approx(140, abs=1)
    assert change == pytest.approx(-0.02, abs=0.003)
    compensated = analysed(table).compensated_hz
    ratio = np.median(compensated[24 * 100 :]) / np.median(compensated[: 24 * 100])
    assert ratio == pytest.approx(0.98, abs=0.003)


def test_a_step_is_found_after_the_thermometer_has_failed():
    table = simulated(500, mean_c=20)
    table.loc[24 * 350 :, "temperature_c"] = np.nan
    table.loc[24 * 420 :, "mode1_hz"] *= 0.95
    assert [day for day, _ in lasting(table)] == [420]


def test_the_report_lists_a_step_and_keeps_a_dip_of_one_hour(tmp_path):
    table = simulated(400).assign(tension_kn=900.0, tension_std_kn=5.0, mode2_hz=np.nan)
    table.loc[24 * 365 :, "mode1_hz"] *= 0.97
    table.loc[1000, "mode1_hz"] = 3.21987
    write_history_report(table, tmp_path / "r.html", "<B-12>")
    page = (tmp_path / "r.html").read_text()
    for text in ("&lt;B-12&gt;", "about 2025-06-01", "3.21987", "Damping", "Tension, kN"):
        assert text in page
    assert "Never found: mode2_hz" in page


@pytest.mark.parametrize("rows", [1, 2000])
def test_the_report_needs_no_dates_or_temperature(tmp_path, rows):
    write_history_report(simulated(90)[["mode1_hz"]][:rows], tmp_path / "r.html", "B")
    page = (tmp_path / "r.html").read_text()
    assert "no dates" in page
    assert "Nothing is compensated" in page


def test_judged_rows_keep_their_order_index_and_blanks():
    table = simulated(40, modes_hz=(4, 9, 15))
    later = table[24 * 30 :].copy()
    later.loc[24 * 35 :, ["mode1_hz", "mode2_hz", "mode3_hz"]] *= 0.9
    later.loc[24 * 31] = np.nan
    later = later.sample(frac=1, random_state=0)
    judged = sw.judge_frequencies(later, healthy=table[: 24 * 30].set_index("time"))
    pd.testing.assert_frame_equal(judged[later.columns], later)
    assert list(judged.state[[24 * 31, 24 * 33, 24 * 38]]) == ["", "healthy", "alarm"]


def test_modes_that_another_run_numbered_differently_are_paired_and_told(tmp_path):
    simulated(30, modes_hz=(4, 15)).to_csv(tmp_path / "healthy.csv", index=False)
    simulated(5, seed=1, modes_hz=(2.5, 4, 15)).to_csv(tmp_path / "later.csv", index=False)
    with pytest.warns(UserWarning, match="judged"):
        judged = sw.judge_frequencies(
            tmp_path / "later.csv", healthy=tmp_path / "healthy.csv", report=tmp_path / "r.html"
        )
    assert not judged.state.isin(["watch", "alarm"]).any()
    assert [note[:8] for note in judged.attrs["notes"]] == ["mode2_hz", "mode3_hz", "mode1_hz"]
    assert "is not judged" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("modes_hz", [(4, 7.2, 15), (4, 6, 15), (2.5, 4, 7.9, 15)])
def test_a_mode_that_has_dropped_far_is_still_judged(modes_hz):
    later = simulated(5, seed=1, modes_hz=modes_hz)
    with pytest.warns(UserWarning, match="judged"):
        judged = sw.judge_frequencies(later, healthy=simulated(30, modes_hz=(4, 9, 15)))
    assert judged.state.iloc[-1] == "alarm"
    assert any("far apart" in note for note in judged.attrs["notes"])


def test_two_occasional_modes_that_share_only_a_number_raise_no_alarm():
    healthy = simulated(30, modes_hz=(4, 9, 15, 22))
    later = simulated(5, seed=1, modes_hz=(4, 9, 15, 12))
    for table in (healthy, later):
        table.loc[table.index % 5 > 1, "mode4_hz"] = np.nan
    with pytest.warns(UserWarning, match="healthy table"):
        judged = sw.judge_frequencies(later, healthy=healthy)
    assert not judged.state.isin(["watch", "alarm"]).any()


def test_tables_with_no_headings_are_paired_by_position():
    healthy = pd.DataFrame(simulated(5, modes_hz=(4, 9)).filter(like="_hz").to_numpy())
    assert sw.judge_frequencies(0.85 * healthy, healthy=healthy).state.iloc[-1] == "alarm"


def test_the_report_never_replaces_a_table(tmp_path):
    path = tmp_path / "modes.csv"
    simulated(2).to_csv(path, index=False)
    with pytest.raises(sw.InputError, match="should end in"):
        sw.judge_frequencies(path, healthy=path, report=path)
    assert path.read_text().startswith("time,")


def test_the_report_keeps_a_steady_mac_flat_and_plots_no_empty_tension(tmp_path):
    table = simulated(2).assign(mode1_mac=0.999999, tension_kn=np.nan)
    write_history_report(table, tmp_path / "r.html", "B")
    page = (tmp_path / "r.html").read_text()
    assert '"include":[0.8,1.02]' in page.replace(" ", "")
    assert "Tension, kN" not in page


def test_the_verdicts_report_finds_a_step_between_the_two_tables(tmp_path):
    table = simulated(100, mean_c=20)
    table.loc[24 * 80 :, "mode1_hz"] *= 0.95
    sw.judge_frequencies(table[24 * 80 :], healthy=table[: 24 * 80], report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "about 2024-08-20" in page
    assert "<td>alarm</td>" in page


@pytest.mark.parametrize("modes_hz", [(4, 9, 8.7, 15), (3.7, 8.3, 8.45, 13.8)])
def test_close_modes_keep_their_numbers_when_they_drop(modes_hz):
    healthy = simulated(5, modes_hz=(4, 9, 9.15, 15))
    later = simulated(5, seed=1, modes_hz=modes_hz)
    assert sw.judge_frequencies(later, healthy=healthy).attrs["notes"] == []
