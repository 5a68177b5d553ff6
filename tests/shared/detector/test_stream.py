import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle.engines import ENGINE_NAMES, open_engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.signal.units import GRAVITY
from tests.models import RATE_HZ, reports_of, signal, small_bundle

MINUTE = 6000


def states(samples, rate_hz=RATE_HZ):
    return [report.state for report in reports_of(small_bundle(), samples, rate_hz)]


def scores(samples, **more):
    return np.array(
        [report.score for report in reports_of(small_bundle(), samples, **more)][4:], dtype=float
    )


def noise(shape, density_ug):
    return (
        np.random.default_rng(5).standard_normal(shape)
        * density_ug
        * 1e-6
        * GRAVITY
        * np.sqrt(RATE_HZ / 2)
    )


def test_a_healthy_bridge_warms_up_and_is_then_healthy():
    assert states(signal(20)) == ["warming_up"] * 4 + ["healthy"] * 16


def test_local_damage_is_watched_and_then_raises_an_alarm_that_says_why():
    reports = reports_of(small_bundle(), signal(10, damage=0.3))
    assert [report.state for report in reports[4:]] == ["watch"] * 4 + ["alarm"] * 2
    assert reports[-1].indicator == "pattern"
    assert re.match(r"The 5\.9\d Hz mode is 5\.\d% below its baseline", reports[-1].reason)
    assert sum(reports[-1].error_by_band) == pytest.approx(100, abs=6)


@given(st.lists(st.integers(0, 7 * MINUTE), max_size=40))
def test_any_chunking_gives_the_same_reports(cuts):
    samples, detector = signal(7, damage=0.3), Detector(small_bundle())
    reports = [
        report
        for part in np.split(samples, sorted(cuts))
        for report in detector.feed(Block(part, RATE_HZ))
    ]
    assert reports == reports_of(small_bundle(), samples)


@pytest.mark.parametrize("gain, offset", [(5, 0), (1, GRAVITY), ((5, 0.2, 1), (GRAVITY, 0, -1))])
@pytest.mark.parametrize("damage", [0.0, 0.3])
def test_gain_and_gravity_move_no_score(gain, offset, damage):
    samples = signal(10, damage=damage)
    changed = samples * gain + offset
    assert scores(changed) == pytest.approx(scores(samples), rel=2e-3)
    assert states(changed) == states(samples)


@pytest.mark.parametrize("damage", [0.0, 0.3])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dead", [0.0, GRAVITY, np.nan, np.inf, "noise"])
def test_a_dead_axis_is_a_sensor_fault(dead, axis, damage):
    samples = signal(10, damage=damage).copy()
    samples[:, axis] = noise(len(samples), 1) if dead == "noise" else dead
    last = reports_of(small_bundle(), samples)[4:]
    assert {(report.state, report.score) for report in last} == {("sensor_fault", None)}
    assert last[0].reason.endswith(f" on {'zyx'[axis]}.")


@pytest.mark.parametrize("stretch", [0.87, 0.7, 0.5])
def test_a_drop_that_no_season_explains_raises_an_alarm(stretch):
    assert states(signal(11, stretch=stretch))[-1] == "alarm"


@pytest.mark.parametrize("stretch", [0.96, 1.0, 1.05])
def test_the_stretch_and_the_modes_are_measured(stretch):
    report = reports_of(small_bundle(), signal(11, stretch=stretch))[-1]
    assert report.stretch == pytest.approx(stretch, abs=0.004)
    assert report.frequencies_hz[0] == pytest.approx(4.556 * stretch, rel=0.01)
    assert report.stiffened == (stretch > 1)


@pytest.mark.parametrize("stretch", [1.02, 1.05, 1.1])
def test_a_rise_in_frequency_raises_no_alarm(stretch):
    assert set(states(signal(20, stretch=stretch))[4:]) == {"healthy"}


@pytest.mark.parametrize("density_ug", [7, 25, 100, 400, 2000])
def test_a_noisier_sensor_raises_no_alarm(density_ug):
    reports = reports_of(small_bundle(), signal(20) + noise((20 * MINUTE, 3), density_ug))
    assert "alarm" not in {report.state for report in reports}
    assert density_ug < 100 or "noise_floor" in reports[-1].sensor_health


