"""Checks against GitHub's published descriptions of its REST, GraphQL and webhook APIs.

The descriptions are not in this repository. HOOKSTATE_TEST_SHARED names a folder whose
`github/` holds them; a test that needs them is skipped without it.
"""

import functools
import json
import os
import re
from pathlib import Path

import graphql
import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from openapi_schema_validator import OAS30Validator, oas30_format_checker

# Real routes that our copy of the REST description leaves out, or that are web pages.
UNDESCRIBED = {"/users/{username}", "/settings/apps/new", "/organizations/{org}/settings/apps/new"}


def shared_folder():
    folder = os.environ.get("HOOKSTATE_TEST_SHARED")
    if not folder or not Path(folder, "github").is_dir():
        pytest.skip("set HOOKSTATE_TEST_SHARED to a folder with GitHub's descriptions in github/")
    return Path(folder)


@functools.cache
def real_schema():
    text = (shared_folder() / "github/schema.graphql").read_text()
    return graphql.build_schema(text, assume_valid=True, no_location=True)


@functools.cache
def rest_description():
    description = json.loads((shared_folder() / "github/rest.openapi.json").read_text())
    # As published, an account has to be a user and an enterprise at once.
    account = description["components"]["schemas"]["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")
    return description


@functools.cache
def webhook_description():
    return json.loads((shared_folder() / "github/webhooks.openapi.json").read_text())


@functools.cache
def check_graphql(query):
    """The real schema accepts this query."""
    errors = graphql.validate(real_schema(), graphql.parse(query))
    assert not errors, errors


def check_request(request):
    """GitHub describes this recorded call, whichever API it went to."""
    if request.route == "/graphql":
        check_graphql(request.query)
    else:
        check_rest(request)


def check_rest(request):
    """GitHub describes this call's method, path, parameters and body, and any kept answer.

    GraphQL calls are passed over, so a whole `github.requests` can go through.
    """
    if request.route == "/graphql" or request.route in UNDESCRIBED:
        return
    call = f"{request.method} {request.path}"
    operation = rest_description()["paths"].get(request.route, {}).get(request.method.lower())
    assert operation, f"{call} is not described"

    # A former name redirects to the repository's id, a form the description leaves out.
    path = re.sub(r"^/repositories/\d+", "/repos/o/r", request.path.removeprefix("/api/v3"))
    assert re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", request.route), path), call

    parameters = [_follow(parameter) for parameter in operation.get("parameters", ())]
    allowed = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    for name, text in request.params.items():
        assert name in allowed, f"{call} takes no parameter {name}"
        is_text = _follow(allowed[name]).get("type") == "string"
        _check_rest_value(text if is_text else json.loads(text), allowed[name], f"{call} {name}")
    if request.body:
        assert "requestBody" in operation, f"{call} takes no body"
        _check_rest_value(request.body, _json_schema(operation["requestBody"]), f"{call} body")

    if isinstance(request.response, dict | list):
        if request.status < 300:
            described = operation["responses"].get(str(request.status))
            assert described, f"{call} never answers {request.status}"
            schema = _json_schema(_follow(described))
        else:
            # Operations list only some of their errors, but all errors share one shape.
            schema = {"$ref": "#/components/schemas/basic-error"}
        _check_rest_value(request.response, schema, f"{call} answer")


def check_webhook(event, payload):
    """The payload fits the description of its event and action."""
    description = webhook_description()
    name = "-".join(filter(None, [event, payload.get("action")])).replace("_", "-")
    schema = _json_schema(description["webhooks"][name]["post"]["requestBody"])
    _check(Draft202012Validator({**schema, "components": description["components"]}), payload, name)


def _follow(item):
    if "$ref" not in item:
        return item
    _, _, section, name = item["$ref"].split("/")
    return rest_description()["components"][section][name]


def _json_schema(message):
    return message["content"]["application/json"]["schema"]


def _check_rest_value(value, schema, what):
    rooted = {**schema, "components": rest_description()["components"]}
    _check(OAS30Validator(rooted, format_checker=oas30_format_checker), value, what)


def _check(validator, value, what):
    error = best_match(validator.iter_errors(value))
    assert error is None, f"{what}: {error.json_path}: {error.message[:300]}"
