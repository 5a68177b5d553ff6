"""Years of a simulated structure's frequencies, with blanks, slips, frost and small lasting changes."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from spanwatch_edge.monitoring.memory import MEMORY_FILE, MonitorMemory, read_memory
from spanwatch_host.building.temperature import fit_frequencies
from spanwatch_host.evaluation.frequencies import FrequencyTable, judge_frequencies
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.frequency_judge import FrequencyJudge, judge_series
from spanwatch_shared.detector.indicators.frequencies import Series, median
from spanwatch_shared.detector.memory import Memory
from spanwatch_shared.errors import InputError

NEW_YEAR = 1_735_689_600
HERTZ = np.array([2.1, 3.4, 6.0, 9.7])


def table(first_day, days, *, scatter=0.001, ratios=1.0, blanks=0.0, thermometer=True, hours=3.0):
    """`scatter` is that of a day's frequencies, once the temperature is allowed for."""
    rng = np.random.default_rng([first_day, days])
    day = first_day + np.arange(0, days, hours / 24)
    weather = lfilter([0.6], [1, -0.8], rng.normal(size=(days, 5)), axis=0)[
        (day - first_day).astype(int)
    ]
    celsius = (
        17
        - 8 * np.cos(2 * np.pi * (day - 15) / 365)
        - 3 * np.cos(2 * np.pi * day)
        + 2 * weather[:, 4]
    )
    logs = -np.outer(celsius - 17, [0.001, 0.0008, 0.0012, 0.0009]) + scatter * weather[:, :4]
    hertz = HERTZ * ratios * np.exp(logs + rng.normal(0, 0.002, logs.shape))
    hertz[rng.random(hertz.shape) < blanks] = np.nan
    return FrequencyTable(
        list("abcd"), hertz, celsius if thermometer else celsius * np.nan, NEW_YEAR + 86400 * day
    )


def share(judged, *states):
    return np.isin([state for state in judged.states if state], states).mean()


def later(baseline=(0, 365), *, ratios=1.0, first_day=500, **how):
    return judge_frequencies(
        table(*baseline, **how), table(first_day, 60, ratios=np.array(ratios), **how)
    )


@pytest.mark.parametrize(
    "how", [{}, {"blanks": 0.55}, {"hours": 24.0}], ids=["whole", "mostly blank", "daily"]
)
@pytest.mark.parametrize("ratios", [0.985, (1, 1, 0.985, 1)], ids=["all", "one"])
def test_a_quiet_structure_gets_narrow_limits(how, ratios):
    assert share(later(**how), "watch", "alarm") < 0.05
    changed = later(ratios=ratios, **how)
    assert share(changed, "watch", "alarm") > 0.85
    assert "slow_change" in changed.indicators[-20:]


@pytest.mark.parametrize("scatter", [0.008, 0.02])
def test_a_lively_structure_gets_wide_limits(scatter):
    judged = judge_frequencies(table(0, 365, scatter=scatter), table(365, 365, scatter=scatter))
    assert share(judged, "alarm") == 0
    assert share(judged, "watch") < 0.03


def test_a_lasting_drop_is_an_alarm_and_a_rise_is_watched_and_each_names_its_mode():
    drop = later(ratios=(1, 0.98, 1, 1))
    rise = later(ratios=(1, 1.02, 1, 1))
    assert (drop.states[-1], rise.states[-1], share(rise, "alarm")) == ("alarm", "watch", 0)
    assert re.match(r"The 3.40 Hz mode is (1.9|2.0|2.1)% below", drop.reasons[-1])
    assert "above what the baseline and the other modes predict" in rise.reasons[-1]


def test_learnt_limits_hold_only_for_the_seasons_that_the_baseline_has_seen():
    spring = {"baseline": (60, 100), "thermometer": False, "ratios": (1, 0.985, 1, 1)}
    assert share(later(first_day=365 + 80, **spring), "watch", "alarm") > 0.85
    assert share(later(first_day=230, **spring), "watch", "alarm") == 0


@pytest.mark.parametrize(("hours", "alarms"), [(8, False), (16, True)])
@pytest.mark.parametrize("step_hours", [1 / 6, 1.0])
def test_a_slip_of_the_tracker_is_judged_by_its_hours_and_not_its_rows(hours, alarms, step_hours):
    now = table(157, 2, hours=step_hours)
    now.frequencies_hz[round(12 / step_hours) : round((12 + hours) / step_hours), 3] *= 0.9
    assert ("alarm" in judge_frequencies(table(150, 7, hours=step_hours), now).states) is alarms


def test_an_alarm_ends_though_no_row_has_every_mode():
    now = table(157, 8, hours=1.0, thermometer=False)
    now.frequencies_hz[:48, 0] *= 0.93
    now.frequencies_hz[::2, 2] = now.frequencies_hz[1::2, 3] = np.nan
    states = judge_frequencies(table(150, 7, thermometer=False), now).states
    assert (states[47], states[-1]) == ("alarm", "healthy")


