"""What `build` states that a model detects, against structures whose resonators are really retuned."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import welch

import spanwatch as sw
from spanwatch_host.building.changes import AllModes, OneMode
from spanwatch_host.building.detects.search import Search
from spanwatch_host.building.detects.trials import with_detects
from spanwatch_host.building.preparation import prepare_like
from spanwatch_shared.errors import InputError
from tests.structures import DAY_S, JUNE, RATE_HZ, Structure, model, recorded, reports


def spectra_db(samples):
    hertz, power = welch(samples, RATE_HZ, nperseg=1024, axis=0)
    return 10 * np.log10(power[(hertz > 2) & (hertz < 13)])


@pytest.mark.parametrize("load", ["traffic", "trains", "hits"])
@pytest.mark.parametrize("mode", [0, 3])
def test_a_lowered_mode_has_the_spectra_of_a_retuned_structure(load, mode):
    structure = Structure(load=load)
    healthy = structure.samples(11)
    retuned = spectra_db(structure.times(*np.where(np.arange(4) == mode, 0.95, 1)).samples(11))
    made = spectra_db(
        OneMode(healthy, RATE_HZ, structure.hertz[mode], structure.damping[mode]).lowered(0.05)
    )
    assert np.mean((made - retuned) ** 2) < 0.25 * np.mean((spectra_db(healthy) - retuned) ** 2)


def test_all_modes_are_lowered_together():
    tone = np.sin(2 * np.pi * 10 * np.arange(6000) / RATE_HZ)[:, None]
    assert np.abs(np.fft.rfft(AllModes(tone).lowered(0.05)[:, 0])).argmax() / 60 == pytest.approx(
        9.5
    )


def test_changes_keep_gravity_and_lost_samples_and_no_drop_changes_nothing():
    samples = Structure().samples(2) + np.array([0, 0, 9.8])
    samples[500:520, 1] = np.nan
    for change in (AllModes(samples), OneMode(samples, RATE_HZ, 3.1, 0.015)):
        np.testing.assert_allclose(change.lowered(0), samples, atol=1e-9)
        assert (np.isnan(change.lowered(0.1)) == np.isnan(samples)).all()
        assert change.lowered(0.1)[:, 2].mean() == pytest.approx(9.8, abs=1e-3)


@pytest.mark.parametrize("guess", [0.001, 0.02, 0.3])
def test_the_search_finds_each_limit_from_any_guess(guess):
    search = Search(lambda drop: drop / 0.017, guess)
    assert (search.least(1), search.least(2)) == pytest.approx((0.017, 0.034))
    assert search.least(2, up_to=0.03) is None
    assert search.least(100) is None


@pytest.mark.parametrize("mode", [None, 1])
def test_the_stated_drop_for_an_alarm_is_what_another_day_needs(mode):
    bundle = model()
    stated = (bundle.detects.even if mode is None else bundle.detects.modes[mode]).quick

    def alarm_times_s(drop):
        factors = [1 - drop if mode in (None, each) else 1 for each in range(4)]
        later = recorded(Structure().times(*factors).samples(35, seed=77), JUNE + 2 * DAY_S)
        return [report.end_s for report in reports(bundle, later) if report.state == "alarm"]

    assert not alarm_times_s(stated.alarm / 1.2)
    assert alarm_times_s(stated.alarm * 1.2)[0] <= 1.2 * stated.alarm_after_s
    assert stated.watch < stated.alarm


def test_a_model_that_detects_nothing_is_refused_with_the_cause():
    bundle = model()
    prepared = prepare_like([recorded(Structure().samples(20))], bundle, np.random.default_rng(0))
    deaf = replace(bundle.rule, sensor=replace(bundle.rule.sensor, noise_contrast=1e3))
    with pytest.raises(
        InputError, match=r"would detect nothing.*No mode stands over the sensor's noise"
    ):
        with_detects(replace(bundle, rule=deaf), prepared)


def test_a_model_says_what_it_detects_and_what_would_improve_that():
    tested = sw.Model(model())
    detects = tested.summary["detects"]
    assert [mode["frequency_hz"] for mode in detects["modes"]] == tested.summary["modes_hz"]
    assert detects["would_improve"] == ["thermometer", "more_days"]
    assert tested.detects.loc["even", "alarm"] == detects["even"]["alarm"]
    assert tested.detects.loc[2, "sudden_watch"] == detects["modes"][1]["sudden"]["watch"]
    assert f"alarm: {detects['modes'][0]['alarm']:.1%} in" in repr(tested)


def test_a_bundle_of_an_older_release_says_that_it_was_not_tested():
    older = sw.load(Path(__file__).parents[2] / "released" / "0.2.0" / "bridge.swm")
    assert older.summary["detects"] is None
    assert older.detects is None
    assert "Not tested" in repr(older)
