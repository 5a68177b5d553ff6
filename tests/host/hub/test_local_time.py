from datetime import UTC, date, datetime

import pytest

from spanwatch_host.reporting import local_time
from spanwatch_host.reporting.local_time import as_end, in_local, read_moment, start_of
from spanwatch_shared.errors import InputError


@pytest.fixture(autouse=True)
def zurich(monkeypatch):
    monkeypatch.setattr(local_time, "_zone", local_time.zone_named("Europe/Zurich"))


def test_the_hour_that_comes_twice_is_told_apart_and_its_day_is_longer():
    first = datetime(2027, 10, 31, 0, 30, tzinfo=UTC).timestamp()
    assert [in_local(first), in_local(first + 3600)] == [
        "2027-10-31 02:30 CEST",
        "2027-10-31 02:30 CET",
    ]
    end = read_moment("2027-10-31", as_an_end=True)
    assert (end - start_of(date(2027, 10, 31)), as_end(end)) == (25 * 3600, "the end of 2027-10-31")


def test_a_time_is_local_unless_it_says():
    noon = datetime(2027, 6, 1, 12, tzinfo=UTC).timestamp()
    assert {read_moment(given) for given in ("2027-06-01T14:00", "2027-06-01T12:00Z", noon)} == {
        noon
    }


@pytest.mark.parametrize("name", ["Mars/Olympus", "Europe", "../zone", "\0"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(InputError, match="not a known time zone"):
        local_time.use_zone(name)
