"""The OpenAPI document, made from the types that check requests and produce responses."""

from collections import defaultdict
from functools import cache
from itertools import chain
from typing import Any, get_args

import msgspec
from aiohttp import web

from hookstate import __version__
from hookstate.api.errors import STATUS, Code, ErrorBody
from hookstate.api.event_data import DATA_PARTS
from hookstate.api.routing import FACTORY_HEADER, ROUTES, One, Route
from hookstate.reports.health import Health
from store.views.events import EventView
from store.vocabulary import EventType

type Schema = dict[str, Any]

REFERENCE = "#/components/schemas/{name}"
ERRORS_WITH_A_KEY: list[Code] = [
    "bad_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "store_unavailable",
]
FACTORY_PARAMETER = {
    "name": FACTORY_HEADER,
    "in": "header",
    "description": "The factory to act as. Only a `factories.manage` key may name another.",
    "schema": {"type": "string"},
}


@cache
def document() -> Schema:
    bodies = (each for route in ROUTES for each in (route.body, route.response))
    named = dict.fromkeys([ErrorBody, *bodies, *chain(*DATA_PARTS.values())])
    types = [each for each in named if each not in (None, web.Response)]
    references, components = msgspec.json.schema_components(types, ref_template=REFERENCE)
    schemas = dict(zip(types, references, strict=True))
    _split_events_by_type(components, schemas)
    for route in ROUTES:
        if route.body:
            _describe_defaults(components[route.body.__name__])
    paths: defaultdict[str, Schema] = defaultdict(dict)
    for route in ROUTES:
        paths[route.template][route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "hookstate", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Schema]) -> Schema:
    success = _json(schemas[route.response]) if route.response in schemas else {"text/plain": {}}
    responses = {str(route.status): {"description": "Success.", "content": success}}
    if route.response == One[Health]:
        responses["503"] = {"description": "Unhealthy.", "content": success}
    codes: list[Code] = [*route.errors, *(ERRORS_WITH_A_KEY if route.permission else ())]
    operation: Schema = {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "parameters": _parameters(route),
        "responses": responses,
    }
    if route.permission:
        operation["description"] = f"Needs a key with `{route.permission}`."
        operation["security"] = [{"key": []}]
        operation["parameters"].append(FACTORY_PARAMETER)
    if route.body:
        operation["requestBody"] = {"required": True, "content": _json(schemas[route.body])}
        codes.append("payload_too_large")
    for status in sorted({STATUS[code] for code in codes}):
        named = ", ".join(f"`{code}`" for code in codes if STATUS[code] == status)
        responses[str(status)] = {"description": named, "content": _json(schemas[ErrorBody])}
    return operation


def _parameters(route: Route) -> list[Schema]:
    if route.params is None:
        return []
    _, components = msgspec.json.schema_components([route.params])
    declared = components[route.params.__name__]
    return [
        {
            "name": name,
            "in": "path" if name in route.path_names else "query",
            "required": name in declared["required"],
            "schema": schema,
        }
        for name, schema in declared["properties"].items()
    ]


def _split_events_by_type(components: Schema, schemas: dict[Any, Schema]) -> None:
    """Make the event a union, so that a client that has checked `type` knows what `data` is."""
    common = components["EventFields"] = components[EventView.__name__] | {"title": "EventFields"}
    for field in ("type", "data"):
        del common["properties"][field]
        common["required"].remove(field)

    def variant(event_type: EventType) -> Schema:
        data = {"allOf": [schemas[part] for part in DATA_PARTS[event_type]]}
        properties = {"type": {"const": event_type}, "data": data}
        own = {"type": "object", "properties": properties, "required": [*properties]}
        return {"allOf": [{"$ref": REFERENCE.format(name="EventFields")}, own]}

    components[EventView.__name__] = {"oneOf": [*map(variant, get_args(EventType))]}


def _describe_defaults(body: Schema) -> None:
    """Client generators take a field with a `default` for one that is always there."""
    for field in body["properties"].values():
        if (default := field.pop("default", None)) is not None:
            said = f"If left out: `{msgspec.json.encode(default).decode()}`."
            field["description"] = f"{field.get('description', '')} {said}".strip()


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
