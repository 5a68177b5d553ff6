import gzip
import os
from contextlib import closing
from functools import cache
from zipfile import ZipFile

import numpy as np
import pytest

from spanwatch_host.following import arrivals, folders, snapshots, turns
from spanwatch_host.following.ledger import LEDGER_FILE, Ledger
from spanwatch_host.following.notices import Notices
from spanwatch_host.following.rhythm import Rhythm
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.protocol.messages import NewerFormatError
from tests.logger import START, dated, put, table
from tests.models import CHANNELS, signal

FILE_S = 130
"""No whole number of minutes, so that each file leaves one unfinished."""


@cache
def content(number, channels=CHANNELS):
    """Two healthy files, and then damage."""
    samples = np.concatenate([signal(30)[: 2 * FILE_S * 100], signal(15, seed=2, damage=0.3)])
    columns = [CHANNELS.index(name) for name in channels]
    return table(samples[number * FILE_S * 100 :][: FILE_S * 100, columns], channels)


def log(follower, *numbers, late_s=0):
    paths = [follower.folder / dated(START + FILE_S * each + late_s) for each in numbers]
    return [
        put(path, content(each), is_old=True) for path, each in zip(paths, numbers, strict=True)
    ]


def test_reports_are_those_of_score_through_kills_pauses_and_deleted_files(follower, tmp_path):
    archive = tmp_path / "archive"
    archive.mkdir()
    for number, late_s in enumerate((0, 0, 0, 0, 20, 7200, 7200)):
        [path] = log(follower, number, late_s=late_s)
        follower.run(blocks=1 + 2 * number)
        follower.run()
        path.rename(archive / path.name)
    assert follower.agrees_with_score(archive)
    assert [each["kind"] for each in follower.sent("alerts")].count("damage") == 1
    assert not follower.told()


def test_files_are_judged_by_their_dates_whatever_their_folders_and_packing(follower):
    put(follower.folder / "z" / dated(START), content(0))
    put(follower.folder / dated(START + FILE_S, suffix=".csv.gz"), gzip.compress(content(1)))
    with ZipFile(follower.folder / "a.zip", "w") as archive:
        for number in (3, 2):
            archive.writestr(dated(START + FILE_S * number), content(number))
    follower.run()
    assert follower.agrees_with_score()
    assert not follower.told()


def test_a_recording_waits_for_the_file_of_each_channel(follower):
    def channel_file(number, name):
        put(follower.folder / dated(START + FILE_S * number, name), content(number, (name,)))

    for name in CHANNELS:
        channel_file(0, name)
    for name in CHANNELS:
        channel_file(1, name)
        follower.run()
    assert follower.agrees_with_score()
    assert not follower.told()


def test_a_file_that_breaks_off_within_a_line_waits(follower):
    path = put(follower.folder / dated(START), content(0)[:-3])
    follower.run()
    assert not follower.sent("reports")
    put(path, content(0))
    follower.run()
    assert follower.agrees_with_score()
    assert not follower.told()


def test_a_file_that_grows_after_it_was_judged_goes_on_from_the_next_sample(follower):
    half = b"".join(content(0).splitlines(keepends=True)[:7001])
    put(follower.folder / dated(START), half)
    follower.run()
    assert len(follower.sent("reports")) == 1
    log(follower, 0, 1)
    follower.run()
    assert follower.agrees_with_score()
    assert follower.told().keys() == {"grown_file"}


def test_late_repeated_and_rewritten_files_are_told_and_not_counted(follower, tmp_path):
    kept = [
        put(tmp_path / "kept" / path.name, path.read_bytes()) for path in log(follower, 0, 2, 3)
    ]
    put(follower.folder / dated(START, "backup"), content(0))
    follower.run()
    assert "backup" in follower.told()["repeated_file"]

    os.utime(follower.folder / kept[0].name)
    put(follower.folder / "again" / kept[1].name, content(2))
    put(follower.folder / kept[2].name, content(4))
    [late] = log(follower, 1)
    follower.run()
    assert follower.agrees_with_score(kept)
    told = follower.told()
    assert told.keys() == {"late_file", "repeated_file", "rewritten_file"}
    assert late.name in told["late_file"]
    assert "again" in told["repeated_file"]
    assert kept[2].name in told["rewritten_file"]
    assert "more" not in told["rewritten_file"]


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("broken.mat", lambda: b"no such thing", "broken.mat"),
        ("empty.csv", bytes, "is empty"),
        ("undated.csv", lambda: content(0), "has no date"),
        ("pier_20640101T000000.csv", lambda: content(0), "days ahead"),
        (dated(START - FILE_S), lambda: content(0, ("x",)), "channel"),
    ],
)
def test_a_bad_file_is_told_once_and_the_rest_are_judged(follower, name, make, words):
    put(follower.folder / name, make(), is_old=True)
    good = log(follower, 0)
    follower.run()
    follower.run()
    assert follower.agrees_with_score(good)
    assert words in follower.told()["unreadable_file"]
    assert sum(each["kind"] == "unreadable_file" for each in follower.sent("alerts")) == 1


