"""A logger's folder on S3 or an SFTP server. Each file is copied here, to be read as any other."""

import logging
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from spanwatch_host.following.folders import Stamp
from spanwatch_host.recordings.finding import is_hidden
from spanwatch_shared.errors import InputError

PASSWORD_VARIABLE = "SPANWATCH_SFTP_PASSWORD"
_SECRET_VARIABLES = (
    PASSWORD_VARIABLE,
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_TIMEOUT_S = 30
_MOST_KEPT_BYTES = 500_000_000
"""Of copies that wait for their turn. Files beyond that are fetched a second time."""


class RemoteFolder:
    poll_s = 4.0  # S3 charges for each listing.

    def __init__(self, address: str, copies: Path) -> None:
        self._address = _checked(address)
        self.label = address.rstrip("/")
        self.root = copies
        self._path = self._address.path.rstrip("/")
        if self._address.scheme == "s3":
            self._path = self.label.partition("://")[2]
        self._filesystem: Any = None
        self._copies: dict[str, Stamp] = {}
        self._kept_bytes = 0
        shutil.rmtree(copies, ignore_errors=True)
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # It repeats errors as tracebacks.

    def scan(self, watched: Collection[str]) -> dict[str, Stamp]:
        with self._connected() as filesystem:
            found = filesystem.find(self._path or "/", detail=True, on_error="raise")
        stamps = {}
        for path, facts in found.items():
            name = path.removeprefix(self._path).removeprefix("/")
            # A key may hold `..` or `//`, and must not lead out of the folder of copies.
            if all(part and not is_hidden(part) for part in name.replace("\\", "/").split("/")):
                stamps[name] = Stamp(facts["size"], facts["mtime"].timestamp())
        return stamps

    def fetch(self, name: str, stamp: Stamp) -> Path:
        copy = self.root / name
        if self._copies.get(name) != stamp:
            self.release(name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with self._connected() as filesystem:
                filesystem.get_file(f"{self._path}/{name}", str(copy))
            self._copies[name] = stamp
            self._kept_bytes += stamp.size
        return copy

    def release(self, name: str, *, is_needed_again: bool = False) -> None:
        if name in self._copies and not (is_needed_again and self._kept_bytes < _MOST_KEPT_BYTES):
            self._kept_bytes -= self._copies.pop(name).size
            (self.root / name).unlink(missing_ok=True)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        """Turn the many exceptions of the clients into `OSError`, and connect afresh after one."""
        try:
            if self._filesystem is None:
                self._filesystem = _s3() if self._address.scheme == "s3" else _sftp(self._address)
            yield self._filesystem
        except ImportError:
            raise
        except Exception as error:
            if self._filesystem is not None and self._address.scheme == "sftp":
                with suppress(Exception):
                    self._filesystem.client.close()
            self._filesystem = None
            kind = (
                type(error) if isinstance(error, FileNotFoundError | PermissionError) else OSError
            )
            raise kind(_without_secrets(str(error) or type(error).__name__)) from None


def _checked(address: str) -> SplitResult:
    """Split an address. No error repeats it, since it may hold a password."""
    advice = "Give a folder, s3://BUCKET/PREFIX or sftp://USER@HOST:PORT/PATH."
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("s3", "sftp") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise InputError(f"That address cannot be followed. {advice}")
    has_account = parts.scheme == "s3" and parts.username
    if parts.password or has_account or parts.query or parts.fragment or "@" in parts.path:
        raise InputError(
            "The address may hold no password, key or query, which other users could read. Set "
            f"{PASSWORD_VARIABLE}, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in the environment."
        )
    return parts


def _s3() -> Any:
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import FileSelector, S3FileSystem

    class ListedAtOnce(ArrowFSWrapper):  # type: ignore[misc]
        """fsspec's own makes a request for each subfolder."""

        def find(self, path: str, **_: Any) -> dict[str, Any]:
            found = self.fs.get_file_info(FileSelector(path, recursive=True))
            return {
                each.path: {"size": each.size, "mtime": each.mtime}
                for each in found
                if each.is_file
            }

    client = S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"),
        connect_timeout=_TIMEOUT_S,
        request_timeout=_TIMEOUT_S,
    )
    return ListedAtOnce(client, skip_instance_cache=True)


def _sftp(address: SplitResult) -> Any:
    import paramiko
    from fsspec.implementations.sftp import SFTPFileSystem

    class KnownHostsOnly(SFTPFileSystem):  # type: ignore[misc]
        """fsspec's own reads no `known_hosts`, and trusts any server."""

        def _connect(self) -> None:
            self.client = paramiko.SSHClient()
            for known in (Path("/etc/ssh/ssh_known_hosts"), Path.home() / ".ssh/known_hosts"):
                if known.exists():
                    self.client.load_system_host_keys(str(known))
            try:
                self.client.connect(self.host, **self.ssh_kwargs)
                self.ftp = self.client.open_sftp()
            except BaseException:
                self.client.close()
                raise
            if channel := self.ftp.get_channel():
                channel.settimeout(_TIMEOUT_S)

    return KnownHostsOnly(
        address.hostname,
        port=address.port or 22,
        username=address.username and unquote(address.username),
        password=os.environ.get(PASSWORD_VARIABLE),
        timeout=_TIMEOUT_S,
        skip_instance_cache=True,
    )


def _without_secrets(message: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        message = message.replace(secret, "***")
    return message
