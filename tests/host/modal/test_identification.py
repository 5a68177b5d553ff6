"""Against structures whose modes are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, iirpeak, lfilter, sosfilt

from spanwatch_host.modal.identification import identify
from spanwatch_host.modal.loads import LoadKind
from spanwatch_host.modal.matching import mac
from spanwatch_host.modal.mode_sets import find_mode_set
from spanwatch_host.modal.pooling import pool
from spanwatch_host.recordings import from_array
from spanwatch_shared.errors import InputError
from tests.host.modal.signals import cable, cable_hz, joined_records
from tests.structures import RATE_HZ, SHAPES, Structure, recorded, wave


def found(samples):
    return identify(pool([recorded(samples)]).spectra)


def hertz(each):
    return [one.frequency_hz for one in each]


@pytest.mark.parametrize(
    "structure, minutes",
    [
        (Structure(), 40),
        (Structure(damping=(0.003, 0.005, 0.04, 0.015)), 60),
        (Structure(load="hits"), 2),
        (Structure(load="trains"), 120),
        (Structure(hertz=(0.6, 4.4, 4.55, 30)), 90),
    ],
    ids=["traffic", "ringing", "hits", "trains", "slow, close and fast"],
)
def test_frequencies_damping_and_shapes_are_the_true_ones(structure, minutes):
    modes = found(structure.samples(minutes)).modes
    assert hertz(modes) == pytest.approx(structure.hertz, rel=0.005)
    assert [mode.damping for mode in modes] == pytest.approx(structure.damping, rel=0.3)
    assert mac(np.array([mode.shape for mode in modes]), np.array(SHAPES)).diagonal().min() > 0.99


@pytest.mark.parametrize("rate_hz", [10, 5000])
def test_any_sample_rate_gives_the_same_modes(rate_hz):
    recording = from_array(Structure().samples(30), rate_hz=rate_hz, unit="g")
    assert find_mode_set([recording]).frequencies_hz * RATE_HZ / rate_hz == pytest.approx(
        Structure().hertz, rel=0.005
    )


@pytest.mark.parametrize("minutes, channels", [(1, 6), (4, 1), (20, 3)])
@pytest.mark.parametrize("kind", ["white", "red", "in bursts"])
def test_noise_has_no_modes(kind, minutes, channels):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(6000 * minutes, channels))
    if kind == "red":
        noise = lfilter([1], [1, -0.97], noise @ rng.normal(size=(channels, channels)), axis=0)
    elif kind == "in bursts":
        noise *= rng.lognormal(size=30 * minutes).repeat(200)[:, None]
    with pytest.raises(InputError, match="only sensor noise"):
        find_mode_set([recorded(noise)])


@pytest.mark.parametrize(
    "load_hz, options, kind, minutes",
    [
        (1.7, {}, LoadKind.TONE, 3),
        (5.6, {"on_s": 300}, LoadKind.TONE, 20),
        (1.85, {"wander_hz": 0.05}, LoadKind.PACE, 40),
    ],
    ids=["pump", "pump that stops", "walkers"],
)
def test_a_load_is_named_and_is_no_mode(load_hz, options, kind, minutes):
    identified = found(wave(Structure().samples(minutes), load_hz, 1, **options))
    assert hertz(identified.modes) == pytest.approx(Structure().hertz, rel=0.015)
    assert (identified.loads[0].frequency_hz, identified.loads[0].kind) == (
        pytest.approx(load_hz, rel=0.03),
        kind,
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_swell_of_waves_is_no_mode_and_a_slow_mode_is_no_swell(seed):
    samples = Structure().samples(40, seed)
    swell = sosfilt(
        butter(2, [0.17, 0.23], "bandpass", fs=RATE_HZ, output="sos"),
        np.random.default_rng(seed).normal(size=samples.shape),
        axis=0,
    )
    assert hertz(found(samples + swell * samples.std() / swell.std()).modes) == pytest.approx(
        Structure().hertz, rel=0.01
    )
    slow = Structure(hertz=(0.25, 0.6, 4, 9), damping=(0.03, 0.03, 0.02, 0.02))
    assert hertz(found(slow.samples(60, seed)).modes) == pytest.approx(slow.hertz, rel=0.02)


@pytest.mark.parametrize(
    "first_hz, count, options",
    [
        (1.14, 12, {}),
        (0.45, 20, {}),
        (0.94, 12, {}),
        (1.3, 12, {"places": (0.04,)}),
        (1.0, 12, {"damping": 0.012}),
        (0.9, 12, {"damping": 0.001, "seed": 102}),
        (1.05, 12, {"rate_hz": 40}),
    ],
    ids=[
        "twelve",
        "twenty",
        "one past an octave",
        "one channel",
        "with a damper",
        "bare",
        "slow logger",
    ],
)
def test_every_mode_of_a_long_cable_is_found_with_its_scatter(first_hz, count, options):
    true_hz = cable_hz(first_hz, count)
    samples = cable(true_hz, minutes=20, **options)
    modes = find_mode_set([from_array(samples, rate_hz=options.get("rate_hz", RATE_HZ), unit="g")])
    assert modes.frequencies_hz == pytest.approx(true_hz, rel=0.005)
    assert (modes.scatter.frequencies_hz < 0.005 * true_hz).all()
    assert not modes.identification.loads


@pytest.mark.parametrize("length", [410, 819, 1024])
def test_the_rhythm_of_joined_records_makes_no_mode(length):
    samples = joined_records(Structure().hertz, SHAPES, length=length)
    assert hertz(found(samples).modes) == pytest.approx(Structure().hertz, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_tone_whose_strength_varies_is_no_mode(seed):
    samples = Structure().samples(30, seed)
    strength = np.random.default_rng(seed).lognormal(0, 0.7, 6).repeat(len(samples) // 6)
    tone = 2e-4 * strength * np.sin(2 * np.pi * 0.9 * np.arange(len(samples)) / RATE_HZ)
    identified = found(samples + tone[:, None] * [1, 0.6, 0.4])
    assert hertz(identified.modes) == pytest.approx(Structure().hertz, rel=0.01)
    assert hertz(identified.loads) == pytest.approx([0.9], rel=0.01)


def test_a_sine_with_no_noise_is_no_mode():
    assert not found(np.sin(0.3 * np.arange(30_000))).modes


def test_a_short_record_of_a_lightly_damped_mode_is_seldom_taken_for_a_machine():
    forces = np.random.default_rng(0).normal(size=(20, 60_000))
    ringing = lfilter(*iirpeak(1.2, 0.5 / 0.002, RATE_HZ), forces)[:, -24_000:]
    assert (
        sum(
            bool(found(each + 1e-3 * np.roll(force, 7)[:24_000]).loads)
            for each, force in zip(ringing, forces, strict=True)
        )
        <= 1
    )


def test_spikes_gaps_gravity_and_a_loud_channel_move_no_mode():
    samples = Structure().samples(30)
    spoilt = samples * [1, 1000, 1] + [0, 0, 9.8]
    spoilt[5000::40_000, 0], spoilt[70_000:71_000] = 50, np.nan
    assert hertz(found(spoilt).modes) == pytest.approx(hertz(found(samples).modes), rel=0.002)


def test_a_dead_channel_is_named():
    with pytest.raises(InputError, match=r"ch2.*`channels`"):
        find_mode_set([recorded(Structure().samples(2) * [1, 0, 1])])


@pytest.mark.parametrize("minutes", [3, 15])
def test_standard_errors_are_the_scatter_of_repeated_recordings(minutes):
    structure = replace(Structure(), hertz=(3.1, 4.4), damping=(0.015, 0.012), shapes=SHAPES[:2])
    sets = [find_mode_set([recorded(structure.samples(minutes, seed))]) for seed in range(12)]
    for name in ("frequencies_hz", "damping", "shapes"):
        values = np.array([getattr(each, name) for each in sets])
        errors = np.array([getattr(each.scatter, name) for each in sets])
        assert 0.5 < np.sqrt(np.mean(errors**2) / values.var(axis=0, ddof=1).mean()) < 2, name