def test_a_mode_that_stays_away_longer_than_it_ever_did_is_watched():
    judged = later((150, 10), first_day=160, ratios=(1, 1, np.nan, 1))
    assert (judged.states[8], judged.states[-1]) == ("healthy", "watch")
    assert re.match(r"The 5.9. Hz mode has not been found for 59 days", judged.reasons[-1])


def test_a_short_table_is_taken_with_wide_limits():
    short = table(150, 1, hours=6.0, thermometer=False)
    assert (
        share(
            judge_frequencies(short, table(151, 5, ratios=0.97, thermometer=False)),
            "watch",
            "alarm",
        )
        == 0
    )
    assert (
        judge_frequencies(short, table(151, 5, ratios=0.88, thermometer=False)).states[-1]
        == "alarm"
    )
    with pytest.raises(InputError, match="has 2 rows with a frequency; it needs 3"):
        judge_frequencies(table(150, 1, hours=12.0), table(151, 1))


def test_a_row_without_a_time_does_not_undate_the_rest():
    now = table(151, 1)
    now.times[2] = np.nan
    with pytest.raises(InputError, match="Row 3 of the table has no time"):
        judge_frequencies(table(150, 1), now)


@pytest.mark.parametrize(
    ("first_day", "swing", "frost", "state"),
    [
        (20, 0, "auto", "watch"),
        (200, 0, "auto", "alarm"),
        (200, 0.02, "auto", "watch"),
        (200, 0, "possible", "watch"),
        (20, 0, "none", "alarm"),
    ],
)
def test_a_thaw_is_allowed_for_by_dates_swings_or_the_users_word(first_day, swing, frost, state):
    baseline = table(first_day, 4, thermometer=False)
    baseline.frequencies_hz[:] *= 1 + swing * np.sin(np.linspace(0, 6.3, 32))[:, None]
    now = table(first_day + 4, 2, ratios=0.92, thermometer=False)
    judged = judge_frequencies(baseline, now, Rule().with_frost(frost))
    assert judged.states[-1] == state
    assert ("either damage or a thaw" in judged.reasons[-1]) is (state == "watch")


@pytest.fixture(scope="module")
def year():
    baseline = table(0, 365, blanks=0.2, hours=6.0)
    ratios = np.log(baseline.frequencies_hz / HERTZ)
    values = np.column_stack([median(ratios), ratios])
    return fit_frequencies(
        values, baseline.temperatures_c, baseline.times, np.full(5, 0.002), Rule()
    )


@settings(max_examples=10)
@given(cuts=st.sets(st.integers(1, 159), max_size=12))
def test_any_restart_gives_the_same_verdicts(year, tmp_path_factory, cuts):
    now = table(500, 20, blanks=0.2)
    ratios = np.log(now.frequencies_hz / HERTZ)
    ratios[40:110, 1] -= 0.02
    ratios[130:] -= 0.2
    whole = list(judge_series(year, Rule(), now.times, ratios, now.temperatures_c))
    assert {"slow_change", "common_drop"} <= {
        each.deciding.indicator for each in whole if each and each.state == "alarm"
    }

    series = Series(now.times, True, ratios, now.temperatures_c, Rule().quick_s)
    folder = tmp_path_factory.mktemp("node")
    memory, restarted = Memory(), []
    for rows in map(slice, [0, *sorted(cuts)], [*sorted(cuts), len(ratios)]):
        part = series.part(rows)
        restarted += FrequencyJudge(Rule(), memory).judge(part, part.against(year, Rule()))
        (folder / MEMORY_FILE).write_bytes(MonitorMemory(memory).encode())
        memory = read_memory(folder)[0].detector
    assert [each and (each.state, round(each.score, 6)) for each in restarted] == [
        each and (each.state, round(each.score, 6)) for each in whole
    ]


def test_an_alarm_is_not_ended_by_its_low_modes_going_blank():
    now = table(157, 8, hours=1.0, thermometer=False)
    now.frequencies_hz[:48, :3] *= 0.9
    now.frequencies_hz[48:, :3] = np.nan
    assert set(judge_frequencies(table(150, 7, thermometer=False), now).states[20:]) == {"alarm"}


def test_slips_that_lie_days_apart_do_not_add_up():
    now = table(157, 8, hours=1.0, thermometer=False)
    slips = 0.9 * now.frequencies_hz[::30, 3]
    now.frequencies_hz[:, 3] = np.nan
    now.frequencies_hz[::30, 3] = slips
    assert "alarm" not in judge_frequencies(table(150, 7, thermometer=False), now).states


def test_a_column_that_the_healthy_table_left_blank_is_not_missed():
    blank = {"ratios": np.array([1, 1, np.nan, 1]), "thermometer": False}
    assert share(judge_frequencies(table(180, 7, **blank), table(187, 30, **blank)), "healthy") == 1
