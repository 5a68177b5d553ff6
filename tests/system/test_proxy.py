"""The hub behind Debian's nginx, set up as the manual says."""

import re
import ssl
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from spanwatch_host.site.enrolment import init_site
from spanwatch_host.site.folder import Site
from spanwatch_host.site.proxy import check_public_url, read_proxies
from spanwatch_shared.errors import InputError
from tests.services import Process, find_program, free_port, wait_for

MANUAL = Path(__file__).parents[2] / "docs" / "deploy.md"
STRANGER, ENGINEER = "127.0.0.2", "127.0.0.3"


@contextmanager
def nginx(rig):
    """Yields a function that makes a client of the proxy, which connects from a given address."""
    port, keys = free_port(), Site(rig.folder / "keys")
    init_site(keys, ["127.0.0.1"])
    server = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    server = server.replace(":8080", f":{rig.port}").replace(
        "listen 443", f"listen 127.0.0.1:{port}"
    )
    server = server.replace("/etc/ssl/bridges.crt", str(keys.certificate))
    server = server.replace("/etc/ssl/bridges.key", str(keys.certificate_key))
    folders = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config = rig.folder / "nginx.conf"
    config.write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} {server} }}"
    )
    program = find_program("nginx", "nginx-light", "/usr/sbin")
    rig.own(Process(program, "-p", rig.folder, "-c", config, "-e", "stderr")).wait_until_listening(
        port
    )

    def client_at(address):
        transport = httpx.HTTPTransport(
            verify=ssl.create_default_context(cafile=keys.ca), local_address=address
        )
        return rig.enter_context(
            httpx.Client(base_url=f"https://127.0.0.1:{port}", transport=transport, timeout=40)
        )

    yield client_at


def guess(client, times):
    """Each guess claims to come from somewhere else."""
    claims = [{"X-Forwarded-For": f"192.0.2.{number}"} for number in range(times)]
    return [
        client.post("/session", json={"secret": "wrong"}, headers=claim).status_code
        for claim in claims
    ]


def test_through_a_trusted_proxy_a_guesser_locks_out_nobody_else_and_the_cookie_is_secure(rig):
    rig.start_hub("--trusted-proxy", "127.0.0.1", embedded=True)
    with nginx(rig) as client_at:
        assert guess(client_at(STRANGER), 6) == [401] * 5 + [429]
        engineer = client_at(ENGINEER)
        answer = engineer.post("/session", json={"secret": rig.site.read_token()})
        assert answer.status_code == 200 and "; Secure" in answer.headers["set-cookie"]
        assert engineer.get("/", headers={"Accept": "text/html"}).status_code == 200
        assert engineer.get("/alerts/").headers["location"] == str(
            engineer.base_url.join("/alerts")
        )
        prefixed = engineer.get("/", headers={"X-Forwarded-Prefix": "/spanwatch"})
        assert prefixed.status_code == 400 and "under a path" in prefixed.text
    assert (
        rig.site.settings().trusted_proxies == ["127.0.0.1/32"]
        and "--trusted-proxy" not in rig.hub.log
    )


def test_a_proxy_that_was_not_named_is_not_believed_and_the_log_says_what_to_do(rig):
    rig.start_hub(embedded=True)
    with nginx(rig) as client_at:
        engineer = client_at(ENGINEER)
        origin = {"Origin": str(engineer.base_url)}
        answer = engineer.post("/session", json={"secret": rig.site.read_token()}, headers=origin)
        assert "; Secure" in answer.headers["set-cookie"]
    with httpx.Client(base_url=f"http://127.0.0.1:{rig.port}") as direct:
        assert guess(direct, 6) == [401] * 5 + [429]
    wait_for(lambda: "name it with --trusted-proxy" in rig.hub.log)


@pytest.mark.parametrize("text", ["*", "0.0.0.0/0", "::/0", "proxy.example.org", "10.0.0.1/8"])
def test_a_proxy_is_named_by_its_address_and_is_never_everybody(text):
    with pytest.raises(InputError, match="trusted_proxy"):
        read_proxies(text)


def test_a_public_url_with_a_path_is_refused():
    check_public_url("https://bridges.example.org:8443/")
    with pytest.raises(InputError, match="under a path"):
        check_public_url("https://example.org/spanwatch")
