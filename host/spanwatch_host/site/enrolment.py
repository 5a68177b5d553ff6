"""Setting up a site, and letting nodes and workstations in and out of it."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spanwatch_host.site import certificates, mosquitto
from spanwatch_host.site.folder import Member, Settings, Site, new_secret, write_secret
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import host_and_port
from spanwatch_shared.protocol.topics import check_name

_NODE_CONFIG = """\
# Paths are relative to this file. `spanwatch-node run --help` lists every key.
id = {node}
site = {site}
broker = {broker}
{account}site_key = "signing.pub"
state = "state"

# For a logger's folder of files, change nothing, and run `spanwatch follow FOLDER --config node.toml`.
# For a sensor, take the # off its lines, and run `spanwatch-node check --config node.toml`.

# adxl355 = "/dev/spidev0.0"

# epson = "/dev/ttyUSB0"

# iio = "adxl355"
# rate = 125

# serial = "/dev/ttyUSB0"
# channels = ["x", "y", "z"]
# rate = 100
# unit = "g"

# A probe on the structure follows its temperature better than the sensor's own thermometer does.
# temperature_file = "/sys/bus/w1/devices/28-0123456789ab/temperature"
"""


def init_site(
    site: Site, addresses: Sequence[str], *, name: str | None = None, mqtt_port: int = 8883
) -> None:
    for address in addresses:
        certificates.alternative_name(address)
    site.create(name)
    with site.editing() as settings:
        if settings.addresses:
            raise InputError(
                f"{site.folder} is set up already. `spanwatch site renew` changes its certificate."
            )
        if name not in (None, settings.name):
            raise InputError(
                f"{site.folder} is already named {settings.name}, and its nodes know it by that name."
            )
        password = new_secret()
        settings.addresses = list(addresses)
        settings.mqtt_port = mqtt_port
        settings.broker = ""
        settings.hub_password_hash = mosquitto.hash_password(password)
        write_secret(site.hub_password, password)
        if not site.ca.exists():
            certificates.make_authority(site, settings.name)
        certificates.issue_certificate(site, addresses)
        mosquitto.write_files(site, settings)


def renew(site: Site, addresses: Sequence[str] = ()) -> None:
    """Issue the broker's and hub's certificate afresh. Nodes trust the CA, so they need no change."""
    with site.editing() as settings:
        if not settings.addresses:
            raise InputError(
                f"{site.folder} has no certificate yet. Run `spanwatch site init` on it."
            )
        settings.addresses = list(addresses or settings.addresses)
        certificates.issue_certificate(site, settings.addresses)
        mosquitto.write_files(site, settings)


def enroll(
    site: Site,
    node: str,
    structure: str | None,
    *,
    out: Path | None = None,
    replacing: bool = False,
    position_m: float | None = None,
    span: str | None = None,
) -> Path:
    """Write the folder to copy to `node`. `replacing` shuts the old hardware out; the id keeps its history."""
    check_name(node, "node's id")
    out = out or site.folder / "nodes" / node
    with site.editing() as settings:
        known = settings.nodes.get(node)
        if known and not replacing:
            raise InputError(
                f"{node} is enrolled already. Pass `replace=True` for new hardware, or choose another id."
            )
        if replacing and not known:
            raise InputError(
                f"{node} is not enrolled, so there is nothing to replace. Check the id."
            )
        if not known and node.lower() in map(str.lower, settings.nodes):
            raise InputError(
                f"{node} differs from an enrolled node only in case. Choose another id."
            )
        if not replacing and (out / "node.toml").exists():
            raise InputError(f"{out} already holds a node's files. Choose another `out`.")
        member = (known or Member("", "")).placed(structure or None, position_m, span)
        password = new_secret()
        _write_node_folder(site, settings, node, password, out)
        settings.nodes[node] = replace(
            member,
            password_hash=mosquitto.hash_password(password),
            revoked=False,
            enrolled=time.time(),
        )
        _keep_broker_in_step(site, settings)
    return out


def link_node(
    site: Site,
    node: str,
    structure: str | None,
    position_m: float | None = None,
    span: str | None = None,
) -> tuple[Member, str]:
    """Put an enrolled node on a structure, or at a place on it. Also returns the structure that it was on."""
    with site.editing() as settings:
        if (member := settings.nodes.get(node)) is None:
            raise InputError(
                f"{node} is not enrolled. `spanwatch enroll {node} --structure ID` does both."
            )
        settings.nodes[node] = member.placed(structure, position_m, span)
    return settings.nodes[node], member.structure


def revoke(site: Site, node: str) -> None:
    """Shut `node` out of the broker and the hub. Its history stays."""
    with site.editing() as settings:
        settings.nodes[check_name(node, "node's id")] = replace(
            settings.nodes.get(node, Member("", "")), revoked=True
        )
        _keep_broker_in_step(site, settings)


def hand_to_workstation(site: Site, out: Path) -> None:
    """Move the signing key to a new folder, with copies of what the fleet commands need to reach the hub."""
    settings = site.settings()
    workstation = Site(out)
    if not site.signing_key.exists():
        raise InputError(
            f"The signing key has left {site.folder} already. Copy the workstation's folder instead."
        )
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose a new folder.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (site.signing_key, site.public_key, site.token, site.ca):
        if path.exists():
            write_secret(out / path.name, path.read_bytes())
    workstation.save(Settings(name=settings.name, hub_url=settings.hub_url))
    site.signing_key.unlink()


def broker_url(settings: Settings) -> str:
    """Where nodes connect."""
    if settings.addresses:
        return f"mqtts://{host_and_port(settings.addresses[0], settings.mqtt_port)}"
    return settings.hub_broker


def _keep_broker_in_step(site: Site, settings: Settings) -> None:
    if settings.addresses:
        mosquitto.write_files(site, settings)


def _write_node_folder(site: Site, settings: Settings, node: str, password: str, out: Path) -> None:
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(out / "signing.pub", site.public_key.read_bytes())
    write_secret(out / "password", password)
    account = 'password_file = "password"\n'
    if settings.addresses:
        write_atomically(out / "ca.crt", site.ca.read_bytes())
        account += 'ca = "ca.crt"\n'
    texts = {"node": node, "site": settings.name, "broker": broker_url(settings)}
    quoted = {key: json.dumps(text) for key, text in texts.items()}
    write_atomically(out / "node.toml", _NODE_CONFIG.format(account=account, **quoted))
