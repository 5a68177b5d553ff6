"""CSV downloads, read back with the standard library."""

import csv
import io
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.hub.web.api.downloads import records_csv, reports_csv
from spanwatch_host.reporting.csv_files import as_text
from tests.host.hub.storing import NOW, store
from tests.rig import a_report, a_run, an_entry

NUMBERS = (
    st.none() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
)
RECORDS = st.fixed_dictionaries(
    {
        "time": st.floats(0, 4e9),
        "number": NUMBERS,
        "numbers": st.lists(st.floats(0, 1e30)),
        "text": st.text('=a,"\n '),
    }
)


def read(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@given(st.lists(RECORDS, max_size=5))
def test_every_value_comes_back(records):
    for record, row in zip(records, read(records_csv(records)), strict=True):
        assert (
            abs(
                datetime.fromisoformat(row["time"]) - datetime.fromtimestamp(record["time"], UTC)
            ).seconds
            == 0
        )
        assert (float(row["number"]) if row["number"] else None) == record["number"]
        assert [float(each) for each in row["numbers"].split(";") if each] == record["numbers"]
        assert row["text"] == as_text(record["text"])


def test_a_nodes_status_becomes_columns():
    nodes = [
        {"id": "a", "status": {"backlog": 3, "dropped": {"corrupt": 1}}},
        {"id": "b", "status": {}},
    ]
    assert [list(row.values()) for row in read(records_csv(nodes))] == [
        ["a", "3", "{'corrupt': 1}"],
        ["b", "", ""],
    ]


def test_levels_stay_under_their_own_channel_when_a_flash_changes_them(database):
    entries = [
        an_entry(1, a_report(rms=[1.0, 2.0, None], frequencies_hz=[None, 4.0]), time=NOW + 0.25),
        an_entry(2, a_report(rms=[3.0], sensor_health=["=tilt", "gain"]), channels=["z"]),
    ]
    store(database, a_run(), entries)
    first, second = read("".join(reports_csv(database, "pier")))
    assert [[row[f"rms_{name}"] for name in "xyz"] for row in (first, second)] == [
        ["1.0", "2.0", ""],
        ["", "", "3.0"],
    ]
    assert (first["time"], first["frequencies_hz"]) == ("2027-01-15T08:00:00.250+00:00", ";4.0")
    assert (second["sensor_health"], second["stiffened"]) == ("'=tilt;gain", "False")
