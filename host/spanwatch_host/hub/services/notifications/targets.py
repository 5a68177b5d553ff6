"""Where notifications go: `notify.json` in the site's folder. Its URLs hold passwords, so nothing shows one whole."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from spanwatch_host.hub.services.notifications.message import Notification
from spanwatch_host.hub.services.notifications.recipients import Recipient, client, recipients_of
from spanwatch_host.site.folder import Site, write_secret
from spanwatch_shared.errors import InputError

FORMAT = 1


@dataclass
class Target:
    url: str
    """Apprise's."""
    label: str
    tested: float | None = None
    """When a test last reached all its recipients."""
    test_failed: bool = False
    """Whether the last test failed, and no message has arrived since."""
    reached: bool = False
    """Whether any message has ever reached one of its recipients."""
    added: float = 0.0

    @property
    def key(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]

    def recipients(self) -> list[Recipient]:
        return recipients_of(self.url, self.key)


@dataclass(frozen=True)
class Trial:
    """How a target took a test."""

    target: Target
    problem: str
    """Empty if it reached every recipient."""
    reached_any: bool


@dataclass
class Notifications:
    format: int = FORMAT
    targets: list[Target] = field(default_factory=list)
    repeat_minutes: float = 60
    heartbeat_url: str = ""


def load(site: Site) -> Notifications:
    return _read(
        site.notifications,
        f"Copy {_last_good_file(site).name} over it, or delete it and add its targets again.",
    )


def load_last_good(site: Site) -> Notifications:
    """Read the copy that stands in for a damaged `notify.json`. It has no targets if it is missing or damaged too."""
    try:
        return _read(_last_good_file(site))
    except (InputError, OSError):
        return Notifications()


def keep_last_good(site: Site, notifications: Notifications) -> None:
    if notifications != load_last_good(site):
        with suppress(OSError):
            _write(_last_good_file(site), notifications)


@contextmanager
def editing(site: Site) -> Iterator[Notifications]:
    with site.editing():
        notifications = load(site)
        yield notifications
        _write(site.notifications, notifications)
        keep_last_good(site, notifications)


def add(site: Site, url: str, label: str = "") -> Target:
    service = client(url)
    if len(service) != 1:
        raise InputError(
            "That is not one URL that Apprise knows, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH."
        )
    target = Target(url, label or str(service[0].service_name), added=time.time())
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


def try_all(site: Site) -> list[Trial]:
    """Send each target a test, and record the outcome."""
    message = Notification(
        f"Spanwatch ({site.settings().name}): a test", "Alerts from this site will arrive here."
    )
    trials = {target.key: _try(target, message) for target in load(site).targets}
    if not trials:
        raise InputError("There is nobody to notify. Add a target with `spanwatch notify add`.")
    with editing(site) as notifications:
        for target in notifications.targets:
            if trial := trials.get(target.key):
                target.test_failed = bool(trial.problem)
                target.reached |= trial.reached_any
                target.tested = target.tested if trial.problem else time.time()
    return list(trials.values())


def note_arrival(site: Site, key: str) -> None:
    """Record that a message has reached a target, which is as good as a test."""
    with editing(site) as notifications:
        for target in notifications.targets:
            if target.key == key:
                target.reached = True
                target.test_failed = False


def _try(target: Target, message: Notification) -> Trial:
    failures = [recipient.send(message) for recipient in target.recipients()]
    reasons = dict.fromkeys(failure.reason for failure in failures if failure)
    return Trial(target, " ".join(reasons), reached_any=None in failures)


def _read(path: Path, remedy: str = "") -> Notifications:
    try:
        found = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Notifications)
    except FileNotFoundError:
        return Notifications()
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). {remedy}") from error
    if found.format > FORMAT:
        raise InputError(f"{path} was written by a newer Spanwatch. Upgrade this one.")
    return found


def _write(path: Path, notifications: Notifications) -> None:
    write_secret(path, msgspec.json.format(msgspec.json.encode(notifications)) + b"\n")


def _last_good_file(site: Site) -> Path:
    return site.notifications.with_suffix(".last-good.json")
