"""A site's folder: its settings, keys and enrolled nodes."""

import dataclasses
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError
from spanwatch_shared.locking import locked
from spanwatch_shared.protocol.link import Broker, broker_at
from spanwatch_shared.protocol.signing import new_key_pair
from spanwatch_shared.protocol.topics import DEFAULT_SITE, HUB, check_name

FORMAT = 1
_LONGEST_STRUCTURE = 200
_LONGEST_SPAN = 40
_LONGEST_M = 10_000_000


@dataclass
class Member:
    structure: str
    password_hash: str
    revoked: bool = False
    enrolled: float = 0.0
    """When its present hardware was."""
    position_m: float | None = None
    """Along the structure, from either end."""
    span: str = ""

    def placed(self, structure: str | None, position_m: float | None, span: str | None) -> "Member":
        """None leaves each as it is, but a place does not move to another structure."""
        structure = check_structure(self.structure if structure is None else structure)
        kept = self if structure == self.structure else Member("", "")
        position_m = kept.position_m if position_m is None else position_m
        span = kept.span if span is None else span
        if position_m is not None and not abs(position_m) < _LONGEST_M:
            raise InputError(
                f"`position_m` is {position_m:g}; it must be in metres, and under {_LONGEST_M:,}."
            )
        if len(span) > _LONGEST_SPAN or not span.isprintable():
            raise InputError(
                f"Name the node's `span` in up to {_LONGEST_SPAN} characters, such as 2 or north."
            )
        return dataclasses.replace(
            self, structure=structure, position_m=position_m, span=span.strip()
        )


@dataclass
class Settings:
    format: int = FORMAT
    name: str = DEFAULT_SITE
    addresses: list[str] = field(default_factory=list)
    """The names in the certificate; nodes use the first. Empty before `site init`."""
    mqtt_port: int = 8883
    hub_password_hash: str = ""
    hub_url: str = "http://127.0.0.1:8080"
    """Where the hub last listened."""
    hub_broker: str = "mqtt://127.0.0.1:1883"
    """The broker that the hub last used."""
    broker: str = ""
    """The one that the hub was last told to use: a URL, or `embedded`."""
    allow_plaintext: bool = False
    public_url: str = ""
    """Where people reach the hub, if that is not where it listens."""
    trusted_proxies: list[str] = field(default_factory=list)
    """The networks whose `X-Forwarded-For` and `X-Forwarded-Proto` the hub believes."""
    time_zone: str = ""
    """Of pages, messages and reports. Empty is that of the hub's machine."""
    issuer: str = ""
    """The office that issues the reports."""
    restore_id: str = ""
    """Random for each restore, so that a hub can refuse a command that was run on a copy of its site."""
    database: str = ""
    """A PostgreSQL URL; empty for the SQLite file in the folder."""
    keep_days: int = 0
    """How long the hub keeps measurements; 0 is for ever."""
    nodes: dict[str, Member] = field(default_factory=dict)


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.absolute()
        self.settings_file = folder / "site.json"
        self.token = folder / "hub.token"
        self.read_only_token = folder / "hub.read-only.token"
        self.notifications = folder / "notify.json"
        self.forecast = folder / "forecast"
        self.hub_password = folder / "hub.password"
        self.signing_key = folder / "signing.key"
        self.public_key = folder / "signing.pub"
        self.ca = folder / "ca.crt"
        self.ca_key = folder / "ca.key"
        self.certificate = folder / "server.crt"
        self.certificate_key = folder / "server.key"
        self.mosquitto = folder / "mosquitto"
        self.bundles = folder / "bundles"

    def create(self, name: str | None = None) -> None:
        """Make whatever is missing of the folder, its tokens and its signing keys."""
        if name is not None:
            check_name(name, "site's name")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked():
            if not self.public_key.exists():
                if self.signing_key.exists():
                    raise InputError(
                        f"{self.public_key} is missing. Copy it back from any enrolled node."
                    )
                private, public = new_key_pair()
                write_secret(self.signing_key, private)
                write_atomically(self.public_key, public)
            for token in (self.token, self.read_only_token, self.hub_password):
                if not token.exists():
                    write_secret(token, new_secret())
            if not self.settings_file.exists():
                self.save(Settings(name=name or DEFAULT_SITE))

    def settings(self) -> Settings:
        try:
            content = json.loads(self.settings_file.read_text(encoding="utf-8-sig"))
            if content["format"] > FORMAT:
                raise InputError(
                    f"{self.settings_file} was written by a newer Spanwatch. Upgrade this one."
                )
            return msgspec.convert(content, Settings)
        except FileNotFoundError as error:
            raise InputError(
                f"{self.folder} is not a site. `spanwatch site init` or `spanwatch hub` makes one."
            ) from error
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self.settings_file} is damaged ({error}). Restore it from a backup."
            ) from error

    def save(self, settings: Settings) -> None:
        write_secret(self.settings_file, json.dumps(dataclasses.asdict(settings), indent=2) + "\n")

    @contextmanager
    def editing(self) -> Iterator[Settings]:
        """The settings, saved afterwards, with other commands kept out meanwhile."""
        self.settings()
        with self._locked():
            settings = self.settings()
            before = dataclasses.asdict(settings)
            yield settings
            if (
                dataclasses.asdict(settings) != before
            ):  # A hub must be able to start on a full disk.
                self.save(settings)

    def read_token(self, *, read_only: bool = False) -> str:
        path = self.read_only_token if read_only else self.token
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        if len(token) < 16 or not (token.isascii() and token.isprintable()):
            raise InputError(
                f"{path} must hold 16 or more ASCII characters. Delete it, and the hub makes one."
            )
        return token

    def hub_account_at(self, url: str, *, allow_plaintext: bool = False) -> Broker:
        password = self.hub_password.read_text().strip() if self.hub_password.exists() else None
        ca = self.ca if self.ca.exists() else None
        return broker_at(
            url, ca=ca, username=HUB, password=password, allow_plaintext=allow_plaintext
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if hasattr(os, "geteuid") and os.geteuid() == 0 != self.folder.stat().st_uid:
            raise InputError(
                f"{self.folder} belongs to another user, whose hub and broker could not read what root writes there. "
                "Run this as that user: sudo -iu USER spanwatch ..."
            )
        with locked(
            self.folder / ".lock", f"Another command is still changing {self.folder}.", wait_s=120
        ):
            yield


def check_structure(structure: str) -> str:
    structure = structure.strip()
    if not (0 < len(structure) <= _LONGEST_STRUCTURE and structure.isprintable()):
        raise InputError(
            f"Name the node's structure with `structure`, in up to {_LONGEST_STRUCTURE} characters."
        )
    return structure


def new_secret() -> str:
    return secrets.token_hex(32) + "\n"


def write_secret(path: Path, content: bytes | str) -> None:
    write_atomically(path, content, mode=0o600)
