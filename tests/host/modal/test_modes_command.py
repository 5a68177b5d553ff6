"""`spanwatch modes` and `spanwatch.identify_modes`, on a simulated beam with nine sensors."""

import json

import numpy as np
import pandas as pd
import pytest
from pyuff import UFF

import spanwatch as sw
from benchmarks.place import record
from spanwatch_host.modal.positions import SensorPosition, sensors_at
from spanwatch_host.simulation.beam import Beam, Damage, find_modes
from tests.commands import spanwatch
from tests.host.modal.signals import cable, cable_hz
from tests.structures import Structure

BARE = {"rate_hz": 100, "unit": "m/s2"}
POSITIONS_M = [5.5, 11, 16.5, 29.5, 37, 44.5, 58.25, 64.5, 70.75]


def samples(seed, minutes, damage=None):
    recording = record(Beam(damage=damage), np.full(8, 0.015), minutes, np.random.default_rng(seed))
    return np.concatenate([block.samples for block in recording.blocks()])


def test_the_damaged_span_is_named_and_every_output_agrees(tmp_path):
    for name, half in zip(("a.npy", "b.npy"), np.split(samples(0, 40), 2), strict=True):
        np.save(tmp_path / name, half)
    np.save(tmp_path / "today.npy", samples(1, 40, Damage(0.2, 3, (0.44, 0.56))))
    rows = [
        f"CH{n + 1};{str(x).replace('.', ',')};<{'ABC'[n // 3]}>" for n, x in enumerate(POSITIONS_M)
    ]
    (tmp_path / "sensors.csv").write_text("\n".join(["Channel;x [m];Span", *reversed(rows)]))
    words = "today.npy --against a.npy b.npy --rate 100 --unit m/s2 --positions sensors.csv --json"
    done = spanwatch(
        "modes",
        *words.split(),
        "--out",
        "m.csv",
        "--out",
        "m.uff",
        "--report",
        "m.html",
        cwd=tmp_path,
    )
    figures = json.loads(done.stdout)
    assert (figures["minutes"], figures["most_changed"][0], figures["span"]) == (40, "ch8", "<C>")
    hertz, changes = (
        np.array([mode[name] for mode in figures["modes"]]) for name in ("frequency_hz", "change")
    )
    true = (
        find_modes(Beam(damage=Damage(0.2, 3, (0.44, 0.56)))).frequencies_hz
        / find_modes(Beam()).frequencies_hz
        - 1
    )
    assert changes - changes.mean() == pytest.approx(true[:7] - true[:7].mean(), abs=0.004)

    table = pd.read_csv(tmp_path / "m.csv")
    assert table["frequency_hz"].tolist() == hertz.tolist()
    _, nodes, *modes = UFF(str(tmp_path / "m.uff")).read_sets()
    assert nodes["x"] == pytest.approx(POSITIONS_M)
    for mode, row, uff in zip(
        figures["modes"], table.filter(like="shape_").to_numpy(), modes, strict=True
    ):
        assert [uff["freq"], uff["modal_damp_vis"]] == pytest.approx(
            [mode["frequency_hz"], mode["damping"]], rel=0.005
        )
        assert [*uff["r3"], *row] == pytest.approx(2 * mode["shape"], abs=1e-5)
    page = (tmp_path / "m.html").read_text()
    assert "Near ch8, span &lt;C&gt;, at 64.5 m" in page
    assert all(
        f"<h2>{title}</h2>" in page
        for title in ("Spectra", "Stabilisation diagram", "Shapes", "MAC matrix")
    )


def test_a_healthy_day_names_no_place():
    modes = sw.identify_modes(samples(2, 30), against=samples(3, 30), **BARE)
    assert (modes.most_changed, modes.summary["changed"]) == ([], False)
    assert modes.to_frame()["mac"].min() > 0.99


def test_one_channel_follows_a_mode_that_drops_alone_but_shows_no_place(tmp_path):
    damaged, healthy = (
        Structure().times(0.92, 1, 1, 1).samples(20)[:, 2],
        Structure().samples(20, 1)[:, 2],
    )
    modes = sw.identify_modes(damaged, against=healthy, **BARE)
    assert modes.to_frame()["change"].tolist() == pytest.approx([-0.08, 0, 0, 0], abs=0.01)
    assert modes.summary["changed"]
    assert "One channel cannot show a place" in repr(modes)
    modes.save(tmp_path / "m.html")


@pytest.mark.parametrize("ratio, changed", [(0.9, True), (0.75, True), (0.98, False)])
def test_a_cable_that_loses_tension_has_changed_in_every_mode(ratio, changed):
    hertz = cable_hz(1.1, 12)
    modes = sw.identify_modes(
        cable(ratio * hertz, minutes=10), against=cable(hertz, minutes=10, seed=1), **BARE
    )
    assert modes.to_frame()["change"].tolist() == pytest.approx([ratio - 1] * 12, abs=0.005)
    assert (modes.summary["changed"], modes.most_changed) == (changed, [])


@pytest.mark.parametrize("channels", [[0, 1, 2], [2]])
def test_a_mode_that_drops_past_its_neighbour_is_a_change(channels):
    healthy, damaged = (
        Structure(hertz=(3.0, 7.0, third_hz, 12.0), damping=(0.005,) * 4).samples(20, seed)[
            :, channels
        ]
        for seed, third_hz in enumerate((7.3, 6.75))
    )
    modes = sw.identify_modes(damaged, against=healthy, **BARE)
    assert modes.summary["changed"]
    assert "no more than their scatter" not in repr(modes)


def test_a_triaxial_sensor_is_one_node_with_its_directions(tmp_path):
    (tmp_path / "s.csv").write_text("name,x,z,direction\nch1,4,1,-z\nch2,4,1,+X\nch3,4,1,y\n")
    modes = sw.identify_modes(Structure().samples(5), positions=tmp_path / "s.csv", **BARE)
    modes.save(tmp_path / "m.unv")
    _, nodes, first, *_ = UFF(str(tmp_path / "m.unv")).read_sets()
    assert (nodes["x"], nodes["z"]) == ([4], [1])
    assert np.ravel([first["r1"], first["r2"], first["r3"]]) == pytest.approx(
        [0.2, 0.5, -1], abs=0.03
    )


@pytest.mark.parametrize(
    "table, message",
    [
        ("channel,x (ft)\na,1\nb,2", "needs channel and x, in metres"),
        ("channel,x,y (mm)\na,1,5\nb,2,5", "Give positions in metres"),
        ("channel,x\na,1", "no position for b"),
        ("channel,x\na,1\nb,", "line 3: x is ''"),
        ("channel,x\na,1\na,2\nb,3", "line 3: a is listed twice"),
        ("channel,x,direction\na,1,up\nb,2,z", "line 2: the direction is 'up'"),
    ],
)
def test_a_bad_table_of_positions_names_its_fault(tmp_path, table, message):
    (tmp_path / "s.csv").write_text(table)
    with pytest.raises(sw.InputError, match=message):
        sensors_at(tmp_path / "s.csv", ["a", "b"])


def test_positions_are_in_order_or_by_name():
    assert (
        sensors_at([1, 2], "ab")
        == sensors_at({"B": 2, "a": 1}, "ab")
        == [SensorPosition(1), SensorPosition(2)]
    )
    with pytest.raises(sw.InputError, match="3 numbers, for 2 channels"):
        sensors_at([1, 2, 3], "ab")
