import time

import pytest
from sqlalchemy import select

from spanwatch_host.hub.domain.roles import Caller, Role
from spanwatch_host.hub.services.people import access, attempts
from spanwatch_host.hub.services.people.access import Access
from spanwatch_host.hub.services.people.attempts import Attempts, TooManyAttemptsError
from spanwatch_host.hub.store import schema
from spanwatch_shared.errors import InputError

TOKENS, PASSWORD, HERE = ("w" * 32, "r" * 32), "gusset plate rivet é", "127.0.0.1"


def test_a_link_works_once_and_not_for_long(database, monkeypatch):
    hub = Access(database, *TOKENS)
    code = hub.new_link(Role.VIEWER).partition("#")[2]
    assert [hub.identify("", code, HERE) for _ in range(2)] == [Caller(Role.VIEWER), None]
    monkeypatch.setattr(access, "LINK_S", -1)
    assert hub.identify("", hub.new_link().partition("#")[2], HERE) is None


def test_a_session_outlives_a_restart_but_not_its_end_its_tokens_a_restore_or_its_month(
    database, monkeypatch
):
    hub, caller = Access(database, *TOKENS), Caller(Role.ADMINISTRATOR)
    kept, ended = hub.sessions.start(caller), hub.sessions.start(caller)
    hub.sessions.end(ended)
    restarted = Access(database, *TOKENS)
    assert [restarted.caller_of_cookie(each) for each in (kept, ended, f"9{kept}", "")] == [
        caller,
        None,
        None,
        None,
    ]
    assert restarted.sessions.key(kept) == hub.sessions.key(kept) != hub.sessions.key(ended)
    assert Access(database, "n" * 32, TOKENS[1]).caller_of_cookie(kept) is None
    assert Access(database, *TOKENS, restore_id="copy").caller_of_cookie(kept) is None
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert restarted.caller_of_cookie(kept) is None


def test_an_account_keeps_only_a_hash_and_its_sessions_follow_its_role(database):
    Access(database, *TOKENS).accounts.add(" Zoë  Roy", Role.ENGINEER, PASSWORD)
    hub = Access(database, *TOKENS)
    caller = hub.identify(
        "ZOE\N{COMBINING DIAERESIS} ROY", PASSWORD.replace("é", "e\N{COMBINING ACUTE ACCENT}"), HERE
    )
    assert caller == Caller(Role.ENGINEER, "Zoë Roy")
    assert hub.identify("Zoë Roy", TOKENS[0], HERE) is None
    cookie = hub.sessions.start(caller)
    with database.reading() as connection:
        stored = str(
            [
                connection.execute(select(table)).all()
                for table in (schema.accounts, schema.sessions)
            ]
        )
    assert "$argon2id$" in stored and PASSWORD not in stored and cookie not in stored
    hub.accounts.change("zoë roy", Role.VIEWER, None, None)
    assert hub.caller_of_cookie(cookie).role is Role.VIEWER
    hub.accounts.change("zoë roy", None, True, None)
    assert hub.caller_of_cookie(cookie) is hub.identify("Zoë Roy", PASSWORD, HERE) is None
    for name, password in [
        ("zoë roy", PASSWORD),
        ("spanwatch", PASSWORD),
        (" ", PASSWORD),
        ("A", "short"),
        ("A", "1" * 20),
    ]:
        with pytest.raises(InputError):
            hub.accounts.add(name, Role.VIEWER, password)


def test_guesses_are_limited_but_one_stranger_shuts_nobody_out(monkeypatch):
    def allowed(guesses):
        for count, guess in enumerate(guesses):
            try:
                limiter.begin(*guess)
            except TooManyAttemptsError:
                return count
        return len(guesses)

    limiter = Attempts()
    assert allowed([("ana", "stranger")] * 9) == 5
    assert allowed([("ana", "office")]) == 1
    assert allowed([("ben", f"place {at}") for at in range(50)]) == 30
    assert allowed([(f"name {at}", "one place") for at in range(50)]) == 30
    monkeypatch.setattr(attempts, "WINDOW_S", 0)
    assert allowed([("ana", "stranger")]) == 1
