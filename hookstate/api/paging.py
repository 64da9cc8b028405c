"""Pages and their cursors. A cursor is only a place in an order: it grants nothing."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from hookstate.api.errors import ApiError
from hookstate.api.routing import Params

LARGEST_PAGE = 100
PageSize = Annotated[int, Meta(ge=1, le=LARGEST_PAGE)]
Place = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Pagination(Struct):
    cursor: str | None


class Page[T](Struct):
    data: list[T]
    pagination: Pagination


class FeedPosition(Struct):
    cursor: str


class Feed[T](Struct):
    """A page of a list that never ends, so there is always a cursor to go on from."""

    data: list[T]
    pagination: FeedPosition


class Paged(Params, kw_only=True):
    limit: PageSize = LARGEST_PAGE
    cursor: Annotated[str, Meta(description="From the page before.")] | UnsetType = UNSET

    @property
    def wanted(self) -> int:
        """One more than a page, which tells whether another follows."""
        return self.limit + 1

    def after[T](self, shape: Any, start: T) -> T:
        if self.cursor is UNSET:
            return start
        try:
            text = base64.b64decode(self.cursor, b"-_", padded=False, ignorechars=b"")
            listing, place = msgspec.json.decode(text, type=tuple[str, shape])
        except ValueError:
            listing = None
        if listing != type(self).__name__:
            raise ApiError("bad_request", "the cursor is not one that this list gave out")
        return cast(T, place)

    def page[Row, T](
        self, rows: Sequence[Row], place: Callable[[Row], object], view: Callable[[Row], T]
    ) -> Page[T]:
        cursor = None
        if len(rows) > self.limit:
            text = msgspec.json.encode((type(self).__name__, place(rows[self.limit - 1])))
            cursor = base64.urlsafe_b64encode(text, padded=False).decode()
        return Page([view(row) for row in rows[: self.limit]], Pagination(cursor))
