import os
import time
from contextlib import closing

import numpy as np
import pytest

from spanwatch_edge.config import Config
from spanwatch_edge.sources import temperature
from spanwatch_edge.sources.choice import open_source
from spanwatch_edge.sources.temperature import read_temperature_file
from spanwatch_shared.detector import Detector
from spanwatch_shared.errors import InputError
from tests.services import wait_for

ONE_WIRE = "{0} : crc=57 {1}\n{0} t={2}\n"
SCRATCHPAD = "72 01 4b 46 7f ff 0e 10 57"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("w1_slave", ONE_WIRE.format(SCRATCHPAD, "YES", -1250), -1.25),
        ("temperature", "62\n", 0.062),
        ("temp1_input", "-21500\n", -21.5),
        ("a", "23125", 23.125),
        ("a", "0", 0),
        ("a", "\ufeff-3,5\r\n", -3.5),
    ],
)
def test_a_file_gives_degrees(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert read_temperature_file(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE_WIRE.format(SCRATCHPAD, "NO", 23125), "garbled"),
        (ONE_WIRE.format(" ".join(["00"] * 9), "YES", 0), "garbled"),
        ("85000", "no structure"),
        ("-127.0", "no structure"),
        ("21", "degrees or thousandths"),
        ("", "expected one"),
        ("nan", "expected one"),
    ],
)
def test_a_doubtful_file_gives_no_temperature(tmp_path, text, cause):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_temperature_file(tmp_path / "a")


def test_a_shorted_probe_is_not_at_freezing_point(tmp_path):
    (path := tmp_path / "temperature").write_text("0\n")
    with pytest.raises(InputError, match="shorted"):
        read_temperature_file(path)
    (tmp_path / "w1_slave").write_text(ONE_WIRE.format(" ".join(["00"] * 9), "YES", 0))
    with pytest.raises(InputError, match="garbled"):
        read_temperature_file(path)
    (tmp_path / "w1_slave").write_text(ONE_WIRE.format("00 00 4b 46 7f ff 10 10 57", "YES", 0))
    assert read_temperature_file(path) == 0


def replay(folder, rows, **settings):
    np.save(folder / "a.npy", rows)
    return closing(open_source(Config(replay=folder / "a.npy", rate=100, unit="g", **settings)))


def test_the_file_wins_over_a_column_and_goes_stale_when_nothing_writes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(temperature, "READ_EVERY_S", 0.02)
    (probe := tmp_path / "probe").write_text("4.5")
    with replay(
        tmp_path, np.full((9000, 2), 30), channels=["z", "temperature"], temperature_file=probe
    ) as source:
        assert wait_for(lambda: source.read().temperature_c) == 4.5
        os.utime(probe, (time.time() - 7200,) * 2)
        monkeypatch.setattr(temperature, "STALE_S", 0.1)
        wait_for(lambda: source.read().temperature_c is None)


def test_a_file_that_never_answers_does_not_hold_up_the_signal(tmp_path):
    os.mkfifo(tmp_path / "probe")
    with replay(
        tmp_path, np.ones((300, 1)), speed=0, temperature_file=tmp_path / "probe"
    ) as source:
        block = source.read()
    assert (len(block.samples), block.temperature_c) == (300, None)


def test_a_replays_column_is_each_minutes_temperature_and_no_channel(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60_000, 3))
    rows[:, 1] = np.repeat([-5, 7, *[999] * 8], 6000)
    with replay(tmp_path, rows, speed=0, channels=["x", "Temperature", "z"]) as source:
        blocks = list(iter(source.read, None))
    assert (source.layout.channels, source.layout.count) == (["x", "z"], 2)
    np.testing.assert_allclose(
        np.concatenate([block.samples for block in blocks]), rows[:, ::2] * 9.80665
    )
    detector = Detector(None)
    assert [r.temperature_c for block in blocks for r in detector.feed(block)] == [
        -5,
        *[7] * 6,
        *[None] * 3,
    ]


def test_a_lines_column_is_not_scaled_and_a_bad_one_spoils_no_sample():
    command = "sh -c 'printf \"12.5,1000\\nnan,2000\\n\"; sleep 60'"
    with closing(
        open_source(Config(command=command, channels=["temperature", "z"], rate=100, unit="mg"))
    ) as source:
        block = wait_for(lambda: len((block := source.read()).samples) and block)
    np.testing.assert_allclose(block.samples, [[9.80665], [19.6133]])
    assert block.temperature_c == 12.5
