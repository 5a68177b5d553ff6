"""A converted recording, played by a node."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from spanwatch_edge.config import Config
from spanwatch_edge.sources.choice import open_source
from spanwatch_host.recordings import from_frame
from spanwatch_host.recordings.writing import write_replay
from spanwatch_shared.errors import InputError
from tests.services import wait_for

START = 1778781600


def convert(path, seconds, start=START):
    numbers = np.arange(len(seconds))
    columns = {
        "x (g)": np.sin(numbers),
        "z (mg)": np.cos(numbers),
        "strain (με)": numbers % 7,
        "temperature": 4.5,
    }
    times = pd.to_datetime(start + seconds, unit="s") if start else seconds
    write_replay([from_frame(pd.DataFrame({"time": times, **columns}))], path)
    return path


def play(path, **settings):
    with closing(open_source(Config(**{"replay": path, "speed": 0, **settings}))) as source:
        return source.layout, [block for block in iter(source.read, None) if len(block.samples)]


@pytest.mark.parametrize("speed", [0, 5000])
def test_names_units_dates_gaps_and_other_measurements_are_kept(tmp_path, speed):
    seconds = np.r_[0:5000, 5250:9000, 1_000_000:1_002_000] / 125
    layout, blocks = play(convert(tmp_path / "a.npy", seconds), keep_dates=True, speed=speed)
    assert (layout.channels, layout.rate_hz, layout.others) == (["x", "z"], 125, ("strain (με)",))
    numbers = np.arange(len(seconds))
    expected = np.column_stack([np.sin(numbers), np.cos(numbers) / 1000]) * 9.80665
    np.testing.assert_allclose(
        np.concatenate([block.samples for block in blocks]), expected, rtol=1e-6
    )
    np.testing.assert_array_equal(
        np.concatenate([block.others["strain (με)"] for block in blocks]), numbers % 7
    )
    times = np.concatenate([block.time + np.arange(len(block.samples)) / 125 for block in blocks])
    np.testing.assert_allclose(times - START, seconds, atol=1e-4)
    assert [block.lost for block in blocks if block.lost] == [250, 1]
    assert {block.temperature_c for block in blocks} == {4.5}


def test_dates_are_kept_only_when_asked_for(tmp_path):
    assert {block.time for block in play(convert(tmp_path / "a.npy", np.arange(500) / 100))[1]} == {
        None
    }


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keep_dates": True}, "has no dates"),
        ({"rate": 200}, "sampled at 100 Hz"),
        ({"channels": ["y"]}, "not y"),
    ],
)
def test_settings_that_the_file_belies_are_refused(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        play(convert(tmp_path / "a.npy", np.arange(500) / 100, start=None), **settings)


def test_another_format_is_refused_with_the_command_that_converts_it(tmp_path):
    (tmp_path / "a.csv").write_text("z\n1\n")
    with pytest.raises(InputError, match="spanwatch convert"):
        play(tmp_path / "a.csv")


def test_the_other_columns_of_lines_are_not_scaled_and_are_no_channels():
    names, command = (
        ["strain", "x", "joint (mm)", "wind side (g)"],
        "sh -c 'echo 7,1000,2.5,2; sleep 60'",
    )
    with closing(
        open_source(Config(command=command, channels=names, rate=100, unit="mg"))
    ) as source:
        block = wait_for(lambda: len((block := source.read()).samples) and block)
    assert source.layout.channels == ["x", "wind side"]
    np.testing.assert_allclose(block.samples, [[9.80665, 19.6133]])
    assert {name: values.tolist() for name, values in block.others.items()} == {
        "strain": [7],
        "joint (mm)": [2.5],
    }
