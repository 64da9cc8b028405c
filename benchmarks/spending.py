"""What the simulated GitHub was asked, and what it charged."""

from collections.abc import Iterable
from typing import NamedTuple

from fixtures.github import Request
from fixtures.github.calls import GRAPHQL


class Spent(NamedTuple):
    requests: int
    rest: int
    points: int
    not_modified: int


def spent(requests: Iterable[Request]) -> Spent:
    """Minting a token is left out: it costs no quota, and each replica needs its own."""
    counted = [each for each in requests if not each.route.endswith("/access_tokens")]
    return Spent(
        requests=len(counted),
        rest=sum(each.cost for each in counted if each.route != GRAPHQL),
        points=sum(each.cost for each in counted if each.route == GRAPHQL),
        not_modified=sum(each.status == 304 for each in counted),
    )
