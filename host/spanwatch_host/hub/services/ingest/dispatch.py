"""Delivers flashes: offers each order when its turn has come, and serves its bundle in chunks."""

import base64
import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from spanwatch_host.hub.store import flashes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.site.flashes import Flash, FlashState, to_offer
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import CHUNK_BYTES, Chunk, Fetch, FlashOrder, encode
from spanwatch_shared.protocol.topics import Kind

OFFER_AGAIN_S = 10.0
"""After the last sign of life in a flash."""


class Dispatcher:
    """`keep`, `bundle_of`, `start` and `with_progress` are for any thread; the rest for ingest's."""

    def __init__(
        self, database: Database, bundles: Path, publish: Callable[[str, Kind, bytes], None]
    ) -> None:
        self.changed = threading.Event()
        self._database = database
        self._bundles = bundles
        self._publish = publish
        self._offers: dict[str, FlashOrder] = {}
        self._offer_due: dict[tuple[str, int], float] = {}
        self._sent_bytes: dict[tuple[str, int], int] = {}

    def keep(self, data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        write_atomically(self._path(sha256), data)
        return sha256

    def bundle_of(self, model_id: str) -> bytes:
        """Empty if no such model was flashed through this hub."""
        kept = (
            path
            for path in self._bundles.glob("*.swm")
            if model_id and path.stem.startswith(model_id)
        )
        return next(map(Path.read_bytes, kept), b"")

    def start(self, orders: Sequence[FlashOrder]) -> int:
        """Signatures are for the nodes to judge: they do not trust the hub."""
        for order in orders:
            if order.sha256 and not self._path(order.sha256).exists():
                raise InputError(
                    f"The hub does not have the bundle for {order.node}. Flash its file again."
                )
        with self._database.writing() as connection:
            rollout = flashes.add_rollout(connection, orders, time.time())
        self.changed.set()
        return rollout

    def with_progress(self, flash: Flash) -> Flash:
        sent = self._sent_bytes.get((flash.order.node, flash.order.counter), 0)
        return replace(
            flash, sent_bytes=flash.order.size if flash.state is FlashState.DONE else sent
        )

    def offer(self) -> None:
        self.changed.clear()
        with self._database.reading() as connection:
            unfinished = flashes.of_unfinished_rollouts(connection, time.time())
        due = [
            flash
            for _, group in groupby(unfinished, lambda each: each.rollout)
            for flash in to_offer(list(group))
        ]
        if new := [flash.order for flash in due if flash.state is FlashState.WAITING]:
            with self._database.writing() as connection:
                for order in new:
                    flashes.mark_offered(connection, order)
        self._offers = {flash.order.node: flash.order for flash in due}
        keys = [(order.node, order.counter) for order in self._offers.values()]
        now = time.monotonic()
        self._offer_due = {key: self._offer_due.get(key, now) for key in keys}
        self._sent_bytes = {key: self._sent_bytes.get(key, 0) for key in keys}
        for key in keys:
            if self._offer_due[key] <= now:
                self._offer_due[key] = now + OFFER_AGAIN_S
                self._publish(key[0], Kind.FLASH, encode(self._offers[key[0]]))

    def remind(self, node: str) -> None:
        """`node` has just connected, and may have missed its offer."""
        if order := self._offers.get(node):
            self._offer_due[node, order.counter] = 0.0

    def serve(self, node: str, fetch: Fetch) -> None:
        order = self._offers.get(node)
        if order is None or order.counter != fetch.counter or fetch.offset >= order.size:
            return
        try:
            with self._path(order.sha256).open("rb") as file:
                file.seek(fetch.offset)
                data = file.read(min(CHUNK_BYTES, order.size - fetch.offset))
        except OSError:
            data = b""
        self._sent_bytes[node, order.counter] = fetch.offset + len(data)
        self._offer_due[node, order.counter] = time.monotonic() + OFFER_AGAIN_S
        self._publish(
            node,
            Kind.CHUNK,
            encode(Chunk(order.counter, fetch.offset, base64.b64encode(data).decode())),
        )

    def _path(self, sha256: str) -> Path:
        return self._bundles / f"{sha256}.swm"
