import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, update

from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.store import reports, schema
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.messages import to_json
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import NOW, pack, store, write
from tests.rig import a_batch, a_report, a_run, an_entry, seasonal_reports


def nested_report(levels, text=""):
    inner = "[" * (levels - 1) + json.dumps(text) + "]" * (levels - 1)
    return json.loads(to_json(a_report())) | {"new": json.loads(inner)}


@pytest.mark.parametrize(("levels", "rejected"), [(32, []), (33, [2])])
@given(st.text('[]{}"\\', max_size=60))
def test_a_report_past_32_levels_is_rejected_alone_whatever_its_text_holds(levels, rejected, text):
    entries = [an_entry(1, a_report()), an_entry(2, nested_report(levels, text))]
    batch, bad = read_batch("pier", Kind.REPORTS, a_batch(a_run(), entries))
    assert (bad, len(batch.entries)) == (rejected, 2 - len(rejected))


def test_a_deep_report_that_is_already_stored_is_read_and_packed_like_any_other(database):
    for node in ("deck", "pier"):
        store(database, a_run(), list(seasonal_reports(3, NOW)), node=node)
    deep = '{"new":' + "[" * 2000 + "]" * 2000 + "," + to_json(a_report(score=0.25)).decode()[1:]
    spoiling = update(schema.reports).where(
        schema.reports.c.node == "deck", schema.reports.c.seq == 2
    )
    write(database, lambda connection: connection.execute(spoiling.values(body=deep)))
    for _ in range(2):
        [(_, found)] = reports.in_order(database, "deck", Report)
        assert (len(found), found[1].body.score) == (3, 0.25)
        pack(database)
    with database.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.reports)) == 0
        assert len(reports.between(connection, "deck", 0, 2 * NOW, Report)) == 3
