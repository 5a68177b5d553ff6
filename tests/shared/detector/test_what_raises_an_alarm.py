"""What must raise an alarm, and what must not, on a simulated structure with a day's or a week's baseline."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spanwatch_host.building.plan import FeatureChoice
from spanwatch_shared.bundle.engines import Engine
from tests.models import reports_of
from tests.structures import DAY_S, JUNE, NOISE, Structure, built, model, recorded, reports, wave

SOUND = Structure()
either_baseline = pytest.mark.parametrize("days", [1, 8])


def states(days, *parts):
    return [report.state for report in reports(model(days), np.concatenate(parts))]


def test_a_sudden_lasting_drop_of_3_percent_is_watched_in_5_minutes_and_an_alarm_in_30():
    after = reports(
        model(), np.concatenate([SOUND.samples(20, 20), SOUND.times(0.97).samples(90, 21)])
    )[20:]
    assert after[4].state == "watch"
    assert {(report.state, report.indicator) for report in after[29:]} == {
        ("alarm", "sudden_change")
    }


def test_the_same_drop_for_15_minutes_is_a_traffic_jam():
    found = states(
        1, SOUND.samples(20, 20), SOUND.times(0.97).samples(15, 21), SOUND.samples(25, 22)
    )
    assert ("watch" in found, "alarm" in found, found[-1]) == (True, False, "healthy")


def test_an_even_drop_is_a_thaw_or_damage_after_a_winter_baseline_and_an_alarm_after_a_summer_one():
    thaw = np.concatenate(
        [SOUND.times(1 - 0.04 * step / 20).samples(3, step) for step in range(40)]
    )
    winter = built([recorded(SOUND.samples(40), JUNE - 130 * DAY_S)])
    found = reports(winter, thaw)
    assert "alarm" not in {report.state for report in found}
    assert (found[-1].state, found[-1].over_limit) == ("watch", ["common_drop", "drop_or_thaw"])
    assert "either damage or a thaw" in found[-1].reason
    assert states(1, thaw)[-1] == "alarm"


@either_baseline
@pytest.mark.parametrize(
    "load",
    [
        {"hertz": 2.0, "size": 1, "wander_hz": 0.05},
        {"hertz": 2.0, "size": 10, "wander_hz": 0.05},
        {"hertz": 2.9, "size": 2, "on_s": 60},
        {"hertz": 4.15, "size": 0.5, "on_s": 60},
        {"hertz": 6.9, "size": 5, "on_s": 120},
    ],
    ids=str,
)
def test_new_walkers_and_pumps_raise_no_alarm_and_hide_no_damage(days, load):
    assert "alarm" not in states(days, wave(SOUND.samples(45, 30), **load))
    assert states(days, wave(SOUND.times(1, 1, 1, 0.92).samples(15, 31), **load))[-1] == "alarm"


@either_baseline
@pytest.mark.parametrize(
    "mount",
    [
        np.diag([-1, 1, -1]),
        np.eye(3)[[1, 0, 2]],
        np.eye(3)[[2, 0, 1]],
        Rotation.from_euler("z", 45, degrees=True).as_matrix(),
    ],
    ids=["upside down", "two axes swapped", "on its side", "turned"],
)
def test_a_remounted_sensor_is_a_finding_and_no_alarm_and_still_sees_damage(days, mount):
    found = reports(model(days), SOUND.samples(45, 32) @ mount)
    assert "alarm" not in {report.state for report in found}
    assert "moved" in found[-1].sensor_health
    assert states(days, SOUND.times(0.92, 1, 1, 1).samples(15, 33) @ mount)[-1] == "alarm"


def test_a_sensor_moved_to_where_one_mode_is_still_is_no_alarm():
    moved = replace(SOUND, shapes=((0.2, 1.0, 0.5), (0, 0, 0), (0.8, 0.1, 0.6), (0.7, -0.6, 0.3)))
    found = reports(model(8), moved.samples(45, 34))
    assert ("alarm" in {report.state for report in found}, "moved" in found[-1].sensor_health) == (
        False,
        True,
    )


@pytest.mark.parametrize("tone_hz", [None, 3.1, 5.0, 9.0])
def test_halved_frequencies_are_an_alarm_with_or_without_a_tone(tone_hz):
    samples = SOUND.times(0.5).samples(15, 35)
    assert states(1, wave(samples, tone_hz, 2) if tone_hz else samples)[-1] == "alarm"


def test_a_lost_mode_is_named_and_raises_an_alarm():
    strongest = int(np.argmax([mode.prominence_db for mode in model().baseline.modes]))
    shapes = tuple(
        (0, 0, 0) if place == strongest else shape for place, shape in enumerate(SOUND.shapes)
    )
    last = reports(model(), replace(SOUND, shapes=shapes).samples(30, 36))[-1]
    assert (last.state, last.indicator, last.frequencies_hz[strongest]) == (
        "alarm",
        "lost_mode",
        None,
    )
    assert f"{SOUND.hertz[strongest]:g}" in last.reason


@pytest.mark.parametrize("drop", [0.13, 0.17, 0.22, 0.28])
@pytest.mark.parametrize("mode", [0, 2])
def test_graver_damage_to_one_mode_is_no_less_an_alarm(mode, drop):
    assert states(1, SOUND.times(*(1 - drop * np.eye(4)[mode])).samples(10, 36))[-1] == "alarm"


def test_noise_never_clears_an_alarm_and_the_report_says_that_it_is_held():
    noise = np.random.default_rng(0).normal(0, NOISE, (40 * 6000, 3))
    last = reports(model(), np.concatenate([SOUND.times(0.92, 1, 1, 1).samples(12, 37), noise]))[-1]
    assert (last.state, last.held, last.score) == ("alarm", True, None)


def test_a_network_that_gives_nan_makes_no_damage_healthy():
    broken = Engine("broken", lambda inputs: inputs * np.nan)
    last = reports_of(model(), SOUND.times(0.92, 1, 1, 1).samples(12, 37), engine=broken)[-1]
    assert (last.state, last.novelty) == ("alarm", None)


def test_a_waveform_model_follows_the_modes_too_and_calls_no_noise_healthy():
    bundle = built(
        [recorded(SOUND.samples(30))], features=FeatureChoice(kind="waveform", window=64)
    )
    noise = np.random.default_rng(0).normal(0, SOUND.samples(1).std(), (10 * 6000, 3))
    assert {report.state for report in reports(bundle, noise)[4:]} == {"too_quiet"}
    assert reports(bundle, SOUND.times(0.92, 1, 1, 1).samples(12, 37))[-1].state == "alarm"


@pytest.mark.parametrize("hertz", [2.75, 2.85, 4.05])
def test_a_new_resonance_beside_a_mode_is_not_taken_for_it(hertz):
    beside = Structure((hertz,), (0.025,), (SOUND.shapes[hertz > 3.5],)).samples(30, 41)
    assert "alarm" not in states(1, SOUND.samples(30, 40) + beside)


def test_a_nudged_sensor_in_a_warmer_season_raises_no_alarm():
    nudged = Rotation.from_euler("z", 12, degrees=True).as_matrix()
    assert "alarm" not in states(8, SOUND.times(0.965).samples(40, 42) @ nudged)


def test_a_quieter_night_than_the_baseline_knew_is_healthy():
    noise = np.random.default_rng(0).normal(0, 3 * NOISE, (12 * 6000, 3))
    assert set(states(1, SOUND.samples(12, 43) / 8 + noise)[4:]) == {"healthy"}


def test_the_mode_that_stayed_is_found_when_most_have_dropped():
    last = reports(model(), SOUND.times(0.9, 0.9, 0.9, 1).samples(10, 44))[-1]
    assert (last.state, last.frequencies_hz) == (
        "alarm",
        pytest.approx([2.79, 3.96, 6.57, 11.2], rel=0.01),
    )
