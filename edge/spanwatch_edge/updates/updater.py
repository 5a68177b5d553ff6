"""Takes flashes on a thread of its own, while the old model goes on monitoring."""

import base64
import hashlib
import logging
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from spanwatch_edge.config import Config
from spanwatch_edge.updates.apart import run_apart
from spanwatch_edge.updates.models import FlashRecord, LoadedModel, ModelStore, prepare
from spanwatch_edge.uplink.sender import Uplink
from spanwatch_shared.bundle import MAX_BUNDLE_BYTES, decode_bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Chunk, Fetch, FlashOrder, FlashResult, decode, encode
from spanwatch_shared.protocol.topics import Kind

MOST_FETCHES = 50
FETCH_AGAIN_S = 3.0
FETCH_PACE_S = 0.025

log = logging.getLogger(__name__)


class _WithdrawnError(Exception):
    """The hub no longer serves this flash. If it is still wanted, it will be offered again."""


class Updater:
    def __init__(
        self,
        config: Config,
        models: ModelStore,
        uplink: Uplink,
        switch: Callable[[LoadedModel | None], None],
    ) -> None:
        self._config = config
        self.is_busy = False
        """Whether it is taking a flash."""
        self._models = models
        self._uplink = uplink
        self._switch = switch
        self._inbox: queue.Queue[FlashOrder | Chunk] = queue.Queue(maxsize=32)
        self._next: FlashOrder | None = None
        self._logged: FlashResult | None = None
        uplink.flash_counter = models.record.counter
        uplink.handlers[Kind.FLASH] = lambda payload: self._receive(decode(FlashOrder, payload))
        uplink.handlers[Kind.CHUNK] = lambda payload: self._receive(decode(Chunk, payload))

    def serve(self) -> None:
        while True:
            order = self._next or self._inbox.get()
            self._next = None
            if isinstance(order, FlashOrder):
                self.is_busy = True
                with suppress(_WithdrawnError):
                    self._answer(self.take(order))
                self.is_busy = False

    def take(self, order: FlashOrder) -> FlashResult:
        try:
            run_apart(partial(_authenticate, order, self._config), "The check of the signature")
            record = self._models.record
            if order.signature == record.signature and record.result:
                return record.result  # The hub has not heard it yet.
            if order.counter <= record.counter:
                raise InputError(
                    f"The flash is replayed: its counter {order.counter} is not above {record.counter}."
                )
        except (InputError, OSError) as error:
            return FlashResult(order.counter, False, str(error))
        attempt = FlashRecord(record.active, order.counter, order.signature)
        try:
            result = self._install(order, attempt)
        except (InputError, OSError) as error:
            result = FlashResult(order.counter, False, str(error))
            with suppress(OSError):
                self._models.write(replace(attempt, result=result))
        with suppress(OSError):
            self._models.tidy()
        return result

    def _receive(self, message: FlashOrder | Chunk) -> None:
        with suppress(queue.Full):
            self._inbox.put_nowait(message)

    def _answer(self, result: FlashResult) -> None:
        if result != self._logged:  # The hub offers a flash again until it has the answer.
            log.info(
                "Flash %d %s",
                result.counter,
                "is running." if result.ok else f"was refused. {result.reason}",
            )
        self._logged = result
        self._uplink.flash_counter = self._models.record.counter
        self._uplink.post(Kind.RESULTS, result)

    def _install(self, order: FlashOrder, attempt: FlashRecord) -> FlashResult:
        if order.size > MAX_BUNDLE_BYTES:
            raise InputError(
                f"The bundle is too large: {order.size} bytes, against a limit of {MAX_BUNDLE_BYTES}."
            )
        data = self._download(order) if order.sha256 else None
        model = self._open(data, order.force)
        if data is not None:
            self._models.keep(order.sha256, data)
        result = FlashResult(
            order.counter, True, "" if model else "The node now has no model, and judges nothing."
        )
        self._models.write(replace(attempt, active=order.sha256, result=result))
        self._switch(model)
        return result

    def _download(self, order: FlashOrder) -> bytes:
        data = bytearray()
        while len(data) < order.size:
            piece = self._fetch(order, len(data))
            if not piece:
                raise InputError(
                    f"The bundle is truncated: the hub has {len(data)} of its {order.size} bytes."
                )
            data += piece
        if hashlib.sha256(data).hexdigest() != order.sha256:
            raise InputError("The bundle was altered: it is not the file that was signed.")
        return bytes(data)

    def _fetch(self, order: FlashOrder, offset: int) -> bytes:
        for attempt in range(1, MOST_FETCHES + 1):
            time.sleep(FETCH_PACE_S)
            self._uplink.publish(Kind.FETCH, encode(Fetch(order.counter, offset)))
            deadline = time.monotonic() + attempt * FETCH_AGAIN_S
            with suppress(queue.Empty, ValueError):
                while (
                    message := self._inbox.get(timeout=max(deadline - time.monotonic(), 0))
                ) != order:
                    if isinstance(message, FlashOrder):  # The hub offers one flash at a time.
                        self._next = message
                        raise _WithdrawnError
                    if (message.counter, message.offset) == (order.counter, offset):
                        return base64.b64decode(message.data)
        raise _WithdrawnError

    def _open(self, data: bytes | None, force: bool) -> LoadedModel | None:
        if data is None:
            return self._models.configured()
        bundle = decode_bundle(data, "The bundle")
        return prepare(bundle, self._config, self._models.layout, force=force, dry_run=True)


def _authenticate(order: FlashOrder, config: Config) -> str:
    from spanwatch_shared.protocol.signing import (
        verify,  # 9 MB that only the checking process holds.
    )

    if config.site_key is None:
        raise InputError(
            "The node has no key to check a flash with. Set its `site_key` to the site's signing.pub."
        )
    verify(order, config.site_key.read_bytes())
    if (order.site, order.node) != (config.site, config.id):
        raise InputError(
            f"The flash was signed for {order.site}/{order.node}, which is another node."
        )
    return ""
