from dataclasses import replace

import numpy as np
import pytest

from spanwatch_host.building import excerpts
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.evaluation.metrics import evaluate
from spanwatch_host.networks.training.fit import Training
from spanwatch_host.recordings import from_array
from spanwatch_host.simulation import Scene, simulate
from spanwatch_shared.errors import InputError
from tests.models import QUICK, reports_of, signal, small_bundle

DAY_S, JUNE = 86400, 1_780_300_000


def prepared(recordings, **plan):
    return prepare(recordings, Plan(**plan), np.random.default_rng(0))


def recording(samples, name="one"):
    return from_array(samples, rate_hz=100, unit="m/s2", name=name)


def evenings(count, **scene):
    return [
        simulate(Scene(**scene), 12, day, start=JUNE + day * DAY_S, name=f"day{day}")
        for day in range(count)
    ]


def test_a_network_too_large_for_a_bundle_is_refused_before_it_is_trained():
    said, plan = [], Plan(training=Training(hidden=(2500, 2500)), pruning=None)
    with pytest.raises(InputError, match="a bundle holds"):
        build([simulate(Scene(), 20, 0)], plan, np.random.default_rng(0), said.append)
    assert not any("Training" in line for line in said)


def test_one_file_is_held_out_in_blocks_and_several_as_wholes():
    assert small_bundle().origin["held_out_by"] == "blocks of time"
    healthy = prepared(evenings(6)).healthy
    assert healthy.held_out_by == "recordings"
    assert {each.source for each in healthy.held_out}.isdisjoint(
        each.source for each in healthy.training
    )


def test_a_week_of_dates_ends_the_provisional_state_and_still_takes_no_sensor_for_damage():
    bundle = build(evenings(8), Plan(training=QUICK, pruning=None), np.random.default_rng(0))
    assert (bundle.provisional, small_bundle().provisional) == (False, True)
    others = (signal(40), signal(40, noise_ug=100.0), signal(40)[:, [0, 2, 1]] * [1, -1, 1])
    assert "alarm" not in {
        report.state for samples in others for report in reports_of(bundle, samples)
    }


def test_recordings_that_overlap_in_time_are_not_pooled():
    with pytest.raises(InputError, match="not one sensor's"):
        prepared(
            [
                simulate(Scene(), 20, seed, start=JUNE + 60 * seed, name=f"sensor{seed}")
                for seed in (0, 1)
            ]
        )


def test_one_recording_needs_no_list_and_an_empty_list_is_refused():
    assert prepared(recording(signal(20))).channels == ("ch1", "ch2", "ch3")
    with pytest.raises(InputError, match="`recordings` is empty"):
        prepared([])


def test_a_recording_unlike_the_rest_is_named():
    recordings = [recording(signal(10, seed=seed), f"fine{seed}") for seed in range(5)]
    assert prepared([*recordings, recording(signal(10, damage=0.3), "cracked")]).origin[
        "odd_recordings"
    ] == ["cracked"]


@pytest.mark.parametrize(
    "samples, message",
    [
        (lambda: signal(19), "too short: they hold 19 minutes"),
        (lambda: signal(1)[:100], "too short"),
        (lambda: np.random.default_rng(0).standard_normal((180_000, 3)), "only sensor noise"),
        (
            lambda: np.random.default_rng(0).standard_normal((180_000, 16)).cumsum(axis=0),
            "only sensor noise",
        ),
        (
            lambda: (
                np.random.default_rng(0).standard_normal(180_000)
                + np.sin(np.arange(180_000) * 0.334 * np.pi)
            ),
            "only sensor noise",
        ),
        (lambda: signal(20) * [1, 0, 1], "flat on ch2"),
        (lambda: signal(20) * [1, np.nan, 1], "missing on ch2"),
        (lambda: signal(20) * 0, "flat on ch1, ch2, ch3"),
    ],
)
def test_data_that_cannot_make_a_baseline_is_refused(samples, message):
    with pytest.raises(InputError, match=message):
        prepared([recording(samples())])


def test_a_sensor_that_hears_little_but_itself_is_called_out():
    origin = prepared([recording(signal(30, noise_ug=100.0))]).origin
    assert origin["noise_floor_ug"] == pytest.approx(100, rel=0.25)
    assert "Warning" in dict(in_words({**summarise(small_bundle()), **origin}))
    assert "Warning" not in dict(in_words(summarise(small_bundle())))


def test_a_long_baseline_is_sampled_evenly_within_the_memory_bound(monkeypatch):
    monkeypatch.setattr(excerpts, "FEATURE_BYTES", 12_000_000)
    healthy = prepared([simulate(Scene(), 360, 0)]).healthy
    minutes = [minute for excerpt in healthy.excerpts for minute in excerpt.minutes]
    assert sum(minute.rows.nbytes for minute in minutes) < 16_000_000
    assert np.ptp([minute.end_s for minute in minutes]) > 250 * 60


def test_waveform_windows_are_z_scored_and_flag_a_louder_signal():
    plan = Plan(
        features=FeatureChoice(kind="waveform", window=64),
        training=replace(QUICK, epochs=3),
        pruning=None,
    )
    recordings = [recording(signal(40))]
    rows = prepare(recordings, plan, np.random.default_rng(0)).rows.training
    assert (rows.shape[1], rows.mean(), rows.std()) == pytest.approx((64, 0, 1), abs=0.01)
    figures = evaluate(
        build(recordings, plan, np.random.default_rng(0)),
        [recording(signal(10, seed=2))],
        [recording(8 * signal(10, seed=2), "loud")],
    ).figures
    assert figures["deployed"]["detection_rate"] == 1 > figures["window_auc"] > 0.7
