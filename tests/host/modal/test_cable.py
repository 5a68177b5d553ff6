"""A cable's tension, against closed forms and a finite-element cable."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import spanwatch as sw
from spanwatch_host.modal.cable import NoTension, Tension, find_tension
from spanwatch_host.modal.cable_options import Cable, Ends
from tests.commands import spanwatch
from tests.host.modal.finite_cable import CLAMPED, FiniteCable
from tests.structures import Structure

STAY = FiniteCable()
SHORT = FiniteCable(length_m=25, mass_kg_m=40, tension_kn=2000, bending_kn_m2=400)
BARE = {"rate_hz": 100, "unit": "m/s2"}


def tension(hertz, cable=STAY, ends=Ends.UNKNOWN, error=0.0005):
    hertz = np.array(hertz, dtype=float)
    return find_tension(hertz, error * hertz, Cable(cable.length_m, cable.mass_kg_m, ends))


def pinned_hz(cable, numbers):
    waves = np.pi * np.array(numbers) / cable.length_m
    stiffness = 1000 * (cable.tension_kn * waves**2 + cable.bending_kn_m2 * waves**4)
    return np.sqrt(stiffness / cable.mass_kg_m) / (2 * np.pi)


@pytest.mark.parametrize("cable", [STAY, SHORT])
def test_the_finite_elements_and_the_fit_agree_with_the_pinned_closed_form(cable):
    hertz = pinned_hz(cable, range(1, 13))
    assert cable.modes(12)[0] == pytest.approx(hertz, rel=1e-4)
    found = tension(hertz, cable, Ends.PINNED)
    assert found.kn == pytest.approx(cable.tension_kn, rel=0.002)
    assert found.bending_stiffness_kn_m2 == pytest.approx(cable.bending_kn_m2, rel=0.1)


def test_a_string_has_its_tension_and_shows_no_bending_stiffness():
    found = tension(1.25 * np.arange(1, 9))
    assert found.kn == pytest.approx(60 * 250**2 / 1000, rel=0.005)
    assert found.bending_stiffness_kn_m2 is None


@pytest.mark.parametrize("spring, ends", [(0, Ends.PINNED), (CLAMPED, Ends.CLAMPED)])
def test_unknown_ends_are_covered_and_known_ones_are_exact(spring, ends):
    hertz = replace(SHORT, end_spring=spring).modes(10)[0][2:]
    unknown = tension(hertz, SHORT)
    assert 0.02 * 2000 < abs(unknown.kn - 2000) < 2 * unknown.std_kn < 0.06 * 2000
    known = tension(hertz, SHORT, ends)
    assert known.kn == pytest.approx(2000, rel=0.003)
    assert known.kn == getattr(unknown, f"{ends}_kn")


def test_sag_lifts_the_first_mode_but_not_the_tension():
    taut = FiniteCable(length_m=450, mass_kg_m=100, tension_kn=3500, bending_kn_m2=1500)
    hertz = replace(taut, axial_kn=2.2e6, slope_deg=20).modes(6)[0]
    assert hertz[0] > 1.2 * taut.modes(1)[0][0]
    found = tension(hertz, taut)
    assert found.numbers.tolist() == [1, 2, 3, 4, 5, 6]
    assert found.kn == pytest.approx(3500, rel=0.01)


@pytest.mark.parametrize("cable", [STAY, SHORT])
@pytest.mark.parametrize(
    "numbers",
    [(1, 2, 3), (3, 4, 5, 6), (3, 5, 7, 9, 11), (1, 2, 4, 5, 7, 8), (7, 8, 9, 11, 12, 13, 14)],
)
def test_modes_keep_their_numbers_when_others_are_missing(cable, numbers):
    assert tuple(tension(pinned_hz(cable, numbers), cable).numbers) == numbers


def test_deck_modes_and_a_twin_get_no_number_in_whatever_order():
    hertz = pinned_hz(STAY, range(3, 11))
    found = tension([*hertz, 0.45, 1.81, 4.2, 1.006 * hertz[3]])
    assert found.numbers.tolist() == [*range(3, 11), 0, 0, 0, 0]


@pytest.mark.parametrize(
    "hertz", [[2.4], [2.4, 3.6], [1.2, 4.8, 10.8, 19.2], [3.86, 4.9, 9.76, 10.3, 12.4]]
)
def test_a_beam_a_deck_or_too_few_modes_have_no_tension(hertz):
    assert "no cable's" in tension(hertz).reason


def test_random_peaks_are_seldom_a_cable():
    rng = np.random.default_rng(0)
    found = [tension(rng.uniform(1, 20, rng.integers(3, 9))) for _ in range(30)]
    assert sum(isinstance(each, Tension) for each in found) <= 1


def test_high_modes_that_fit_two_numberings_are_called_ambiguous():
    found = tension(pinned_hz(STAY, range(20, 28)), error=0.002)
    assert isinstance(found, NoTension)
    assert "ambiguous" in found.reason


def test_two_cables_in_one_signal_give_no_tension():
    hertz = [*pinned_hz(STAY, range(1, 11)), *1.37 * pinned_hz(STAY, range(1, 7))]
    assert isinstance(tension(hertz), NoTension)


def test_even_modes_alone_are_not_taken_for_four_times_the_tension():
    cable = replace(STAY, tension_kn=4500)
    assert "ambiguous" in tension(pinned_hz(cable, [4, 6, 8, 10, 12])).reason


def test_a_length_that_no_steel_allows_is_marked():
    hertz = pinned_hz(STAY, range(1, 13))
    assert not tension(hertz).is_past_steel
    assert tension(hertz, replace(STAY, length_m=328)).is_past_steel


def test_tension_at_other_times_holds_whichever_modes_show():
    cable = replace(SHORT, end_spring=CLAMPED)
    found = tension([*cable.modes(8)[0], 7.0], cable, Ends.CLAMPED)
    rows = np.tile([*replace(cable, tension_kn=1600).modes(8)[0], 7.0], (4, 1))
    rows[1, :5] = np.nan
    rows[2, 2:] = np.nan
    rows[3, :8] = np.nan
    kn, std_kn = found.at(rows)
    assert kn == pytest.approx([1600, 1600, 1600, np.nan], rel=0.005, nan_ok=True)
    assert std_kn[0] < std_kn[1]


def test_every_output_has_the_tension_of_a_signal_without_its_first_two_modes(tmp_path):
    cable = replace(STAY, end_spring=CLAMPED, axial_kn=1.3e6, slope_deg=30)
    np.save(tmp_path / "stay.npy", cable.signal(np.random.default_rng(0), deck_hz=[1.8]))
    words = "stay.npy --rate 100 --unit m/s2 --cable-length 100 --cable-mass 60 --json --out m.csv"
    done = spanwatch("modes", *words.split(), "--report", "m.html", "--name", "N<7>", cwd=tmp_path)
    figures = json.loads(done.stdout)
    kn = figures["cable"]["tension_kn"]
    assert kn == pytest.approx(3500, rel=0.02)
    assert [mode["cable_mode"] for mode in figures["modes"]] == [None, *range(3, 13)]
    assert set(pd.read_csv(tmp_path / "m.csv")["tension_kn"]) == {kn}
    page = (tmp_path / "m.html").read_text()
    assert f"Tension: {kn:,.0f} ± " in page
    assert "<h1>N&lt;7&gt;</h1>" in page


def test_a_loss_of_tension_is_given_against_the_healthy_cable():
    rng = np.random.default_rng(1)
    slack = replace(STAY, tension_kn=2800).signal(rng)
    modes = sw.identify_modes(
        slack, against=STAY.signal(rng), cable_length_m=100, cable_mass_kg_m=60, **BARE
    )
    assert abs(modes.tension_kn - 2800) < 2 * modes.tension_std_kn
    assert modes.summary["cable"]["tension_change"] == pytest.approx(-0.2, abs=0.01)


def test_a_deck_keeps_its_modes_and_says_why_it_has_no_tension(tmp_path):
    modes = sw.identify_modes(Structure().samples(5), cable_length_m=30, cable_mass_kg_m=60, **BARE)
    assert modes.tension_kn is None
    assert modes.to_frame()["tension_kn"].isna().all()
    assert "Tension: Cannot tell. The peaks are no cable's" in repr(modes)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"cable_length_m": 100}, "needs both"),
        ({"cable_ends": "pinned"}, "needs both"),
        ({"cable_length_m": np.nan, "cable_mass_kg_m": 60}, "length is nan"),
        ({"cable_length_m": 100, "cable_mass_kg_m": 0}, "mass is 0"),
        ({"cable_length_m": 100, "cable_mass_kg_m": 60, "cable_ends": "fixed"}, "pinned, clamped"),
    ],
)
def test_a_cable_that_cannot_be_is_refused_before_anything_is_read(options, words):
    with pytest.raises(sw.InputError, match=words):
        sw.identify_modes("missing.csv", **options)
