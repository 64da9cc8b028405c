"""Whatever GitHub's schema or REST description allows in an answer, our types take.

The calls are found in the source, so a new one is checked without being listed here.
"""

import ast
import importlib
import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import graphql
import msgspec
from msgspec import inspect

from ingest.events import PAYLOAD_TYPES
from reconcile.conflicts import git_objects, merge_bases
from reconcile.github import watched_files
from reconcile.jobs.protection import graphql as protection
from tests.support import descriptions

ROOT = Path(__file__).parents[2]
REST_METHODS = {"get": "get", "get_uncached": "get", "each": "get", "all": "get", "post": "post"}
NODE_READERS = ("read_nodes", "read_batch")
# They pass on the queries of others, which are found there or in `built_calls`.
PLUMBING = {"reconcile.github.nodes", "reconcile.conflicts.git_objects", protection.__name__}
WATCHED = (".github/policy.yaml",)
# Stand-ins for the run-time values that queries are built from.
GIVEN = {"self": SimpleNamespace(_paths=WATCHED)}


class Site(NamedTuple):
    """A call to GitHub: the method or function, and its query or path, shape and `under`."""

    where: str
    function: str
    text: str
    shape: object
    under: str | None = None


def calls_to_github():
    for file in [*ROOT.glob("reconcile/**/*.py"), *ROOT.glob("hookstate/**/*.py")]:
        name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        if name in PLUMBING or not re.search(r"client|github\.app", source := file.read_text()):
            continue
        for function in ast.walk(ast.parse(source)):
            if isinstance(function, ast.AsyncFunctionDef):
                yield from _calls_in(function, name)


def built_calls():
    """Those whose query or path is put together too far from the call to be found."""
    for fields, shape in [
        (git_objects.TREE, git_objects._Tree),
        (git_objects.SIZE, git_objects._Size),
        (git_objects.TEXT, git_objects._Text),
    ]:
        answer = msgspec.defstruct("Answer", [("node", dict[str, shape | None] | None)])
        yield Site("git_objects", "graphql", git_objects.query(fields, 1), answer)
    for query in protection.QUERY, protection.BASIC_QUERY:
        whole = query + watched_files.fragment(WATCHED)
        yield Site("protection", "read_nodes", whole, protection.RepositoryNode)
    yield Site("merge_bases", "get", "/repos/{o}/{r}/compare/{basehead}", merge_bases._Answer)


def _calls_in(function, module):
    for call in (each for each in ast.walk(function) if isinstance(each, ast.Call)):
        called, arguments = ast.unparse(call.func), call.args
        if called == "partial":
            called, arguments = ast.unparse(arguments[0]), arguments[1:]
        method = re.search(r"(?:client|\.app)\.(\w+)$", called)
        if called in NODE_READERS:
            arguments = arguments[1:3]
        elif not (method and (called := method[1]) in (*REST_METHODS, "graphql")):
            continue
        if arguments[1:] and ast.unparse(arguments[1]) == "object":
            continue  # Any answer will do.
        names = vars(importlib.import_module(module)) | GIVEN
        where = f"{module}:{call.lineno}"
        texts, *rest = (_values(each, function, names, where) for each in arguments)
        for text in texts:
            yield Site(where, called, text, *(each[0] for each in rest))


def _values(expression, function, names, where):
    """What an argument can be: a constant of its module, or a local that is given one."""
    if isinstance(expression, ast.Name) and expression.id not in names:
        found = []
        for node in ast.walk(function):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == expression.id:
                found += _values(node.value, function, names, where)
        assert found, f"{where}: cannot tell what {expression.id} is"
        return found
    if isinstance(expression, ast.IfExp):
        both = expression.body, expression.orelse
        return [value for each in both for value in _values(each, function, names, where)]
    if isinstance(expression, ast.JoinedStr):
        parts = (getattr(part, "value", None) for part in expression.values)
        text = (p if isinstance(p, str) else names.get(ast.unparse(p), "{id}") for p in parts)
        return ["".join(map(str, text))]
    try:
        return [eval(ast.unparse(expression), names)]
    except NameError as error:
        raise AssertionError(f"{where}: cannot tell what is asked: {error}") from None


def _kinds(ours):
    kinds = ours.types if isinstance(ours, inspect.UnionType) else [ours]
    return [kind.type if isinstance(kind, inspect.Metadata) else kind for kind in kinds]


def _takes_null(ours):
    return any(isinstance(kind, inspect.NoneType | inspect.AnyType) for kind in _kinds(ours))


def graphql_faults(ours, theirs, selections, fragments, path):
    if not (graphql.is_non_null_type(theirs) or _takes_null(ours)):
        yield f"{path} can be null"
    theirs = graphql.get_nullable_type(theirs)
    for kind in _kinds(ours):
        if isinstance(kind, inspect.CollectionType):
            yield from graphql_faults(
                kind.item_type, theirs.of_type, selections, fragments, path + "[]"
            )
        elif isinstance(kind, inspect.DictType):
            for name, field, chosen in _selected(theirs, selections, fragments):
                yield from graphql_faults(
                    kind.value_type, field, chosen, fragments, f"{path}.{name}"
                )
        elif isinstance(kind, inspect.LiteralType) and graphql.is_enum_type(theirs):
            yield from (f"{path} can be {each}" for each in theirs.values.keys() - {*kind.values})
        elif isinstance(kind, inspect.StructType):
            selected = list(_selected(theirs, selections, fragments))
            for field in kind.fields:
                inner = f"{path}.{field.encode_name}"
                matches = [each for each in selected if each[0] == field.encode_name]
                if not matches and field.required:
                    yield f"{inner} is not asked for"
                elif matches:
                    chosen = [each for match in matches for each in match[2]]
                    yield from graphql_faults(field.type, matches[0][1], chosen, fragments, inner)


