"""Signs flashes, hands them to the hub, and follows them to their end."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from spanwatch_host.site.client import HubClient, HubUnreachableError
from spanwatch_host.site.flashes import Flash, FlashState
from spanwatch_host.site.folder import Site
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder
from spanwatch_shared.protocol.signing import sign, verify
from spanwatch_shared.protocol.topics import check_name

_APPEAR_S = 3.0


@dataclass(frozen=True)
class _Bundle:
    sha256: str
    size: int
    force: bool = False


def match_bundles(
    paths: Sequence[Path], nodes: Sequence[str], *, force: bool = False
) -> dict[str, Path]:
    """Which node gets which file: one bundle goes to all of `nodes`; several go each to the node that it names."""
    owners = {path: load_bundle(path).node for path in paths}
    if nodes and len(owners) == 1:
        [(path, owner)] = owners.items()
        if owner and not force and (others := [node for node in nodes if node != owner]):
            raise InputError(
                f"{path} was built for node {owner}, not {others[0]}. Pass `force=True` to flash it anyway."
            )
        return dict.fromkeys(nodes, path)
    plan: dict[str, Path] = {}
    for path, owner in owners.items():
        if owner is None:
            raise InputError(
                f"{path} names no node. Flash it by itself, and say where with `node`."
            )
        if owner in plan:
            raise InputError(
                f"{plan[owner]} and {path} are both for node {owner}. Flash one of them."
            )
        plan[owner] = path
    if missing := [node for node in nodes if node not in plan]:
        raise InputError(f"None of the bundles was built for node {missing[0]}.")
    return {node: plan[node] for node in nodes or plan}


def flash(site: Site, hub: HubClient, plan: Mapping[str, Path], *, force: bool = False) -> int:
    """Start a rollout of `plan`; its number."""
    key = signing_key(site)
    counters = _counters(hub, list(plan))
    targets = {}
    for path in set(plan.values()):
        data = path.read_bytes()
        hub.upload(data)
        targets[path] = _Bundle(hashlib.sha256(data).hexdigest(), len(data), force)
    return _start(site, hub, key, {node: targets[path] for node, path in plan.items()}, counters)


def roll_back(site: Site, hub: HubClient, nodes: Sequence[str]) -> int:
    """Start a rollout that gives each node the model that it had before its last flash; its number."""
    key = signing_key(site)
    counters = _counters(hub, nodes)
    return _start(site, hub, key, {node: _previous(site, hub, node) for node in nodes}, counters)


def follow(
    hub: HubClient, rollout: int, timeout_s: float, on_change: Callable[[Flash], None]
) -> list[Flash]:
    """Wait until no node that is online has anything left to do, or until nothing has moved for `timeout_s`."""
    seen: dict[str, Flash] = {}
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            flashes = _flashes(hub.get(f"/api/rollouts/{rollout}"))
        except HubUnreachableError:  # A rollout outlives a restart of the hub.
            if time.monotonic() > deadline:
                raise
        else:
            for each in flashes:
                if seen.get(each.order.node) != each:
                    seen[each.order.node] = each
                    deadline = time.monotonic() + timeout_s
                    on_change(each)
            if time.monotonic() > deadline or not any(
                each.state.pending and each.online for each in flashes
            ):
                return flashes
        time.sleep(0.1 + len(seen) / 1000)


def flashes_of(hub: HubClient, node: str) -> list[Flash]:
    """List a node's flashes, oldest first."""
    return _flashes(hub.get(f"/api/nodes/{node}/flashes"))


def signing_key(site: Site) -> bytes:
    """Read the key that signs flashes, or say where it is."""
    site.settings()
    if not site.signing_key.exists():
        raise InputError(
            f"{site.folder} has no signing.key. Flash from the workstation that holds it."
        )
    return site.signing_key.read_bytes()


def _counters(hub: HubClient, nodes: Sequence[str]) -> dict[str, int]:
    """For each node, a counter above the site's and its own.

    The time is a floor, so that an offline node still takes a flash after the hub is restored from an old backup.
    """
    deadline = time.monotonic() + _APPEAR_S
    while True:
        fleet = {each["id"]: each for each in hub.get("/api/nodes")}
        unknown = [node for node in nodes if check_name(node, "node's id") not in fleet]
        if not unknown:
            return {node: max(fleet[node]["flash_counter"] + 1, int(time.time())) for node in nodes}
        if time.monotonic() > deadline:
            raise InputError(
                f"The hub knows no node {unknown[0]}. `spanwatch nodes` lists them; enrol or start it."
            )
        time.sleep(0.25)


def _previous(site: Site, hub: HubClient, node: str) -> _Bundle:
    done = [each.order for each in flashes_of(hub, node) if each.state is FlashState.DONE]
    if not done:
        raise InputError(f"{node} has never taken a flash, so there is nothing to roll back.")
    order = next((order for order in reversed(done) if order.sha256 != done[-1].sha256), None)
    if order is None:
        return _Bundle("", 0)
    # Only what this site once signed for this node is signed again, whatever the hub claims.
    verify(order, site.public_key.read_bytes())
    if order.node != node:
        raise InputError(f"The hub's history of {node} holds a flash for {order.node}.")
    return _Bundle(order.sha256, order.size, order.force)


def _start(
    site: Site,
    hub: HubClient,
    key: bytes,
    targets: Mapping[str, _Bundle],
    counters: Mapping[str, int],
) -> int:
    name = site.settings().name
    orders = [
        sign(FlashOrder(name, node, counters[node], target.sha256, target.size, target.force), key)
        for node, target in targets.items()
    ]
    return int(hub.post("/api/rollouts", orders)["rollout"])


def _flashes(answer: Any) -> list[Flash]:
    return msgspec.convert(answer, list[Flash])
