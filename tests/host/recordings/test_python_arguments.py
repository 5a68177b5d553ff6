"""Recordings as scripts give them, and as loggers pack them."""

import h5py
import numpy as np
import pandas as pd
import pytest

from spanwatch_host.recordings import ReadOptions, from_array, open_recordings
from spanwatch_host.recordings.formats.titles import rate_in
from spanwatch_host.recordings.writing import write_recording
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from spanwatch_shared.errors import InputError
from tests.models import small_bundle


def samples_of(recordings):
    return np.concatenate([block.samples for each in recordings for block in each.blocks()])


def test_options_may_be_spelled_as_on_the_command_line_and_samples_may_be_a_table(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("xyz"))
    write_recording(
        from_array(table, rate_hz=100, unit="m/s2", channels=list(table), start=1.8e9),
        tmp_path / "a.csv",
    )
    options = ReadOptions(channels="z, x", since="2027-01-15T08:00:05")
    assert samples_of(open_recordings(tmp_path / "a.csv", options)) == pytest.approx(
        table[["z", "x"]][500:].to_numpy()
    )


@pytest.mark.parametrize("shape", [(100, 2), (100, 1), (100,)])
def test_a_block_of_the_wrong_width_is_refused(shape):
    with pytest.raises(InputError, match=r"\(samples, 3\)"):
        Detector(small_bundle()).feed(Block(np.zeros(shape), 100.0))


def test_packed_hdf5_is_unpacked(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["z"] = np.array([*range(99), -32768], "i2")
        file["z"].attrs.update(
            {"units": "m/s2", "fs": 100, "scale_factor": 0.5, "add_offset": 1, "_FillValue": -32768}
        )
    expected = [*(1 + np.arange(99) / 2), np.nan]
    assert samples_of(open_recordings(tmp_path / "a.h5"))[:, 0] == pytest.approx(
        expected, nan_ok=True
    )


@pytest.mark.parametrize(
    "title",
    [
        "Sample rate: 1/100 s",
        "dt = 1/100",
        "Scan rate: 6000 samples/min",
        "Sample rate: 6000 per minute",
        "Sample rate: 360000 samples per hour",
        "Sample rate: 100 samples per second",
    ],
)
def test_fractions_and_slow_units_in_a_title(title):
    assert rate_in(title, ".") == pytest.approx(100)