def _selected(parent, selections, fragments):
    """Each field's name in the answer, its type and its own selections."""
    schema = descriptions.real_schema()
    for each in selections:
        if isinstance(each, graphql.FieldNode):
            chosen = each.selection_set.selections if each.selection_set else ()
            kind = schema.get_field(parent, each.name.value).type
            yield (each.alias or each.name).value, kind, chosen
        else:
            each = (
                fragments[each.name.value] if isinstance(each, graphql.FragmentSpreadNode) else each
            )
            on = schema.get_type(each.type_condition.name.value) if each.type_condition else parent
            yield from _selected(on, each.selection_set.selections, fragments)


def query_faults(query, shape, where):
    descriptions.check_graphql(query)
    document = graphql.parse(query)
    operation = graphql.get_operation_ast(document)
    fragments = {each.name.value: each for each in document.definitions if each is not operation}
    root = graphql.GraphQLNonNull(descriptions.real_schema().query_type)
    selections = operation.selection_set.selections
    return graphql_faults(inspect.type_info(shape), root, selections, fragments, f"{where} data")


def _forms(schema, description):
    """The alternatives that a schema allows, each with its `allOf` parts joined."""
    if "$ref" in schema:
        schema = description["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    forms = [schema]
    choices = [[part] for part in schema.get("allOf", ())]
    for choice in filter(None, [*choices, schema.get("oneOf"), schema.get("anyOf")]):
        forms = [
            other
            | form
            | {
                "properties": form.get("properties", {}) | other.get("properties", {}),
                "required": [*form.get("required", ()), *other.get("required", ())],
            }
            for form in forms
            for each in choice
            for other in _forms(each, description)
        ]
    return forms


def rest_faults(ours, schema, description, path):
    for form in _forms(schema, description):
        is_nullable = form.get("nullable") or "null" in form.get("type", ())
        if is_nullable and not _takes_null(ours):
            yield f"{path} can be null"
        for kind in _kinds(ours):
            if isinstance(kind, inspect.CollectionType) and "items" in form:
                yield from rest_faults(kind.item_type, form["items"], description, f"{path}[]")
            elif isinstance(kind, inspect.LiteralType):
                others = {*form.get("enum", ["anything"])} - {*kind.values, None}
                yield from (f"{path} can be {each}" for each in others)
            elif isinstance(kind, inspect.StructType):
                for field in kind.fields:
                    name = field.encode_name
                    if field.required and name not in form.get("required", ()):
                        yield f"{path}.{name} can be left out"
                    if described := form.get("properties", {}).get(name):
                        yield from rest_faults(field.type, described, description, f"{path}.{name}")


def call_faults(site):
    if site.function == "graphql":
        return query_faults(site.text, site.shape, site.where)
    if site.function in NODE_READERS:
        answer = msgspec.defstruct("Nodes", [("nodes", list[site.shape | None])])
        return query_faults(site.text, answer, site.where)
    shape = list[site.shape] if site.function in ("each", "all") else site.shape
    shape = msgspec.defstruct("Page", [(site.under, shape, [])]) if site.under else shape
    paths = {_plain(each): each for each in descriptions.rest_description()["paths"]}
    if _plain(site.text) in map(_plain, descriptions.UNDESCRIBED):
        return []
    operation = descriptions.rest_description()["paths"][paths[_plain(site.text)]]
    responses = operation[REST_METHODS[site.function]]["responses"]
    answer = descriptions._follow(responses.get("200") or responses["201"])
    # A schema is also marked nullable for where it is used as a field.
    schema = descriptions._follow(answer["content"]["application/json"]["schema"])
    schema = schema | {"nullable": False}
    return rest_faults(
        inspect.type_info(shape),
        schema,
        descriptions.rest_description(),
        f"{site.where} {site.text} $",
    )


def _plain(path):
    return re.sub(r"\{[^/]*\}", "{}", path.partition("?")[0])


def test_every_answer_that_github_describes_is_taken():
    sites = [*calls_to_github(), *built_calls()]
    assert len(sites) > 25
    faults = sorted({fault for site in sites for fault in call_faults(site)})
    assert not faults, "\n".join(faults)


def test_every_payload_that_github_describes_is_taken():
    description, faults, events = descriptions.webhook_description(), set(), set()
    for name, webhook in description["webhooks"].items():
        event = webhook["post"]["operationId"].partition("/")[0].replace("-", "_")
        if shape := PAYLOAD_TYPES.get(event):
            events.add(event)
            schema = webhook["post"]["requestBody"]["content"]["application/json"]["schema"]
            faults |= {*rest_faults(inspect.type_info(shape), schema, description, f"{name} $")}
    assert events == PAYLOAD_TYPES.keys()
    # That list is always empty.
    faults -= {"installation-repositories-added $.repositories_removed[].id can be left out"}
    assert not faults, "\n".join(sorted(faults))


def test_a_type_that_is_too_strict_is_found():
    repository = msgspec.defstruct("Repository", [("description", str), ("topics", list[str])])
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Repository { description } } }"
    assert list(call_faults(Site("", "read_nodes", query, repository))) == [
        " data.nodes[].description can be null",
        " data.nodes[].topics is not asked for",
    ]
    assert list(call_faults(Site("", "get", "/repos/{o}/{r}", repository))) == [
        " /repos/{o}/{r} $.description can be null",
        " /repos/{o}/{r} $.topics can be left out",
    ]
