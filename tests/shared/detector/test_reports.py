"""What a report carries beside its verdict."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.evaluation.scores import score, write_scores
from spanwatch_host.recordings import open_recordings
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from spanwatch_shared.protocol.messages import ClockQuality, Entry, Run, encode_batch, to_json
from spanwatch_shared.signal.units import GRAVITY
from tests.structures import RATE_HZ, SHAPES, Structure, model, reports


def upright(**changes):
    return replace(
        model(), sensor=replace(model().sensor, offset=np.array([0, 0, GRAVITY]), **changes)
    )


def leaning(minutes, degrees):
    return Structure().samples(minutes) + GRAVITY * np.array(
        [np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))]
    )


@pytest.mark.parametrize("degrees", [0.0, 0.02, 3.0])
def test_tilt_is_the_angle_from_the_baseline_from_the_first_minute(degrees):
    assert [each.tilt_deg for each in reports(upright(), leaning(2, degrees))] == pytest.approx(
        [degrees] * 2, abs=1e-3
    )


def test_tilt_needs_gravity_and_velocity_needs_a_unit():
    assert reports(model(), Structure().samples(1))[0].tilt_deg is None
    (report,) = Detector(upright(calibrated=False)).feed(Block(leaning(1, 1), RATE_HZ))
    assert (report.tilt_deg, report.ppv_mm_s) == (None, None)


def amplitudes(samples):
    """Over minutes 5 to 14."""
    return np.sqrt(
        np.mean(
            np.square([each.amplitudes_um_s2 for each in reports(model(), samples)[4:14]]), axis=0
        )
    )


def test_a_modes_amplitude_is_the_rms_in_its_band():
    samples, hertz = Structure().samples(14, 7), np.array(Structure().hertz)
    power = np.abs(np.fft.rfft(samples[24_000:], axis=0, norm="forward")) ** 2
    bands = np.abs(np.fft.rfftfreq(60_000, 1 / RATE_HZ)[:, None] / hertz - 1) < 0.035
    assert amplitudes(samples) == pytest.approx(
        1e6 * np.sqrt(2 * power.sum(axis=1) @ bands), rel=0.08
    )


def test_amplitudes_give_the_shape_between_sensors_whose_clocks_differ():
    factors = np.array([0.5, 1.5, 1.0, 0.7])
    there = Structure(shapes=np.array(SHAPES) * factors[:, None]).samples(15, 7)[230:]
    assert amplitudes(there) / amplitudes(Structure().samples(15, 7)) == pytest.approx(
        factors, rel=0.02
    )


@given(st.lists(st.integers(1, 11_999), max_size=10))
def test_other_measurements_have_their_mean_and_extremes_in_any_chunking(cuts):
    strain = np.arange(12_000.0)
    strain[[0, 5999]] = np.nan, np.inf
    block = Block(
        Structure().samples(2), RATE_HZ, others={"strain": strain, "dead": strain * np.nan}
    )
    detector, ends = Detector(None), [0, *sorted(cuts), 12_000]
    found = [each.others for part in pairwise(ends) for each in detector.feed(block.part(*part))]
    assert found == [{"strain": [2999.5, 1, 5998]}, {"strain": [8999.5, 6000, 11_999]}]


def test_score_has_columns_for_what_any_of_the_files_measures(tmp_path):
    table = pd.DataFrame(leaning(1, 0.5), columns=[f"{name} (m/s2)" for name in model().channels])
    table.insert(0, "time (s)", np.arange(6000) / RATE_HZ)
    table.to_csv(tmp_path / "a.csv", index=False)
    table.assign(**{"joint (mm)": 1500 + np.arange(6000) % 3 / 100}).to_csv(
        tmp_path / "b.csv", index=False
    )
    write_scores(score(upright(), open_recordings(tmp_path)), upright(), tmp_path / "scores")
    scores = pd.read_csv(tmp_path / "scores")
    assert scores["tilt_deg"].tolist() == [0.5, 0.5]
    assert scores.filter(like="joint").iloc[1].to_dict() == {
        "mean_joint (mm)": 1500.01,
        "lowest_joint (mm)": 1500.0,
        "highest_joint (mm)": 1500.02,
    }
    assert scores.filter(like="joint").iloc[0].isna().all()


def test_all_of_this_makes_a_message_less_than_30_percent_longer():
    def size(report):
        entry = Entry(
            4100,
            1798880400.125,
            246137.37,
            ClockQuality.SYNCED,
            report,
            "3fa9c2d41b70",
            ["x", "y", "z"],
        )
        return len(
            encode_batch(
                to_json(Run("9f2c41d07be35a68", 12, "5d0e77a1", "c81b3f90")), [to_json(entry)]
            )
        )

    block = Block(
        leaning(5, 0.123),
        RATE_HZ,
        others={"strain": np.random.default_rng(0).normal(100, 9, 30_000)},
    )
    full = Detector(upright()).feed(block)[-1]
    assert size(full) < 1.3 * size(
        replace(full, amplitudes_um_s2=[], tilt_deg=None, ppv_mm_s=None, ppv_hz=None, others={})
    )
