from types import SimpleNamespace

import pytest

from spanwatch_host.hub.services import upkeep
from spanwatch_host.hub.store import alerts, nodes
from spanwatch_host.site.folder import Site
from tests.host.hub.storing import NOW, write


@pytest.fixture
def raised_on(database, tmp_path, monkeypatch):
    """Whether an alert is open after each day, given the GB that are free on it."""

    def run(free_gb):
        for day, free in enumerate(free_gb):
            monkeypatch.setattr(
                upkeep.shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free * 1e9)
            )
            upkeep.check_disk(Site(tmp_path), database, NOW + day * 86400)
            yield bool(write(database, alerts.list_alerts, NOW))

    return lambda free_gb: list(run(free_gb))


def test_an_alert_comes_thirty_days_before_the_disk_fills_and_ends_with_new_room(raised_on):
    assert raised_on([*range(40, 25, -1), 500]) == [False] * 10 + [True] * 5 + [False]


def test_one_large_copy_is_no_trend(raised_on):
    assert not any(raised_on([100, 100, 100, 20, 20, 20]))


def test_a_new_hub_goes_by_the_size_of_its_fleet(database, raised_on):
    write(database, nodes.mark_heard, [f"node-{number}" for number in range(800)], NOW)
    assert raised_on([10]) == [True]
    assert len(write(database, nodes.list_nodes, NOW)) == 800
