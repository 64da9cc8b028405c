"""Small reads through the GitHub client, for its own tests."""

from typing import Any

from ingest.shapes import Ref
from store.vocabulary import Priority

REPOSITORY = "/repos/{owner}/{repo}"
NAME = "query($id: ID!) { node(id: $id) { ... on Repository { name } } }"


def client_of(api, repo, priority=Priority.VERIFY):
    return api.installation(repo.installation.id, 0, priority)


async def by_rest(api, repo, priority=Priority.VERIFY):
    client = client_of(api, repo, priority)
    found = await client.get(REPOSITORY, Ref, owner=repo.account.login, repo=repo.name)
    return found.id == repo.id


async def by_graphql(api, repo, priority=Priority.VERIFY):
    data, _ = await client_of(api, repo, priority).graphql(NAME, Any, id=repo.node_id)
    return data == {"node": {"name": repo.name}}


def is_a_read(request):
    return request.route in (REPOSITORY, "/graphql")
