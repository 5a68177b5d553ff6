"""The hub's HTTP API, as the fleet commands use it."""

import ssl
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
import msgspec

from spanwatch_host.site.folder import Site
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError, SpanwatchError
from spanwatch_shared.protocol.link import is_loopback, trusting

T = TypeVar("T")

RESTORE_HEADER = "X-Spanwatch-Restore"


class HubUnreachableError(SpanwatchError):
    pass


class HubClient:
    def __init__(self, site: Site, url: str | None = None) -> None:
        self.url = url = url or site.settings().hub_url
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(url)
        except ValueError as error:
            raise InputError(f"{url!r} is not a hub's URL. Write https://HOST:PORT.") from error
        if parts.scheme == "http" and not is_loopback(parts.hostname):
            raise InputError(
                f"{url} would send the token across the network unencrypted. Use https://."
            )
        headers = {"Authorization": f"Bearer {site.read_token()}"}
        if restore_id := site.settings().restore_id:
            headers[RESTORE_HEADER] = restore_id
        if is_loopback(parts.hostname):
            headers["Accept-Encoding"] = "identity"
        # Plain HTTP needs no authorities, and loading the system's takes longer than most requests.
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if parts.scheme == "https":
            trust = trusting(site.ca if site.ca.exists() else None)
        self._http = httpx.Client(
            base_url=url,
            headers=headers,
            verify=trust,
            trust_env=False,  # A proxy from the environment would be shown the token.
            timeout=30,
        )

    def get(self, path: str, **query: Any) -> Any:
        return self._request("GET", path, params=query).json()

    def get_as(self, shape: type[T], path: str, **query: Any) -> T:
        return msgspec.json.decode(self._request("GET", path, params=query).content, type=shape)

    def text(self, path: str) -> str:
        return self._request("GET", path).text

    def content(self, path: str, *, timeout_s: float | None = 30) -> bytes:
        return self._request("GET", path, timeout=timeout_s).content

    def save(self, path: str, out: Path, **query: Any) -> None:
        """For an answer that can be large. `out` appears whole or not at all."""
        with (
            closing(self._request("GET", path, params=query, stream=True)) as response,
            atomic_path(out) as draft,
        ):
            try:
                with draft.open("wb") as file:
                    file.writelines(response.iter_bytes())
            except httpx.TransportError as error:
                raise HubUnreachableError(
                    f"The hub at {self.url} broke off {out.name} ({error})."
                ) from error

    def post(self, path: str, body: object, *, timeout_s: float | None = 30) -> Any:
        return self._request("POST", path, json=msgspec.to_builtins(body), timeout=timeout_s).json()

    def upload(self, data: bytes) -> str:
        """Hand the hub a bundle; its SHA-256."""
        return str(self._request("POST", "/api/bundles", content=data).json()["sha256"])

    def send_file(self, path: str, file: Path, **query: Any) -> Any:
        """For a file that can be large, and slow for the hub to read."""
        with file.open("rb") as content:
            return self._request("POST", path, params=query, content=content, timeout=None).json()

    def close(self) -> None:
        self._http.close()

    def _request(
        self, method: str, path: str, *, stream: bool = False, **options: Any
    ) -> httpx.Response:
        try:
            response = self._http.send(
                self._http.build_request(method, path, **options), stream=stream
            )
        except httpx.TransportError as error:
            advice = "Start `spanwatch hub`, or name it with `hub`"
            if "WRONG_VERSION_NUMBER" in str(error):
                advice = "It speaks plain HTTP, so write http://"
            raise HubUnreachableError(
                f"The hub at {self.url} does not answer ({error}). {advice}."
            ) from error
        if response.is_success:
            return response
        response.read()
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise InputError(
                f"The hub at {self.url} refuses this site's token. Check `site` and `hub`."
            )
        is_json = response.headers.get("content-type") == "application/json"
        detail = (
            response.json().get("detail")
            if is_json
            else f"{self.url} answered {response.status_code}."
        )
        raise (InputError if response.is_client_error else SpanwatchError)(str(detail))
