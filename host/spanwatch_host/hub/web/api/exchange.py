"""Writing answers: JSON, and lists that page and download as CSV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, Query, Response

from spanwatch_host.hub.web.api.downloads import records_csv
from spanwatch_host.reporting.csv_files import rows_csv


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


def plain_name(name: str) -> str:
    """Make a file's name safe for a header, and for any file system."""
    return "".join(
        letter if letter.isascii() and (letter.isalnum() or letter in "._") else "-"
        for letter in name
    )


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{plain_name(name)}"'}
