"""Splits an Apprise URL into its recipients, and sends to each alone, so that a bad one costs the others nothing."""

import hashlib
import logging
import smtplib
import ssl
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from spanwatch_host.hub.services.notifications.message import Notification

if TYPE_CHECKING:
    from apprise import Apprise

MOST_BYTES = 1000
"""Of a message with its title. The services that a webhook or a mail gateway hides may take no more."""
_ADDRESS_LISTS = {
    "NotifyBulkSMS": ("targets", "groups"),
    "NotifyMatrix": ("rooms", "users"),
    "NotifyNtfy": ("topics",),
    "NotifyPushover": ("devices", "groups"),
    "NotifyRocketChat": ("channels", "rooms", "users"),
    "NotifySlack": ("channels",),
    "NotifySNS": ("phone", "topics"),
}
"""Where a plugin keeps its recipients, if not in `targets` alone."""
_COPIES = ("cc", "bcc")


@dataclass(frozen=True)
class Failure:
    reason: str
    is_refusal: bool
    """Whether the service was reached, so that the message itself may be what it will not take."""


@dataclass(frozen=True)
class Recipient:
    key: str
    service: "Apprise"
    former_keys: tuple[str, ...] = ()
    """Those under which earlier releases recorded what it was told."""

    @property
    def most_bytes(self) -> int:
        return min(
            [MOST_BYTES, *(each.body_maxlen for each in self.service if each.body_maxlen > 0)]
        )

    def send(self, message: Notification) -> Failure | None:
        errors: list[BaseException | None] = []
        with self.service.notify(
            message.body,
            message.title,
            message.kind,
            body_format="text",
            attach=message.attachment,
            interpret_escapes=False,
            # A plugin logs while it handles an exception, and passes it on in no other way.
            log_callback=lambda *_: errors.append(sys.exc_info()[1]),
        ) as result:
            if result:
                return None
            logged = (
                " ".join(each.message for each in result.logs())[:300] or "It was not delivered."
            )
        reason = next(filter(None, map(_cause, errors)), logged)
        return Failure(reason, is_refusal=not any(isinstance(error, OSError) for error in errors))


@dataclass(frozen=True)
class _Address:
    list_name: str
    value: object
    formerly_with: Sequence[object] = ()
    """The addressees under whose keys 0.3.0 recorded its messages."""


def recipients_of(url: str, key: str) -> list[Recipient]:
    """List the recipients of the target that has this URL and key."""
    service = client(url)
    addresses = _addresses(service[0]) if len(service) else []
    if len(addresses) < 2:
        return [Recipient(key, service)]
    found = []
    for address in addresses:
        service = client(url)
        state = vars(service[0])
        state.update({each.list_name: [] for each in addresses})
        state.update({name: set() for name in _COPIES if state.get(name)})
        state[address.list_name] = [address.value]
        former_keys = (key, *(f"{key} {_digest(each)}" for each in address.formerly_with))
        found.append(
            Recipient(f"{key}/{_digest((address.list_name, address.value))}", service, former_keys)
        )
    return found


def client(url: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset

    log = logging.getLogger("apprise")
    log.propagate = False  # It quotes URLs.
    asset = AppriseAsset(
        app_id="Spanwatch", app_desc="Spanwatch", image_url_mask="", image_url_logo=""
    )
    return Apprise(url, asset=asset)


def _cause(error: BaseException | None) -> str:
    """Name a failure that Apprise calls a connection error. Give nothing for any other."""
    calls = traceback.walk_tb(error.__traceback__) if error else ()
    is_in_sign_in = any(frame.f_code is smtplib.SMTP.login.__code__ for frame, _ in calls)
    match error:
        case ssl.SSLCertVerificationError():
            return "The server's certificate is not trusted, or is for another name."
        case smtplib.SMTPAuthenticationError():
            return "The mail server refused the user name or the password."
        case smtplib.SMTPServerDisconnected() if is_in_sign_in:
            # Many hang up on a wrong password, and smtplib then forgets their refusal.
            return "The mail server hung up at sign-in, so it has probably refused the user name or the password."
        case smtplib.SMTPNotSupportedError() if is_in_sign_in:
            return "The mail server takes no password on this connection. Use mailtos://, or another port."
        case UnicodeError() if is_in_sign_in:
            return "The mail user name and password can hold only ASCII characters."
    return ""


def _addresses(plugin: Any) -> list[_Address]:
    """List whom a plugin sends to. A mail's copies become addressees, each with a mail of its own."""
    state = vars(plugin)
    name = type(plugin).__name__
    if name == "NotifyMatrix" and plugin.mode != "off":  # A webhook has its own room.
        return []
    found = [
        _Address(list_name, value, [value])
        for list_name in _ADDRESS_LISTS.get(name, ("targets",))
        if isinstance(state.get(list_name), list)
        for value in state[list_name]
    ]
    addressees = [each.value for each in found]
    copies = {address for list_name in _COPIES for address in state.get(list_name) or ()}
    if addressees and copies:
        has_names = isinstance(addressees[0], tuple)
        copies -= {each[1] if isinstance(each, tuple) else each for each in addressees}
        found += [
            _Address("targets", (False, each) if has_names else each, addressees)
            for each in sorted(copies)
        ]
    return found


def _digest(address: object) -> str:
    return hashlib.sha256(repr(address).encode()).hexdigest()[:8]
