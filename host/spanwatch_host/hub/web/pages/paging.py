"""Long lists, a page at a time."""

from typing import Annotated

from fastapi import Query

Page = Annotated[int, Query(ge=1, le=1_000_000)]


def paged(page: int, total: int, size: int) -> tuple[int, int, int]:
    """The page to show, since a live list can shrink; how many there are; and the page's first row."""
    pages = max(-(-total // size), 1)
    return min(page, pages), pages, (min(page, pages) - 1) * size
