"""Modes outside the network's band are followed, and no mode is given another's peak. All signal is simulated."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import resample_poly

from spanwatch_host.building.excerpts import measure_windows
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.recordings import from_array
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import decode_bundle
from spanwatch_shared.bundle.archive import pack
from spanwatch_shared.bundle.schema import Band
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.bands import Tracker
from spanwatch_shared.errors import InputError
from tests.structures import RATE_HZ, SHAPES, Structure, built, recorded, reports

WIDE = Structure((0.5, 3.1, 4.4, 7.3, 18.0, 27.0), (0.012,) * 6, (*SHAPES, *SHAPES[:2]))
CABLE = Structure(
    tuple(1.1 * n * (1 + 2e-4 * n * n) for n in range(1, 13)), (0.002,) * 12, SHAPES * 3
)


@cache
def prepared(structure):
    return prepare([recorded(structure.samples(40))], Plan(), np.random.default_rng(0))


@cache
def wide_model():
    return built([recorded(WIDE.samples(40))])


def last_measured(meter, samples):
    return measure_windows([recorded(samples)], meter, meter.spectrum, 300, overlapping=False)[-1]


def test_a_lone_low_mode_is_followed_and_does_not_decide_the_networks_band():
    model = wide_model()
    assert [mode.frequency_hz for mode in model.baseline.modes] == pytest.approx(
        WIDE.hertz, rel=0.015
    )
    assert 0.5 < model.spectrum.low_hz < 3.1 < 7.3 < model.spectrum.high_hz < 18


@pytest.mark.parametrize("mode", [0, 5])
def test_a_drop_of_one_mode_outside_the_main_band_is_an_alarm(mode):
    factors = np.where(np.arange(6) == mode, 0.92, 1)
    last = reports(wide_model(), WIDE.times(*factors).samples(20, 1))[-1]
    assert last.state == "alarm"
    assert last.frequencies_hz == pytest.approx(factors * WIDE.hertz, rel=0.02)


@pytest.mark.parametrize("loudness", [0, 0.005, 0.02, 2])
def test_high_modes_that_fade_or_swell_leave_the_structure_healthy_and_unremarked(loudness):
    other_day = replace(WIDE, shapes=(*WIDE.shapes[:4], *np.multiply(WIDE.shapes[4:], loudness)))
    scored = [
        each for each in reports(wide_model(), other_day.samples(40, 4)) if each.score is not None
    ]
    assert {each.state for each in scored} == {"healthy"}
    assert not any("Not found" in each.reason for each in scored)


def test_any_chunking_gives_the_same_reports_in_every_band():
    samples = WIDE.samples(8, 2)
    whole = Detector(wide_model()).feed(Block(samples, RATE_HZ))
    detector = Detector(wide_model())
    assert [
        each for part in np.array_split(samples, 37) for each in detector.feed(Block(part, RATE_HZ))
    ] == whole
    assert None not in whole[-1].frequencies_hz


def test_a_rate_that_does_not_reach_a_high_band_leaves_its_modes_out_and_raises_no_alarm():
    slow = from_array(resample_poly(WIDE.samples(20, 3), 1, 4), rate_hz=RATE_HZ / 4, unit="m/s2")
    last = reports(wide_model(), slow)[-1]
    assert last.state == "healthy"
    assert [hertz is None for hertz in last.frequencies_hz] == [False] * 4 + [True] * 2


def test_a_bundle_whose_mode_has_no_band_is_refused():
    model = wide_model()
    broken = replace(model, baseline=replace(model.baseline, other_bands=[]))
    with pytest.raises(InputError, match="do not fit its bands"):
        decode_bundle(pack(broken, "spanwatch-bundle", 3), "It")


@pytest.mark.parametrize("factor", [1, 0.9, 0.8])
def test_each_of_a_cables_twelve_modes_keeps_its_own_peak_when_all_drop(factor):
    measured = last_measured(prepared(CABLE).meter, CABLE.times(factor).samples(5, 1))
    assert measured.frequencies_hz == pytest.approx(np.multiply(CABLE.hertz, factor), rel=0.01)


def test_a_silent_mode_is_not_found_at_the_peak_of_an_untracked_neighbour():
    whole = prepared(CABLE)
    modes = whole.baseline.modes
    baseline = replace(
        whole.baseline, modes=[*modes[:10], modes[11]], untracked_hz=(modes[10].frequency_hz,)
    )
    bands = [Band(whole.healthy.spectrum, baseline.reference), *baseline.other_bands]
    tracker = Tracker(
        bands, baseline.modes, whole.rule.tracking, untracked_hz=baseline.untracked_hz
    )
    silent = replace(CABLE, shapes=(*CABLE.shapes[:10], CABLE.shapes[11], (0, 0, 0)))
    tracking = tracker.track(last_measured(whole.meter, silent.samples(5, 1)).window)
    assert np.isnan(tracking.ratios).tolist() == [False] * 10 + [True]
    assert np.isnan(tracking.displaced_hz).all()


def test_frames_too_long_for_faultless_pieces_are_named_as_the_cause():
    pieces = [replace(recorded(Structure().samples(1, seed)), name=str(seed)) for seed in range(25)]
    with pytest.raises(InputError, match="Frames of 32 s are too long") as refusal:
        prepare(pieces, Plan(features=FeatureChoice(frame_s=32)), np.random.default_rng(0))
    assert "fault" not in str(refusal.value)


def test_faults_that_leave_too_little_are_named_as_the_cause():
    samples = Structure().samples(25)
    samples[::1500] = np.nan
    with pytest.raises(InputError, match="of the frames have faults"):
        prepare([recorded(samples)], Plan(), np.random.default_rng(0))


@pytest.mark.parametrize(("mode", "drop"), [(8, 0.06), (11, 0.03), (11, 0.05), (11, 0.13)])
def test_a_cables_mode_that_drops_alone_takes_no_neighbours_peak(mode, drop):
    changed = CABLE.times(*(1 - drop * np.eye(12)[mode]))
    errors = (
        last_measured(prepared(CABLE).meter, changed.samples(5, 1)).frequencies_hz / changed.hertz
        - 1
    )
    assert np.abs(np.delete(errors, mode)).max() < 0.01
    assert not abs(errors[mode]) > 0.01
