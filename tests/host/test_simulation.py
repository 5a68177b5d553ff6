import numpy as np
import pytest
from scipy.signal import welch

from spanwatch_host.simulation import Beam, Damage, Scene, simulate
from spanwatch_host.simulation.beam import find_modes
from spanwatch_shared.errors import InputError
from tests.models import signal


def theory_hz(beam, roots):
    return (
        np.square(roots)
        / (2 * np.pi * beam.spans_m[0] ** 2)
        * np.sqrt(beam.stiffness_nm2 / beam.mass_kg_m)
    )


@pytest.mark.parametrize(
    "count, roots",
    [
        (1, [np.pi, 2 * np.pi, 3 * np.pi]),
        (2, [np.pi, 3.9266, 2 * np.pi, 7.0686]),
        (3, [np.pi, 3.5564, 4.2975]),
    ],
)
def test_equal_spans_have_the_frequencies_of_beam_theory(count, roots):
    beam = Beam(spans_m=(25.0,) * count)
    assert find_modes(beam).frequencies_hz[: len(roots)] == pytest.approx(
        theory_hz(beam, roots), rel=2e-4
    )


def test_a_loss_of_stiffness_lowers_the_modes_that_bend_there():
    sound = find_modes(Beam(spans_m=(25.0,))).frequencies_hz
    everywhere = find_modes(Beam(spans_m=(25.0,), damage=Damage(0.19, 1, (0, 1)))).frequencies_hz
    middle = find_modes(Beam(spans_m=(25.0,), damage=Damage(0.02, 1, (0.45, 0.55)))).frequencies_hz
    assert everywhere == pytest.approx(0.9 * sound)
    assert 1 - middle[:2] / sound[:2] == pytest.approx([0.002, 0], abs=1e-4)


def test_the_signal_rings_at_the_first_mode_under_uneven_traffic_and_over_its_noise():
    hertz, density = welch(signal(20, noise_ug=25.0)[:, 0], 100, nperseg=4096)
    assert hertz[density[hertz < 5.5].argmax()] == pytest.approx(
        find_modes(Beam()).frequencies_hz[0], rel=0.01
    )
    assert np.sqrt(density[(hertz > 0.2) & (hertz < 1)].mean()) == pytest.approx(
        25 * 9.80665e-6, rel=0.1
    )
    loudness = signal(20)[:, 0].reshape(-1, 500).std(axis=1)
    assert loudness.max() > 20 * loudness.min()


def test_less_than_a_sample_is_refused():
    with pytest.raises(InputError, match="for some minutes"):
        simulate(Scene(), 1e-5, 0)


def test_a_seed_repeats_and_another_does_not():
    first, again, other = (next(simulate(Scene(), 1, seed).blocks()).samples for seed in (1, 1, 2))
    assert (first == again).all() and not np.allclose(first, other)
