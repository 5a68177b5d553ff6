"""Where notifications go: `notify.json` in the site's folder. Its URLs hold passwords, so nothing shows one whole."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from spanwatch_host.site.folder import Site, write_secret
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from apprise import Apprise

FORMAT = 1
MOST_BYTES = 1000
"""Of a message with its title. The services that a webhook or a mail gateway hides may take no more."""


@dataclass
class Target:
    url: str
    """Apprise's."""
    label: str
    tested: float | None = None
    """When a test was last delivered; None again once one has failed."""

    @property
    def key(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Recipient:
    key: str
    service: "Apprise"

    @property
    def most_bytes(self) -> int:
        return min([MOST_BYTES, *(each.body_maxlen for each in self.service if each.body_maxlen > 0)])

    def send(self, title: str, body: str, kind: str = "info") -> str:
        """What went wrong, or an empty text."""
        with self.service.notify(body, title, kind, body_format="text", interpret_escapes=False) as result:
            return "" if result else " ".join(each.message for each in result.logs())[:300] or "It was not delivered."


@dataclass
class Notifications:
    format: int = FORMAT
    targets: list[Target] = field(default_factory=list)
    repeat_minutes: float = 60
    heartbeat_url: str = ""


def load(site: Site) -> Notifications:
    try:
        content = site.notifications.read_text(encoding="utf-8-sig")
        found = msgspec.json.decode(content, type=Notifications)
    except FileNotFoundError:
        return Notifications()
    except ValueError as error:
        raise InputError(f"{site.notifications} is damaged ({error}). Delete it, and add its targets again.") from error
    if found.format > FORMAT:
        raise InputError(f"{site.notifications} was written by a newer Spanwatch. Upgrade this one.")
    return found


@contextmanager
def editing(site: Site) -> Iterator[Notifications]:
    with site.editing():
        notifications = load(site)
        yield notifications
        write_secret(site.notifications, msgspec.json.format(msgspec.json.encode(notifications)) + b"\n")


def add(site: Site, url: str, label: str = "") -> Target:
    service = _client(url)
    if len(service) != 1:
        raise InputError(
            "That is not one URL that Apprise knows, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH."
        )
    target = Target(url, label or str(service[0].service_name))
    with editing(site) as notifications:
        if any(each.url == url for each in notifications.targets):
            raise InputError("That URL is a target already. `spanwatch notify list` shows them.")
        notifications.targets.append(target)
    return target


def set_heartbeat(site: Site, url: str) -> None:
    """An empty URL ends it."""
    try:
        if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
            raise ValueError
    except ValueError:
        raise InputError("The heartbeat takes an http:// or https:// URL.") from None
    with editing(site) as notifications:
        notifications.heartbeat_url = url


def try_all(site: Site) -> list[tuple[Target, str]]:
    """Send each target a test, and record the outcome. Returns each with its problem, or an empty text."""
    title, results = f"Spanwatch ({site.settings().name}): a test", []
    for target in load(site).targets:
        problems = [each.send(title, "Alerts from this site will arrive here.") for each in recipients(target)]
        results.append((target, " ".join(filter(None, problems))))
    if not results:
        raise InputError("There is nobody to notify. Add a target with `spanwatch notify add`.")
    outcomes = {target.url: None if problem else time.time() for target, problem in results}
    with editing(site) as notifications:
        for target in notifications.targets:
            target.tested = outcomes.get(target.url, target.tested)
    return results


def recipients(target: Target) -> list[Recipient]:
    """Each address or number in its URL is sent to by itself, so that one that refuses costs the others nothing."""
    service = _client(target.url)
    addresses = vars(service[0]).get("targets") if len(service) else None
    if not isinstance(addresses, list) or len(addresses) < 2:
        return [Recipient(target.key, service)]
    found = []
    for address in addresses:
        service = _client(target.url)
        vars(service[0])["targets"] = [address]
        found.append(Recipient(f"{target.key} {hashlib.sha256(repr(address).encode()).hexdigest()[:8]}", service))
    return found


def _client(url: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset

    log = logging.getLogger("apprise")
    log.propagate = False  # It quotes URLs.
    asset = AppriseAsset(app_id="Spanwatch", app_desc="Spanwatch", image_url_mask="", image_url_logo="")
    return Apprise(url, asset=asset)
