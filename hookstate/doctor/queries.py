"""Each GraphQL query that hookstate makes, ready to be tried on a sample. Pure."""

import re
from typing import Any, NamedTuple

from reconcile.conflicts import git_objects, verify
from reconcile.github import watched_files
from reconcile.jobs import pulls, repositories
from reconcile.jobs.protection import graphql as protection
from store.queries.samples import Sample

NO_OBJECT = "0" * 40


class Query(NamedTuple):
    # What does not work without it.
    purpose: str
    text: str
    variables: dict[str, Any]
    has_fallback: bool = False


def every_query(sample: Sample, watched: tuple[str, ...]) -> list[Query]:
    repository = sample.busiest.node_id
    pull = sample.pulls[0].node_id if sample.pulls else repository
    values = protection.variables(sample.installation) | {
        "ids": [repository],
        "repository": repository,
        "pull": pull,
        "first": 1,
        "o0": NO_OBJECT,
        "expression": f"HEAD:{watched[0] if watched else ''}",
    }

    def query(purpose: str, text: str, has_fallback: bool = False, **own: Any) -> Query:
        wanted = set(re.findall(r"\$(\w+):", text))
        given = {name: value for name, value in (values | own).items() if name in wanted}
        return Query(purpose, text, given, has_fallback)

    fragment = watched_files.fragment(watched)
    objects = git_objects.TREE, git_objects.SIZE, git_objects.TEXT
    files = (watched_files.query(watched), watched_files.TEXT_QUERY) if watched else ()
    return [
        query("reading protection in bulk", protection.QUERY + fragment, has_fallback=True),
        query("reading protection", protection.BASIC_QUERY + fragment),
        query("finding pull requests", pulls.LISTING),
        query("finding conflicts", pulls.CHECK, ids=[pull]),
        query("verifying a trigger", verify.QUERY),
        query("following renames", repositories.NAMES),
        *(query("proving conflicts", git_objects.query(fields, 1)) for fields in objects),
        *(query("reading watched files", text) for text in files),
    ]
