"""The site's Mosquitto config, passwords and access list, all written from `site.json`."""

import base64
import hashlib
import os
import secrets
import signal
from contextlib import suppress
from pathlib import Path

from spanwatch_host.site.folder import Settings, Site, write_secret
from spanwatch_shared.protocol.link import is_loopback
from spanwatch_shared.protocol.messages import MAX_MESSAGE_BYTES
from spanwatch_shared.protocol.topics import FROM_NODE, HUB, TO_NODE, Kind, topic

_ITERATIONS = 101
"""Mosquitto's own. The passwords are 256 random bits, so more would only slow 800 nodes that reconnect at once."""
_NOTICE = "# Written by Spanwatch, and overwritten at each enrolment. Put your own settings in conf.d/*.conf.\n"


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = secrets.token_bytes(12) if salt is None else salt
    digest = hashlib.pbkdf2_hmac("sha512", password.strip().encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def password_matches(password: str, hashed: str) -> bool:
    parts = hashed.split("$")
    return len(parts) == 5 and secrets.compare_digest(
        hash_password(password, base64.b64decode(parts[3])), hashed
    )


def writable_by(site_name: str, node: str) -> list[str]:
    return [topic(site_name, node, kind) for kind in FROM_NODE]


def readable_by(site_name: str, node: str) -> list[str]:
    return [*(topic(site_name, node, kind) for kind in TO_NODE), topic(site_name, HUB, Kind.HELLO)]


def config_file(site: Site) -> Path:
    return site.mosquitto / "mosquitto.conf"


def write_files(site: Site, settings: Settings) -> None:
    accounts = {
        name: member.password_hash for name, member in settings.nodes.items() if not member.revoked
    }
    accounts[HUB] = settings.hub_password_hash
    (site.mosquitto / "conf.d").mkdir(parents=True, exist_ok=True)
    write_secret(
        site.mosquitto / "passwords",
        "".join(f"{name}:{hashed}\n" for name, hashed in accounts.items()),
    )
    write_secret(site.mosquitto / "acl", _access_list(settings.name))
    write_secret(config_file(site), _config(site, settings))


def reload(site: Site) -> bool:
    """Have the site's own Mosquitto read its files again, if it runs on this machine."""
    # Its pid file is no guide: a second Mosquitto that fails to get the port has by then overwritten it.
    config = config_file(site).resolve()
    found = False
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program, *arguments = map(os.fsdecode, (process / "cmdline").read_bytes().split(b"\0"))
            paths = (
                (process / "cwd" / argument).resolve()
                for argument in arguments
                if argument.endswith(config.name)
            )
            if Path(program).name == "mosquitto" and config in paths:
                os.kill(int(process.name), signal.SIGHUP)
                found = True
    return found


def _access_list(site_name: str) -> str:
    lines = [
        *(f"pattern write {name}" for name in writable_by(site_name, "%u")),
        *(f"pattern read {name}" for name in readable_by(site_name, "%u")),
        f"user {HUB}",
        f"topic readwrite spanwatch/{site_name}/#",
    ]
    return _NOTICE + "\n".join(lines) + "\n"


def _config(site: Site, settings: Settings) -> str:
    interface = ""
    if all(map(is_loopback, settings.addresses)):
        interface = f" {settings.addresses[0]}"
    user = ""
    with suppress(NotImplementedError):  # Windows has no such owner.
        user = f"user {site.folder.owner()}"
    return f"""{_NOTICE}
{user}
pid_file {site.mosquitto / "pid"}
allow_anonymous false
password_file {site.mosquitto / "passwords"}
acl_file {site.mosquitto / "acl"}
max_packet_size {MAX_MESSAGE_BYTES + 1024}
max_queued_messages 10000
max_queued_bytes 64000000
set_tcp_nodelay true

listener {settings.mqtt_port}{interface}
certfile {site.certificate}
keyfile {site.certificate_key}
# Otherwise one node could throw another, or the hub, off the broker by taking its client id.
use_username_as_clientid true

include_dir {site.mosquitto / "conf.d"}
"""
