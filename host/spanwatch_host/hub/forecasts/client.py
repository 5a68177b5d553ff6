"""The hub's client, for sending files that can be large and slow to read."""

from pathlib import Path
from typing import Any

from spanwatch_host.fleet.client import HubClient


class InspectionsClient(HubClient):
    def send_file(self, path: str, file: Path, **query: Any) -> Any:
        with file.open("rb") as content:
            return self._request("POST", path, params=query, content=content, timeout=None).json()
