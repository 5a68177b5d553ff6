from datetime import UTC, datetime
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.logger_files import aaa_channel, aaa_zip
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats.aaa import MAX_BYTES
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

VALUES = np.round(np.random.default_rng(0).normal(scale=1e-3, size=(200, 3)), 8)
STARTS = ("Mon Nov 10 14:01:53 1997", "Mon Nov 10 14:01:55 1997")
GOOD = aaa_channel(VALUES[:, 0], STARTS)


def blocks(path, **options):
    return [
        block
        for recording in open_recordings(path, ReadOptions(**options))
        for block in recording.blocks()
    ]


def test_the_bare_files_of_an_hour_are_one_recording_dated_by_its_footer_or_name(tmp_path):
    for hour, starts in (("01C14", STARTS), ("09A03", ())):
        for number, run in zip(("03", "05", "07"), VALUES.T, strict=True):
            (tmp_path / f"{hour}{number}.aaa").write_bytes(
                aaa_channel(run, starts).replace(b"\n", b"\r\n")
            )
    for other in ("01C14car.aaa", "01C14PRE.env", "photos.zip"):
        (tmp_path / other).write_text("something else")
    first, second = open_recordings(tmp_path)
    assert first.channels == second.channels == ("03", "05", "07")
    assert first.start == datetime(1997, 11, 10, 14, 1, 53, tzinfo=UTC).timestamp()
    assert second.start == datetime(1998, 1, 3, 3, tzinfo=UTC).timestamp()
    np.testing.assert_allclose(next(first.blocks()).samples, VALUES * GRAVITY)


def test_a_segment_that_starts_late_follows_a_gap(tmp_path):
    (tmp_path / "100V.aaa").write_bytes(GOOD.replace(b"14:01:55", b"14:02:14"))
    assert [(block.lost, len(block.samples)) for block in blocks(tmp_path)] == [
        (0, 100),
        (2000, 100),
    ]


def test_a_broken_channel_spoils_only_a_reading_that_needs_it(tmp_path):
    aaa_zip(tmp_path / "01C14.zip", VALUES)
    with ZipFile(tmp_path / "01C14.zip", "a") as archive:
        archive.writestr("01C1410.aaa", "broken")
    with pytest.raises(InputError, match=r"01C1410\.aaa in"):
        blocks(tmp_path)
    np.testing.assert_allclose(
        blocks(tmp_path, channels=("07", "03"))[0].samples, VALUES[:, [2, 0]] * GRAVITY
    )


@pytest.mark.parametrize(
    "members, message",
    [
        ({"a.aaa": GOOD.replace(b"\n200\n", b"\n999999999\n")}, "999,999,999 samples, but has 200"),
        ({"a.aaa": GOOD.replace(b"\n0.01\n", b"\n0\n")}, "time step of 0"),
        ({"a.aaa": GOOD.replace(b"\nTime", b"\noops\nTime")}, "one number on each line"),
        ({"a.aaa": b"0" * (MAX_BYTES + 1)}, "limit of 16 MiB"),
        ({f"{number}.aaa": GOOD for number in range(65)}, "limit of 64"),
        ({"01C1403.aaa": GOOD, "01C1503.aaa": GOOD}, "several recordings"),
        ({"01C14.zip": b""}, "Unpack it"),
    ],
)
def test_an_archive_that_is_broken_or_past_a_limit_is_refused(tmp_path, members, message):
    with ZipFile(tmp_path / "01C14.zip", "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=message):
        blocks(tmp_path)


PLACES = st.integers(0, 40) | st.integers(-130, -1) | st.integers(0, 5000)
JUNK = st.binary(max_size=6) | st.sampled_from(
    [b"\n", b"9" * 12, b"e999", b"-", b"nan", b",", b'"', b"0001"]
)


@settings(
    max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.booleans(), st.lists(st.tuples(PLACES, st.integers(0, 8), JUNK), min_size=1, max_size=3))
def test_a_mangled_file_gives_as_many_samples_as_it_says_or_a_clear_error(tmp_path, zipped, edits):
    path = tmp_path / ("01C14.zip" if zipped else "01C1403.aaa")
    aaa_zip(path, VALUES) if zipped else path.write_bytes(GOOD)
    content = bytearray(path.read_bytes())
    for place, length, junk in edits:
        content[place % len(content) : place % len(content) + length] = junk
    path.write_bytes(content)
    try:
        found = blocks(path)
    except InputError as error:
        assert path.name in str(error)
        # The zip library may fail in any way; our own parser must say what it found.
        assert zipped or "is not a whole" not in str(error)
    else:
        assert sum(len(block.samples) for block in found) == (
            200 if zipped else int(content.split(b"\n")[1])
        )
