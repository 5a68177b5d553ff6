"""Where each node of a fleet has its healthy recordings: in a folder, or at the site's hub."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from spanwatch_host.recordings import ReadOptions, Recording, open_recordings
from spanwatch_host.recordings.finding import as_asked, find_files
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site
from spanwatch_host.site.hub_recordings import healthy_recordings
from spanwatch_host.site.hub_time import use_zone_of, with_zone
from spanwatch_host.workbench.ledger import digest, stamp
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.captures import Cause


class NodeRecordings(Protocol):
    """It is sent to a worker, which opens it."""

    @property
    def node(self) -> str: ...

    def stamp(self) -> str:
        """Changes when the node's model should be built again."""

    def open(self, reading: ReadOptions) -> AbstractContextManager[list[Recording]]: ...


@dataclass(frozen=True)
class InFolder:
    node: str
    folder: Path

    def stamp(self) -> str:
        return stamp(find_files([self.folder]))

    def open(self, reading: ReadOptions) -> AbstractContextManager[list[Recording]]:
        return nullcontext(open_recordings(self.folder, reading))


@dataclass(frozen=True)
class AtHub:
    node: str
    site: Path
    """Workers read the token from this folder, so it never passes through the scheduler."""
    url: str

    def stamp(self) -> str:
        """Of what people have ordered. The samples that trickle in every day must not move a baseline unasked."""
        with closing(HubClient(Site(self.site), self.url)) as hub:
            history, captures = (
                hub.get(f"/api/nodes/{self.node}/{part}") for part in ("history", "captures")
            )
            baseline = hub.get(f"/api/nodes/{self.node}/baseline")
        in_force = ("replace", baseline["healthy_since"], baseline["vouched_until"])
        return digest(
            [
                (record["since"], record["until"])
                for record in history
                if record["action"] == "maintenance"
                or (record["action"], record["since"], record["until"]) == in_force
            ],
            [(each["time"], each["seconds"]) for each in captures if each["cause"] == Cause.RECORD],
        )

    @contextmanager
    def open(self, reading: ReadOptions) -> Iterator[list[Recording]]:
        with closing(HubClient(Site(self.site), self.url)) as hub:
            recordings = healthy_recordings(hub, self.node).recordings
            if reading.channels:
                recordings = with_channels(recordings, reading.channels)
            use_zone_of(hub)
            yield as_asked(
                recordings,
                replace(reading, since=with_zone(reading.since), until=with_zone(reading.until)),
            )


def in_folders(root: Path, out: Path) -> list[NodeRecordings]:
    """Each folder in `root` is named for its node."""
    folders = [
        path
        for path in sorted(root.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__"))
    ]
    if not (folders := [path for path in folders if path.resolve() != out.resolve()]):
        raise InputError(
            f"{root} holds no folder. Put each node's recordings in a folder with the node's name."
        )
    return [InFolder(path.name, path.resolve()) for path in folders]


def at_hub(site: Site, url: str | None = None) -> list[NodeRecordings]:
    revoked = {name for name, member in site.settings().nodes.items() if member.revoked}
    with closing(HubClient(site, url)) as hub:
        names = sorted({each["id"] for each in hub.get("/api/nodes")} - revoked)
    if not names:
        raise InputError("No node is enrolled or has reported yet. `spanwatch enroll` adds one.")
    return [AtHub(name, site.folder, hub.url) for name in names]
