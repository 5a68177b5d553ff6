"""A test that takes `database` runs on SQLite and on a real PostgreSQL."""

import secrets
from contextlib import closing

import psycopg
import pytest

from spanwatch_host.hub.store.database import Database, database_url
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