@pytest.mark.parametrize("hertz", [4.35, 5.7, 8.0])
@pytest.mark.parametrize("size", [0.3, 3])
def test_a_machines_hum_raises_no_alarm_and_hides_no_fall(hertz, size):
    hum = (
        size
        * signal(11).std(axis=0)
        * np.sin(2 * np.pi * hertz * np.arange(11 * MINUTE) / RATE_HZ)[:, None]
    )
    last = reports_of(small_bundle(), signal(11) + hum)[-1]
    assert last.state in ("healthy", "watch")
    assert last.reason.count("as from a machine") == 1
    assert states(signal(11, stretch=0.5) + hum)[-1] == "alarm"


def test_noise_alone_is_too_quiet():
    assert set(states(noise((10 * MINUTE, 3), 1))[4:]) == {"too_quiet"}


@pytest.mark.parametrize("up, down", [(5, 4), (1, 2), (103, 100)])
def test_the_same_signal_at_another_rate_scores_alike(up, down):
    resampled = resample_poly(signal(20), up, down, window=("kaiser", 9))
    assert scores(resampled, rate_hz=RATE_HZ * up / down) == pytest.approx(
        scores(signal(20)), abs=0.1
    )


def test_a_rate_too_low_for_the_band_is_a_sensor_fault():
    assert set(states(signal(6)[::5], 20.0)) == {"sensor_fault"}


@pytest.mark.parametrize("name", ENGINE_NAMES)
@pytest.mark.parametrize("damage", [0.0, 0.1, 0.3])
def test_the_engines_agree(name, damage):
    samples, engine = signal(10, damage=damage), open_engine(small_bundle(), name)
    assert engine.name == name
    assert scores(samples, engine=engine) == pytest.approx(
        scores(samples, engine=open_engine(small_bundle(), "numpy")), rel=0.02
    )


def test_spikes_and_scattered_nans_cost_frames_but_not_the_verdict():
    samples = signal(10).copy()
    samples[1000::MINUTE, 0], samples[4000::MINUTE, 1] = 20.0, np.nan
    reports = reports_of(small_bundle(), samples)
    assert {report.state for report in reports[4:]} == {"healthy"}
    assert all(0.6 < report.good_share < 1 for report in reports)


def test_a_clipping_sensor_is_a_fault():
    report = reports_of(small_bundle(), np.clip(signal(6), -3e-4, 3e-4))[-1]
    assert (report.state, report.reason[:21]) == ("sensor_fault", "The signal is clipped")


def test_lost_samples_take_their_time_and_an_alarm_outlives_them():
    detector, samples = Detector(small_bundle()), signal(10, damage=0.3)
    reports = detector.feed(Block(samples, RATE_HZ, 1000.0)) + detector.feed(
        Block(samples, RATE_HZ, 2200.0, 10 * MINUTE)
    )
    assert [report.time for report in reports] == [1060.0 + 60 * minute for minute in range(30)]
    assert {report.state for report in reports[10:20]} == {"sensor_fault"}
    assert next(report.state for report in reports[20:] if report.score) == "alarm"


def test_one_bad_minute_raises_no_alarm_and_an_alarm_ends_only_after_a_calm():
    brief = np.concatenate([signal(10), signal(1, damage=0.3), signal(10, seed=2)])
    assert "alarm" not in states(brief)
    mended = states(np.concatenate([signal(10, damage=0.3), signal(20)]))
    assert set(mended[8:20]) == {"alarm"}
    assert mended[-1] == "healthy"


def test_without_a_model_loudness_is_reported_in_physical_units():
    seconds = np.arange(MINUTE) / RATE_HZ
    (report,) = Detector(None).feed(
        Block(GRAVITY + 0.2 * np.sin(2 * np.pi * 3.17 * seconds)[:, None], RATE_HZ)
    )
    assert (report.state, report.score) == ("warming_up", None)
    assert (report.rms[0], report.peak[0]) == pytest.approx((0.2 / np.sqrt(2), 0.2), rel=0.01)
