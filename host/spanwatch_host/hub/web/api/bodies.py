"""The limits on a request's body, and the words for one that FastAPI cannot read."""

from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from spanwatch_host.hub.domain.sizes import check_size
from spanwatch_host.hub.services.ingest.decoding import MALFORMED
from spanwatch_host.hub.web.api.access import OWN_PASSWORD

MAX_JSON_BYTES = 4_000_000
MAX_CREDENTIAL_BYTES = 4096
_TAKE_CREDENTIALS = ("/session", OWN_PASSWORD)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
TAKES_FILE = {"requestBody": {"required": True, "content": _FILE}}
"""For OpenAPI, on a route that reads a file from the request itself."""


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Read a request's body, and refuse it as soon as it is too large."""
    content = bytearray()
    async for piece in request.stream():
        content += piece
        check_size(len(content), max_bytes)
    return bytes(content)


class JsonRoute(APIRoute):
    """The class of every route that has a JSON body. Too large a body gets status 413, and a malformed one 400."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        max_bytes = MAX_CREDENTIAL_BYTES if self.path in _TAKE_CREDENTIALS else MAX_JSON_BYTES

        async def handle_json(request: Request) -> Response:
            content = await read_body(request, max_bytes)
            try:
                return await handle(_JsonRequest(request, content))
            except RequestValidationError as error:
                first = error.errors()[0]
                source, *place = first["loc"]
                if source != "body":
                    raise
                field = ".".join(map(str, place)) or "body"
                raise _malformed(f"`{field}`: {first['msg']}") from error

        return handle_json


class _JsonRequest(Request):
    """A request whose body has been read, and counts as JSON whatever its sender calls it, as with `curl -d`."""

    def __init__(self, request: Request, content: bytes) -> None:
        MutableHeaders(scope=request.scope)["Content-Type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._content = content

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        # The standard library would let NaN, infinity and half a character through.
        try:
            return msgspec.json.decode(self._content)
        except MALFORMED as error:
            raise _malformed(str(error)) from error


def _malformed(problem: str) -> HTTPException:
    return HTTPException(400, f"The request is malformed: {problem.rstrip('.')}.")
