import numpy as np
import pandas as pd
import pytest

import spanwatch as sw
from tests.commands import spanwatch
from tests.structures import Structure, model

RATE_HZ = 100


def struck(minutes, at_s):
    """Let the first mode ring from 0.29 g, on one channel alone."""
    samples = Structure().samples(minutes).copy()
    seconds = np.arange(10 * RATE_HZ) / RATE_HZ
    first = round(at_s * RATE_HZ)
    samples[first : first + len(seconds), 1] += (
        2.85 * np.exp(-seconds) * np.cos(6.2 * np.pi * seconds)
    )
    return samples


def streamed(samples, block=6000):
    chunks = (samples[at : at + block] for at in range(0, len(samples), block))
    return list(sw.Model(model()).stream(chunks, rate_hz=RATE_HZ))


@pytest.mark.parametrize("at_s", [380, 419.99])
def test_a_strike_is_one_shock_whatever_the_chunks_and_no_moved_sensor(at_s):
    samples = struck(13, at_s)
    reports = streamed(samples)
    assert streamed(samples, block=37) == reports
    [told] = [each for each in reports if each.shocks]
    assert told.end_s - told.shock_age_s == pytest.approx(at_s, abs=0.02)
    assert told.shock_m_s2 == pytest.approx(2.85, rel=0.03)
    assert "A shock reached" in told.reason
    assert not any("moved" in each.sensor_health or "moved" in each.reason for each in reports)


def test_a_sensor_that_the_strike_turned_is_told_afterwards():
    samples = struck(14, 380)
    samples[38_000:] = samples[38_000:, [1, 0, 2]]
    assert "moved" in streamed(samples)[-1].sensor_health


def test_a_shock_just_after_a_dropout_is_told():
    samples = struck(3, 150)
    samples[7000:13_000] = np.nan
    assert [each.shocks for each in streamed(samples)] == [0, 0, 1]


def test_score_tells_of_a_shock_in_the_seconds_after_the_last_whole_minute(tmp_path):
    (tmp_path / "m.swm").write_bytes(model().encoded)
    np.save(tmp_path / "20260701_1200.npy", struck(7, 370)[:38_500])
    options = ("--rate", RATE_HZ, "--unit", "m/s2", "--out", "s.csv", "--report", "s.html")
    said = spanwatch("score", "m.swm", "*.npy", *options, cwd=tmp_path).stdout
    assert "2026-07-01 12:06:10 UTC" in said
    assert "2026-07-01 12:06:10 UTC" in (tmp_path / "s.html").read_text()
    assert pd.read_csv(tmp_path / "s.csv")["shocks"].tolist() == [0] * 6 + [1]
