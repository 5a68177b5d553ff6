"""For each file, one hub in a zone that is far from UTC, with three accounts, and one browser."""

from contextlib import ExitStack, closing

import pytest

from tests.browser import DESKTOP, Visitor, chromium
from tests.rig import Rig

PASSWORD = "gusset plate rivet"
ROLES = {"Ana": "engineer", "Ben": "administrator", "Vic": "viewer"}


def open_office(rig):
    rig.start_broker().start_hub("--time-zone", "Asia/Kolkata")
    for name, role in ROLES.items():
        rig.api.post("/api/accounts", {"name": name, "role": role, "password": PASSWORD})
    rig.password = PASSWORD


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("site")) as rig:
        open_office(rig)
        yield rig


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(site, browser):
    """Gives a page on which that person has signed in, at `path`. `page.visitor` is its browser profile."""

    def visit(name, path="/", viewport=DESKTOP, **device):
        visitor = stack.enter_context(closing(Visitor(browser, site.api.url, viewport, **device)))
        visitors.append(visitor)
        if name:
            answer = visitor.context.request.post(
                "/session", data={"name": name, "secret": PASSWORD}
            ).json()
            visitor.context.add_init_script(
                f"try {{ localStorage['session-key'] ??= '{answer['key']}' }} catch {{}}"
            )
        visitor.page.visitor = visitor
        visitor.page.goto(path)
        return visitor.page

    with ExitStack() as stack:
        visitors = []
        yield visit
    failed_requests = "Failed to load resource"
    assert not [
        line
        for each in visitors
        for line in each.complaints
        if not line.startswith(failed_requests)
    ]
