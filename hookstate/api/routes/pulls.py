"""Pull requests and their head moves."""

from operator import attrgetter, itemgetter
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from hookstate.api.names import NamePart
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from store.queries import pulls
from store.scalars import Id
from store.views.pulls import HeadMoveView, PullView, head_move_view

Author = Annotated[
    str,
    Meta(
        pattern=r"^[^\x00-\x1f]{1,256}$", description="A login, such as `my-app[bot]`, in any case."
    ),
]


class Pulls(Paged, kw_only=True):
    owner: NamePart
    name: NamePart
    author: Author | UnsetType = UNSET


class PullNumber(Params):
    owner: NamePart
    name: NamePart
    number: Id


class HeadMoves(Paged, kw_only=True):
    owner: NamePart
    name: NamePart
    number: Id


@route("GET", "/v1/repositories/{owner}/{name}/pulls")
async def list_pulls(call: Call, params: Pulls) -> Page[PullView]:
    """A repository's open pull requests, by number."""
    name, after = f"{params.owner}/{params.name}", params.after(Place, 0)
    found = await call.store.read(
        pulls.open_page, call.factory, name, after, params.wanted, params.author or None
    )
    return params.page(found, attrgetter("number"), lambda view: view)


@route("GET", "/v1/repositories/{owner}/{name}/pulls/{number}")
async def get_pull(call: Call, params: PullNumber) -> One[PullView]:
    """One pull request, in any state."""
    name = f"{params.owner}/{params.name}"
    return One(await call.store.read(pulls.view, call.factory, name, params.number))


@route("GET", "/v1/repositories/{owner}/{name}/pulls/{number}/head-moves")
async def list_head_moves(call: Call, params: HeadMoves) -> Page[HeadMoveView]:
    """A pull request's head moves, oldest first."""
    name, seen = f"{params.owner}/{params.name}", params.after(Place, 0)
    moves = await call.store.read(pulls.head_moves, call.factory, name, params.number)
    counted = list(enumerate(moves[seen : seen + params.wanted], seen + 1))
    return params.page(counted, itemgetter(0), lambda row: head_move_view(row[1]))
