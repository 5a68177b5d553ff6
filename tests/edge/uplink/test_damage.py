"""One damaged page or bit costs an outbox at most the messages on that page."""

import random
import sqlite3

import pytest

from spanwatch_edge.uplink.outbox import OUTBOX_FILE, Outbox
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_shared.protocol.topics import Kind
from tests.edge.uplink.test_outbox import drain, without_page

LOG_FILE = f"{OUTBOX_FILE}-wal"
KINDS = (Kind.REPORTS, Kind.CAPTURES)


def mark(seq):
    return b"<%06d>" % seq


def an_entry(seq):
    """Every tenth fills several pages, as raw signal does."""
    kind, repeats = ("reports", 50) if seq % 10 else ("captures", 1400)
    return OutboxEntry(kind, "", b'{"id":"a"}', seq, mark(seq) * repeats)


@pytest.fixture(params=["stopped", "power cut"])
def files(request, tmp_path):
    """After a power cut, the newer half of the messages is in the log alone."""
    for start in (0, 20):
        outbox = Outbox(tmp_path, 10**8, pytest.fail)
        for seq in range(start, start + 20, 5):
            outbox.add([an_entry(each) for each in range(seq, seq + 5)])
        cut = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        outbox.close()
    return (
        cut
        if request.param == "power cut"
        else {OUTBOX_FILE: (tmp_path / OUTBOX_FILE).read_bytes()}
    )


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    connect = sqlite3.connect

    class Unsynced(sqlite3.Connection):
        def execute(self, statement, *values):
            return super().execute(
                statement.replace("synchronous = FULL", "synchronous = OFF"), *values
            )

    monkeypatch.setattr(
        sqlite3, "connect", lambda *words, **options: connect(*words, **options, factory=Unsynced)
    )


def lost_with(folder, files):
    for path in folder.iterdir():
        path.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    said = []
    outbox = Outbox(folder, 10**8, said.append)
    outbox.add([an_entry(41)])
    found = {seq for _ in range(2) for kind in KINDS for seq in drain(outbox, kind)}
    assert len(outbox) == 0 and "disk" not in [alert.kind for alert in said]
    outbox.close()
    return {*range(40), 41} - found


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def on_pages(name, content, start, stop):
    """The messages with a part on the pages that these bytes touch. A page in the log has a header of its own."""
    first, size = (32, 4120) if name == LOG_FILE else (0, 4096)
    pages = content[max(0, start - (start - first) % size) : stop + (first - stop) % size]
    return {seq for seq in range(40) if mark(seq) in pages}


def test_a_zeroed_page_costs_only_the_messages_on_it(tmp_path, files):
    for name, content in files.items():
        for page in range(len(content) // 4096):
            lost = lost_with(tmp_path, files | {name: without_page(content, page)})
            assert lost <= on_pages(name, content, 4096 * page, 4096 * (page + 1)), (name, page)


def test_a_flipped_bit_in_a_header_or_the_schema_costs_nothing(tmp_path, files):
    rng = random.Random(0)
    for name, content in files.items():
        places = range(32) if name == LOG_FILE else [*range(112), *range(3860, 4096, 4)]
        for bit in (8 * place + rng.randrange(8) for place in places):
            assert not lost_with(tmp_path, files | {name: flipped(content, bit)}), (name, bit)


def test_a_flipped_bit_anywhere_costs_only_the_messages_on_its_page(tmp_path, files):
    rng = random.Random(0)
    for name, content in files.items():
        for _ in range(60):
            place = (rng.randrange(0, len(content), 4096) + rng.randrange(-60, 60)) % len(content)
            lost = lost_with(
                tmp_path, files | {name: flipped(content, 8 * place + rng.randrange(8))}
            )
            assert lost <= on_pages(name, content, place, place + 1), (name, place)


@pytest.mark.parametrize("files", ["power cut"], indirect=True)
def test_a_flipped_bit_in_the_logs_last_commit_spares_the_other_pages_of_that_write(
    tmp_path, files
):
    log = files[LOG_FILE]
    for place in range(len(log) - 4120, len(log) - 4096):
        lost = lost_with(tmp_path, files | {LOG_FILE: flipped(log, 8 * place)})
        assert lost <= on_pages(LOG_FILE, log, place, place + 1), place


def test_a_power_cut_alone_is_not_called_damage(tmp_path, files):
    assert not lost_with(tmp_path, files)
    assert not (tmp_path / "outbox.corrupt.db").exists()
