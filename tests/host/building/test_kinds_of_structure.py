"""The defaults, on simulated structures that are excited and recorded in very different ways."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from spanwatch_host.building.bands import followable
from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.building.survey import survey
from spanwatch_host.modal.pooling import require_modes
from spanwatch_host.recordings import from_array
from tests.structures import DAY_S, JUNE, RATE_HZ, Structure, built, recorded, reports, wave


def microseism(samples):
    noise = np.random.default_rng(3).standard_normal(samples.shape)
    swell = sosfilt(butter(2, [0.17, 0.23], "bandpass", fs=RATE_HZ, output="sos"), noise, axis=0)
    return samples + swell * samples.std() / swell.std()


KINDS = {
    "ringing": (Structure(damping=(0.003, 0.005, 0.02, 0.015)), 20, 1, None),
    "struck": (Structure(load="hits"), 20, 1, None),
    "struck and ringing": (
        Structure((2.72, 4.14, 7.3, 10.71), (0.003,) * 4, load="hits"),
        20,
        1,
        None,
    ),
    "railway": (Structure(load="trains"), 120, 1, None),
    "bursts": (Structure(), 1, 12, None),
    "sea": (Structure(), 20, 1, microseism),
    "pump": (Structure(), 20, 1, lambda samples: wave(samples, 1.7, 2, on_s=300)),
    "walkers": (Structure(), 20, 1, lambda samples: wave(samples, 1.85, 1, wander_hz=0.05)),
}
"""The structure, the minutes in a file, the files in a day, and what else the sensor hears."""


def day(kind, number, factors=(1,)):
    structure, minutes, count, more = KINDS[kind]
    files = [
        structure.times(*factors).samples(minutes, 100 * number + file) for file in range(count)
    ]
    starts = JUNE + number * DAY_S + 7200 * np.arange(count)
    return [
        recorded(more(each) if more else each, start)
        for each, start in zip(files, starts.tolist(), strict=True)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_the_true_modes_are_tracked_a_healthy_day_is_healthy_and_damage_is_an_alarm(kind):
    bundle = built([each for number in range(3) for each in day(kind, number)])
    assert summarise(bundle)["modes_hz"] == pytest.approx(KINDS[kind][0].hertz, rel=0.015)
    healthy = [
        report.state
        for report in reports(bundle, *day(kind, 3, (0.997,)))
        if report.score is not None
    ]
    assert "alarm" not in healthy
    assert healthy.count("healthy") >= 0.9 * len(healthy) > 0
    assert reports(bundle, *reversed(day(kind, 4, (0.93, 0.99, 1, 0.99))))[-1].state == "alarm"


def test_a_sensor_that_hears_one_mode_says_what_it_will_miss():
    lone = replace(Structure(), shapes=((1, 0.2, 0.5), *[(0, 0, 0)] * 3))
    assert (
        "With one mode" in dict(in_words(summarise(built([recorded(lone.samples(30))]))))["Warning"]
    )


@pytest.mark.parametrize("minutes, count", [(4, 8), (0.5, 50)])
def test_undated_files_shorter_than_a_window_each_get_a_score(minutes, count):
    frame = Structure(load="hits")
    bundle = built(
        [replace(recorded(frame.samples(minutes, seed)), name=str(seed)) for seed in range(count)]
    )
    sound, cracked = (
        reports(bundle, each.samples(minutes, 99))[-1]
        for each in (frame, frame.times(0.92, 1, 1, 1))
    )
    assert (sound.state, cracked.score > 2) == ("healthy", True)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_first_mode_is_not_taken_for_waves(seed):
    slow = from_array(Structure().samples(6, seed), rate_hz=10, unit="m/s2")
    assert require_modes(survey([slow], 300).spectra).modes[0].frequency_hz == pytest.approx(
        0.31, rel=0.015
    )


def test_a_faint_second_mode_is_tried_where_there_are_few_and_a_faint_broad_peak_is_not():
    clear, faint, broad = (
        SimpleNamespace(prominence_db=db, damping=zeta)
        for db, zeta in ((9, 0.01), (3, 0.02), (3, 0.06))
    )
    assert followable([clear, faint, broad]) == [clear, faint]
    assert followable([clear, clear, clear, faint]) == [clear] * 3
