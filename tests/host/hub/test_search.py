import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.search import Search
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.search import AlertSearch, find_alerts, find_log
from spanwatch_host.hub.services.forecasts.search import found_in
from spanwatch_host.reporting.local_time import in_local
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.host.hub.storing import NOW, raise_alert, write


def in_table(query, name, latitude=39.25):
    table = pd.DataFrame({"id": ["x"], "name": [name], "latitude": [latitude]})
    return found_in(table, query, np.array([False]))[0]


@pytest.mark.parametrize(
    ("query", "shown", "is_found"),
    [
        ("zurich", "ZÜRICH", True),
        ("Zu\u0308rich", "Zurich", True),
        ("lodz strasse", "Straße Łódź", True),
        ("ΓΕΦΥΡΑ", "Γέφυρα", True),
        ("l'ile", "L\N{RIGHT SINGLE QUOTATION MARK}Île", True),
        ("sensor_fault", "Sensor fault", True),
        ("bridge 7", "Bridge 007", True),
        ("2345", "000012345", True),
        ("39.25", "Mill", True),
        ("bridge 1", "Bridge 21", False),
        ("2500", "Mill", False),
        ("mill 39", "Mill", False),
        ("001", "100000010001010 0012", False),
        ("a.c", "abc", False),
        ("mill weir", "Mill", False),
    ],
)
def test_a_row_and_a_table_are_searched_alike(query, shown, is_found):
    assert Search(query).finds(shown, "39.25000") == is_found
    assert in_table(query, shown) == is_found


@given(st.text(max_size=12))
def test_a_name_is_found_by_its_own_words_in_reverse(name):
    query = " ".join(reversed(name.split()))
    assert Search(query).finds(name)
    assert in_table(query, name)


def test_alerts_and_their_log_are_found_by_what_their_page_shows(database):
    for node in ("weir-1", "weir-2"):
        raise_alert(database, node, Alert("tilt", Severity.WARNING, "A BARGE in ZÜRICH."))
    seen = Handling("Zoë", "ÉCLUSE shut.")
    write(database, handling.handle, [1], Action.ACKNOWLEDGE, seen, NOW)

    def found(query):
        with database.reading() as connection:
            alerts = find_alerts(connection, NOW, AlertSearch(q=query)).rows(None, 0)
            log = find_log(connection, AlertSearch(q=query)).rows(None, 0)
        return [each.id for each in alerts], [each.alert for each in log]

    assert found("zurich") == found(f"{in_local(NOW)[:16]} barge") == ([2, 1], [1])
    assert found("Acknowledged") == found("barge weir-1") == found("zoe tilt") == ([1], [1])
    assert found("warning new") == ([2], [])
    assert found("ecluse") == ([], [1])
    assert found("\0") == ([], [])
