"""A test that takes `database` runs on SQLite and on a real PostgreSQL."""

import secrets
from contextlib import closing

import psycopg
import pytest

from spanwatch_host.hub.services.notifications import notifier
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site import enrolment
from spanwatch_host.site.folder import Site
from tests.host.hub.notifying import Office
from tests.services import postgresql


@pytest.fixture(scope="session")
def server():
    with postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return database_url("", tmp_path / "hub.db")
    server, name = request.getfixturevalue("server"), f"test_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return database_url(server, tmp_path).set(database=name)


@pytest.fixture
def database(url):
    with closing(Database(url)) as database:
        yield database


@pytest.fixture
def office(tmp_path, monkeypatch):
    for name in (
        "GATHER_S",
        "ALARM_SPACING_S",
        "HEARTBEAT_S",
        "LONGEST_RETRY_S",
        "WARNING_SPACING_S",
        "COPY_EVERY_S",
    ):
        monkeypatch.setattr(notifier, name, 0.0)
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)
    site = Site(tmp_path / "site")
    enrolment.init_site(site, ["127.0.0.1"])
    monkeypatch.setenv("SSL_CERT_FILE", str(site.ca))
    with closing(Database(database_url("", site.folder / "hub.db"))) as database:
        yield Office(site, database)