def test_refused_files_are_tried_again_with_other_options(follower):
    with (follower.folder / dated(START, suffix=".npy")).open("wb") as file:
        np.save(file, signal(30)[:13_000])
    os.utime(file.name, (START, START))
    follower.run()
    assert "rate" in follower.told()["unreadable_file"]
    follower.run(rate_hz=100, unit="m/s2")
    assert follower.agrees_with_score(rate_hz=100, unit="m/s2")


def test_known_files_are_not_opened_again(follower, monkeypatch):
    log(follower, 0)
    follower.run()
    for module in (arrivals, turns):
        monkeypatch.delattr(module, "open_files")
    monkeypatch.delattr(arrivals, "_digest")
    follower.run()
    assert len(follower.sent("reports")) == 2
    assert not follower.told()


def test_an_alarm_outlasts_an_upgrade(follower, monkeypatch):
    log(follower, *range(6))
    follower.run()
    monkeypatch.setattr(snapshots, "_code_digest", lambda: b"another release")
    log(follower, 6)
    follower.run()
    assert [each["state"] for each in follower.sent("reports")[-3:]] == ["alarm"] * 3
    assert follower.sent("reports")[-1]["score"] is None  # The window is filling again.
    assert [each["kind"] for each in follower.sent("alerts")].count("damage") == 1


def test_without_a_model_it_reports_loudness_and_how_long_files_are(follower):
    log(follower, 0)
    put(follower.folder / dated(START + FILE_S), content(1, CHANNELS[::-1]))
    follower.run(has_model=False)
    loudest = [np.argmax(each["rms"]) for each in follower.sent("reports")]
    assert loudest == [0] * 4
    assert follower.interval_s == FILE_S


def test_a_ledger_of_a_later_release_is_refused(follower):
    with closing(Ledger(follower.config.state)) as ledger:
        assert ledger._db.execute("PRAGMA user_version").fetchone() == (1,)
        ledger._db.execute("PRAGMA user_version = 99")
    path = follower.config.state / LEDGER_FILE
    before = path.read_bytes()
    with pytest.raises(NewerFormatError, match=r"has format 99.*Upgrade"):
        follower.run()
    assert path.read_bytes() == before


def test_a_file_that_is_unreadable_after_an_outage_is_told(follower, monkeypatch, caplog):
    def refuse(*_):
        raise PermissionError("Permission denied")

    [path] = log(follower, 0)
    folder = folders.LocalFolder(follower.folder, follower.config.state)
    with closing(Ledger(follower.config.state)) as ledger:
        watch = arrivals.Arrivals(folder, ledger, ReadOptions(), Notices(folder))
        watch.poll()
        with monkeypatch.context() as outage:
            outage.setattr(folder, "scan", refuse)
            watch.poll()
        monkeypatch.setattr(folder, "fetch", refuse)
        watch.poll()
        watch.survey_one()
    assert f"{path} cannot be read" in caplog.text


def test_a_poll_finds_new_files_in_subfolders_without_looking_at_old_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_SWEEP_SHARE", 1e-9)
    old = put(tmp_path / "2024/old.csv", b"1")
    put(tmp_path / "state/outbox.db", b"1")
    put(tmp_path / ".part.csv", b"1")
    os.utime(old.parent, (START, START))
    folder = folders.LocalFolder(tmp_path, tmp_path / "state")
    assert folder.scan(()).keys() == {"2024/old.csv"}
    put(tmp_path / "2024/new.csv", b"1")
    assert folder.scan(()).keys() == {"2024/new.csv"}
    assert not folder.scan(())


@pytest.mark.parametrize(
    ("arrivals_s", "runs_s", "expected_s"),
    [
        ([0], [], 600),
        ([0, 1, 2, 3600, 3601, 7200, 50_000, 53_600], [], 3600),
        (range(0, 1000, 5), [], 600),
        ([0], [0, 86_400], 86_400),
        ([0, 600, 1200], range(0, 1300, 60), 600),
    ],
    ids=["at first", "hourly batches and an outage", "a backlog", "slow cron", "quick cron"],
)
def test_the_interval_is_that_of_ten_minute_files_unless_they_come_more_slowly(
    arrivals_s, runs_s, expected_s
):
    rhythm = Rhythm()
    assert rhythm.interval_s == 3600
    rhythm.note_recording(START, START + 600)
    for seconds in arrivals_s:
        rhythm.note_arrival(START + seconds)
    for seconds in runs_s:
        rhythm.note_run(START + seconds, once=True)
    assert rhythm.interval_s == expected_s
