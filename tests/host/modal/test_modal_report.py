"""The modal report names what was measured, and has a place to sign."""

from dataclasses import replace

import numpy as np

import spanwatch as sw
from spanwatch_host.modal.analysis import analyse_modes
from spanwatch_host.modal.sources import Source, sources_section
from spanwatch_host.recordings import from_array
from tests.structures import Structure

JUNE = 1780272000


def test_the_report_names_the_structure_the_files_their_times_and_who_signs(tmp_path):
    halves = np.split(Structure().samples(6), 2)
    recordings = [
        from_array(half, rate_hz=100, unit="m/s2", name=f"june/<{n}>.csv", start=JUNE + 3600 * n)
        for n, half in enumerate(halves)
    ]
    modes = sw.Modes(analyse_modes(recordings))
    modes.save(tmp_path / "m.html", name="Mill & Weir", issuer="County", engineer="<b>Who</b>")
    page = (tmp_path / "m.html").read_text()
    for text in (
        "<h1>Mill &amp; Weir</h1>",
        "2 recordings, 6 min of signal, 2026-06-01 00:00:00 to 2026-06-01 01:03:00 UTC",
        ">&lt;1&gt;.csv<",
        ">2026-06-01 00:03:00<",
        f"Spanwatch {sw.__version__}",
        "<dd>County</dd>",
        "&lt;b&gt;Who&lt;/b&gt;",
        "Signature",
        "<h2>Method</h2>",
    ):
        assert text in page


def test_thousands_of_files_are_all_counted_in_thirty_rows():
    sources = [
        Source(f"/logger/{n:04}.csv", 100, JUNE + 600 * n, JUNE + 600 * (n + 1), 600)
        for n in reversed(range(6000))
    ]
    rows = sources_section("Recordings", sources).table.rows
    assert len(rows) == 30
    assert rows[0][:3] == [
        "0000.csv to 0199.csv (200)",
        "2026-06-01 00:00:00",
        "2026-06-02 09:20:00",
    ]
    assert rows[-1][0] == "5800.csv to 5999.csv (200)"


def test_undated_files_in_unrelated_folders_keep_their_paths():
    first = Source("/a/x.npy", 100, seconds=60)
    rows = sources_section("Recordings", [first, replace(first, name="b/x.npy")]).table.rows
    assert [row[:2] for row in rows] == [["/a/x.npy", "undated"], ["b/x.npy", "undated"]]
