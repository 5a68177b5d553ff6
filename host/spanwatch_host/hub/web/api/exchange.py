"""Reading requests and writing answers: JSON, and lists that page and download as CSV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Depends, Query, Request, Response

from spanwatch_host.hub.domain.sizes import check_size
from spanwatch_host.hub.services.ingest.decoding import MALFORMED
from spanwatch_host.hub.web.api.downloads import records_csv
from spanwatch_host.reporting.csv_files import rows_csv
from spanwatch_shared.errors import InputError

T = TypeVar("T")

MAX_JSON_BYTES = 4_000_000


@dataclass(frozen=True)
class _Listing:
    limit: Annotated[int | None, Query(ge=1, lt=2**31, description="How many rows at most.")] = None
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0
    format: Literal["json", "csv"] = "json"

    def limit_or(self, usual: int) -> int | None:
        """A CSV file is whole unless it is asked otherwise."""
        return self.limit or (None if self.format == "csv" else usual)

    def of(self, rows: Sequence[Any], name: str, header: Iterable[str] = ()) -> Response:
        return self.page(rows[self.offset :][: self.limit], len(rows), name, header)

    def page(
        self, rows: Sequence[Any], total: int, name: str, header: Iterable[str] = ()
    ) -> Response:
        """`header` is for a CSV file with no rows."""
        answer = (
            as_csv(msgspec.to_builtins(rows), name, header)
            if self.format == "csv"
            else as_json(rows)
        )
        answer.headers["X-Total-Count"] = str(total)
        return answer


Listing = Annotated[_Listing, Depends()]


def as_json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def as_csv(rows: Sequence[Mapping[str, Any]], name: str, header: Iterable[str] = ()) -> Response:
    """With a byte order mark, without which Excel misreads all but ASCII."""
    text = records_csv(rows) if rows else rows_csv([header])
    return Response(
        text.encode("utf-8-sig"), media_type="text/csv", headers=attachment(f"{name}.csv")
    )


def attachment(name: str) -> dict[str, str]:
    plain = "".join(
        letter if letter.isascii() and (letter.isalnum() or letter in "._") else "-"
        for letter in name
    )
    return {"Content-Disposition": f'attachment; filename="{plain}"'}


async def body(request: Request, limit: int) -> bytes:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        check_size(len(data), limit)
    return bytes(data)


async def json_body(request: Request, shape: type[T], limit: int = MAX_JSON_BYTES) -> T:
    try:
        return msgspec.json.decode(await body(request, limit), type=shape)
    except MALFORMED as error:
        raise InputError(f"The request is malformed: {error}.") from error


def given(shape: type, limit: int = MAX_JSON_BYTES) -> Any:
    """The request's JSON as a dependency, so that its route can run in a thread."""

    async def read(request: Request) -> Any:
        return await json_body(request, shape, limit)

    return Depends(read)


def takes(shape: type, *, many: bool = False) -> dict[str, Any]:
    """For OpenAPI: a route's body is a file if `shape` is bytes, and otherwise this flat dataclass as JSON."""
    kind = "application/octet-stream"
    schema = {"type": "string", "format": "binary"}
    if shape is not bytes:
        parts = msgspec.json.schema_components([shape], ref_template="{name}")[1]
        kind = "application/json"
        schema = parts[shape.__name__]
        schema["properties"] = _spelled_out(schema["properties"], parts)
    content = {kind: {"schema": {"type": "array", "items": schema} if many else schema}}
    return {"requestBody": {"required": True, "content": content}}


def _spelled_out(schema: Any, parts: dict[str, Any]) -> Any:
    """With each enumeration in place of the reference to it."""
    if isinstance(schema, list):
        return [_spelled_out(each, parts) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return parts.get(schema.get("$ref", "")) or {
        name: _spelled_out(each, parts) for name, each in schema.items()
    }
