"""Peak particle velocity against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from spanwatch_shared.signal.units import GRAVITY


def measured(acceleration, rate_hz=100.0):
    """Each minute's velocity in mm/s and its frequency, with gravity and a weaker channel beside it."""
    detector, samples = (
        Detector(None),
        np.column_stack([0.5 * acceleration, acceleration + GRAVITY]),
    )
    reports = detector.feed(Block(samples, rate_hz)) + detector.pause(0)
    return np.array([(report.ppv_mm_s, report.ppv_hz) for report in reports], dtype=float)


def sine(hertz, seconds=120, rate_hz=100.0, phase=0.0):
    """The acceleration of a velocity of 1 mm/s."""
    return (
        2e-3
        * np.pi
        * hertz
        * np.cos(2 * np.pi * hertz * np.arange(0, seconds, 1 / rate_hz) + phase)
    )


def burst(hertz, at_s):
    """The derivative of a velocity of 5 mm/s × exp(-t²/2σ²) × cos ωt."""
    t, omega, sigma = np.arange(0, 120, 0.01) - at_s, 2 * np.pi * hertz, 2 / hertz
    return (
        -5e-3
        * np.exp(-(t**2) / (2 * sigma**2))
        * (omega * np.sin(omega * t) + t / sigma**2 * np.cos(omega * t))
    )


@given(st.floats(2, 35), st.floats(0, 6.28), st.sampled_from([99.7, 100.0, 250.0]))
def test_a_sine_has_its_amplitude_over_omega_from_the_first_minute_on(hertz, phase, rate_hz):
    found = measured(sine(hertz, 120, rate_hz, phase), rate_hz)
    assert found == pytest.approx(np.array([[1, hertz]] * 2), rel=0.03)


def test_one_hertz_passes_as_a_butterworth_filter_passes_it():
    assert measured(sine(1))[1] == pytest.approx([1 / np.sqrt(1 + 0.5**4), 1], rel=0.01)


@pytest.mark.parametrize(
    "hertz, at_s", [(8, 30.0), (25, 30.005), (25, 0.4), (12, 59.98), (12, 60.02)]
)
def test_a_burst_is_found_between_samples_at_the_start_and_between_minutes(hertz, at_s):
    found = measured(burst(hertz, at_s))
    assert found[np.nanargmax(found[:, 0])] == pytest.approx([5, hertz], rel=0.01)


def test_the_frequency_is_that_of_the_peak_and_not_of_the_whole_minute():
    assert measured(burst(10, 90) + sine(3) / 2)[1, 1] == pytest.approx(10, rel=0.01)


def test_drift_and_lost_samples_add_no_velocity():
    acceleration = sine(4, 180) + np.linspace(0, 2e-3, 18000)
    acceleration[7003:7500], acceleration[13001::250] = np.nan, 9e37
    assert measured(acceleration)[:, 0] == pytest.approx([1, 1, 1], rel=0.02)


@pytest.mark.parametrize("acceleration", [np.full(6000, np.nan), np.zeros(6000), sine(4, 2)])
def test_no_signal_has_no_velocity(acceleration):
    assert np.isnan(measured(acceleration)).all()


def pulse(hertz, cycles, rate_hz, at_s=30.0):
    """The acceleration of a velocity that starts at once and dies away over so many cycles. Its peak is 10 mm/s."""
    since = np.maximum(np.arange(0, 60, 1 / rate_hz) - at_s, 0)
    velocity = np.exp(-since * hertz / cycles) * np.sin(2 * np.pi * hertz * since)
    spectrum = np.fft.rfft(0.01 * velocity / np.abs(velocity).max())
    return np.fft.irfft(2j * np.pi * np.fft.rfftfreq(len(since), 1 / rate_hz) * spectrum)


@pytest.mark.parametrize("cycles", [1, 3, 10])
@pytest.mark.parametrize(("event_hz", "hum_hz"), [(8, 49), (49, 8), (3, 25), (60, 16), (12, 33)])
@pytest.mark.parametrize("phase", [0, 2, 4])
def test_the_frequency_is_the_events_and_not_a_hums(event_hz, hum_hz, cycles, phase):
    signal = pulse(event_hz, cycles, 250.0) + 2 * sine(hum_hz, 60, 250.0, phase)
    [(_, hertz)] = measured(signal, 250.0)
    assert hertz == pytest.approx(event_hz, rel=0.1)


@pytest.mark.parametrize(("event_hz", "hum_hz"), [(8, 49), (49, 8)])
@pytest.mark.parametrize("phase", [0, 2, 4])
def test_a_hum_of_most_of_a_sharp_events_height_does_not_count(event_hz, hum_hz, phase):
    signal = pulse(event_hz, 1, 250.0) + 6 * sine(hum_hz, 60, 250.0, phase)
    [(_, hertz)] = measured(signal, 250.0)
    assert hertz == pytest.approx(event_hz, rel=0.25)


@pytest.mark.parametrize("hertz", [0.5, 0.7, 1, 1.2, 1.5])
@pytest.mark.parametrize("phase", [0, 0.8, 1.6, 2.4])
def test_a_slow_swing_has_no_higher_peak_in_the_first_minute(hertz, phase):
    first, second = measured(sine(hertz, phase=phase))
    assert first == pytest.approx(second, rel=0.05)
