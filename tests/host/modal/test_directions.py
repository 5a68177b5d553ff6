"""A direction that the input states reaches the exported shapes."""

import numpy as np
import pytest
from pyuff import UFF, prepare_58

import spanwatch as sw
from spanwatch_host.modal.directions import direction_in
from spanwatch_shared.errors import InputError
from tests.structures import Structure

RATE_HZ = 100
SWAY = Structure().samples(8)[:, 2]
SWAY = SWAY - SWAY.mean()
NOISE = np.random.default_rng(0).normal(0, 0.02 * SWAY.std(), (4, len(SWAY)))


def write_uff(path, functions, times=None, **layout):
    """`functions` has each one's node, direction and samples."""
    sets = [
        prepare_58(
            func_type=1,
            rsp_node=node,
            rsp_dir=direction,
            ref_node=0,
            ref_dir=0,
            data=samples,
            x=np.arange(len(samples)) / RATE_HZ if times is None else times,
            abscissa_spacing=int(times is None),
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=12,
            ordinate_axis_units_lab="m/s2",
            orddenom_spec_data_type=0,
            **({"binary": 1, "ord_data_type": 4} | layout),
        )
        for node, direction, samples in functions
    ]
    UFF(str(path)).write_sets(sets, mode="add", force_double=False)
    return path


def exported(folder, source, **options):
    sw.identify_modes(source, **options).save(folder / "modes.uff")
    _, nodes, first, *_ = UFF(str(folder / "modes.uff")).read_sets()
    shape = np.array([first["r1"], first["r2"], first["r3"]])
    return nodes, shape / shape[2, 0]


@pytest.mark.parametrize("positions", [None, [5, 5, 10, 15]])
def test_nodes_axes_and_signs_of_a_uff_file_reach_the_export(tmp_path, positions):
    shares = np.array([0.7, 0.3, -1.0, 0.7])[:, None]
    samples = shares * SWAY + NOISE
    functions = zip([101, 101, 205, 310], [3, 2, -3, 3], samples, strict=True)
    source = write_uff(tmp_path / "in.uff", functions)
    nodes, shape = exported(tmp_path, source, positions=positions)
    assert list(nodes["node_nums"]) == [101, 205, 310]
    assert list(nodes["x"]) == ([5, 10, 15] if positions else [0, 1, 2])
    np.testing.assert_allclose(0.7 * shape, [[0, 0, 0], [0.3, 0, 0], [0.7, 1, 0.7]], atol=0.02)


def test_a_rotation_is_never_exported_as_a_translation(tmp_path):
    functions = zip([1, 2, 3], [3, 5, -3], SWAY + NOISE[:3], strict=True)
    source = write_uff(tmp_path / "in.uff", functions)
    nodes, _ = exported(tmp_path, source)
    assert list(nodes["node_nums"]) == [1, 3]
    with pytest.raises(InputError, match=r"2\+RY is a rotation"):
        exported(tmp_path, source, channels="1+Z,2+RY")


def test_a_tables_direction_overrules_the_name(tmp_path):
    source = write_uff(tmp_path / "in.uff", [(1, 3, SWAY + NOISE[0]), (2, -3, SWAY + NOISE[1])])
    (table := tmp_path / "sensors.csv").write_text("channel,x,direction\n1+Z,5,\n2-Z,9,y\n")
    _, shape = exported(tmp_path, source, positions=table)
    np.testing.assert_allclose(shape, [[0, 0], [0, 1], [1, 0]], atol=0.02)


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        ("2-Z", "-z"),
        ("12+X (3)", "x"),
        ("deck-y", "y"),
        ("accX", "x"),
        ("ax", "x"),
        ("north/z", "z"),
        ("PIER.00.HNE", "x"),
        ("HNN", "y"),
        ("deck:-Z", "-z"),
        ("-y", "-y"),
        ("pier +X", "x"),
        ("ONE", None),
        ("apex", None),
        ("STAY", None),
        ("ch1", None),
    ],
)
def test_only_a_whole_word_or_a_code_states_a_direction(name, direction):
    assert direction_in(name) == direction


@pytest.mark.parametrize(("binary", "precision"), [(0, 2), (0, 4), (1, 4)])
def test_uff_with_a_time_for_each_sample_is_read_if_they_are_even(tmp_path, binary, precision):
    times = 3 + 0.08 * np.arange(301)
    functions = [(1, 3, NOISE[0, :301]), (2, 3, NOISE[1, :301])]
    layout = {"binary": binary, "ord_data_type": precision}
    [recording] = sw.read(write_uff(tmp_path / "a.uff", functions, times, **layout))
    assert recording.rate_hz == 12.5
    np.testing.assert_allclose(next(recording.blocks()).samples, NOISE[:2, :301].T, rtol=1e-5)

    times[200:] += 0.4
    with pytest.raises(InputError, match=r"1\+Z .* unevenly spaced, .* sample 200"):
        sw.read(write_uff(tmp_path / "b.uff", functions, times, **layout))
