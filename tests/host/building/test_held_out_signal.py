"""The held-out windows' signal, read a second time."""

from dataclasses import replace

import numpy as np
import pytest

from spanwatch_host.building.held_out_signal import held_out_signal
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from tests.structures import JUNE, RATE_HZ, Structure, recorded


@pytest.mark.parametrize(
    ("lengths_min", "starts_s"),
    [((30, 1), (0, 36)), ((15, 15, 15), (0, 20, 40)), ((15, 15, 15), (0, 900, 1800))],
    ids=["one inside another", "each over the last", "each after the last"],
)
def test_the_signal_is_that_of_the_windows_however_a_nodes_captures_are_dated(
    lengths_min, starts_s
):
    parts = [Structure().samples(minutes, seed) for seed, minutes in enumerate(lengths_min)]
    captures = [
        replace(recorded(samples, JUNE + start_s), node="pier-2")
        for samples, start_s in zip(parts, starts_s, strict=True)
    ]
    signal = held_out_signal(prepare(captures, Plan(), np.random.default_rng(0)))

    start = round((signal.windows[0].window.minutes[0].end_s - 60) * RATE_HZ)
    stop = round(signal.windows[-1].window.minutes[-1].end_s * RATE_HZ)
    [piece] = signal.pieces
    np.testing.assert_array_equal(piece.block.samples, np.concatenate(parts)[start:stop])
