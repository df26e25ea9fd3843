"""Builds the document, in steps that each change it in place."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import create_model

from risiti.api.openapi import credentials, errors, events, names, timelines
from risiti.api.openapi.schemas import Schema, Schemas, or_null, pascal, reached_from, ref, within, without_null

_KEY = "Idempotency-Key"
_KEY_MEANS = "A new value for each thing that you mean to do, and the same one when you try it again."


def build(api: FastAPI) -> Schema:
    document = names.with_public_names(_from_routes(api))
    schemas: Schemas = document["components"]["schemas"]
    operations, patched = [], []
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            _complete(operation, takes_key=method == "post" and path.startswith("/v1/"))
            operations.append(operation)
            patched += _bodies(operation) if method == "patch" else []
    document["components"]["responses"] = {"Problem": errors.RESPONSE}
    document["webhooks"] = events.webhooks()

    # The parts add schemas that say for themselves what is required, so they come after these two steps.
    _type_dictionaries(schemas)
    _require_answered_fields(schemas, operations)
    for part in (errors, events, credentials, timelines):
        part.describe(schemas)

    _put_defaults_in_words(schemas, patched)
    names.name_inline_types(schemas, _fields(schemas, operations))
    for name, schema in schemas.items():
        _drop_titles(schema)
        schema["title"] = name
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    return document


def _from_routes(api: FastAPI) -> Schema:
    """FastAPI describes only the models that a route uses, so a route that is never served uses the others."""
    others: list[type] = [errors.Problem, *events.DATA.values(), *timelines.DATA.values()]
    fields: dict[str, Any] = {model.__name__: model for model in others}
    unserved = APIRouter()
    unserved.add_api_route("/others", lambda: None, response_model=create_model("Others", **fields))
    routes = [*api.routes, *unserved.routes]
    document = get_openapi(title=api.title, version=api.version, description=api.description, routes=routes)
    del document["paths"]["/others"], document["components"]["schemas"]["Others"]
    return document


def _complete(operation: Schema, *, takes_key: bool) -> None:
    operation["summary"] = operation["summary"].capitalize()
    for status in operation["responses"].keys() & {"4XX", "5XX"}:
        operation["responses"][status] = {"$ref": "#/components/responses/Problem"}
    # A parameter or a body that may be left out is None in Python, which FastAPI describes as null.
    parameters = operation.get("parameters", [])
    for holder in (*parameters, *operation.get("requestBody", {}).get("content", {}).values()):
        holder["schema"] = without_null(holder["schema"])
    for parameter in parameters:
        parameter["schema"].pop("description", None)
        _put_default_in_words(parameter["schema"], parameter)
    for schema in (*(each["schema"] for each in parameters), *_bodies(operation), *_answers(operation)):
        _drop_titles(schema)
    if takes_key:
        operation["parameters"] = [each for each in parameters if each["name"] != _KEY] + [_key_header(parameters)]


def _key_header(parameters: list[Schema]) -> Schema:
    """Every POST reads the header. Those that declare it, with `TheKey`, refuse a request that lacks it."""
    declared = {each["name"] for each in parameters}
    meaning = _KEY_MEANS + (" A dry run ignores it." if "dry_run" in declared else "")
    required = _KEY in declared
    return {"name": _KEY, "in": "header", "required": required, "description": meaning, "schema": {"type": "string"}}


def _bodies(operation: Schema) -> list[Schema]:
    return [each["schema"] for each in operation.get("requestBody", {}).get("content", {}).values()]


def _answers(operation: Schema) -> list[Schema]:
    return [each["schema"] for answer in operation["responses"].values() for each in answer.get("content", {}).values()]


def _type_dictionaries(schemas: Schemas) -> None:
    """The engine keeps these fields as plain dictionaries, though their shapes are known."""
    plain = {"anyOf": [{"type": "string"}, {"type": "integer"}, {"type": "boolean"}]}
    schemas["Connection"]["properties"]["details"]["additionalProperties"] = plain
    schemas["Channel"]["properties"]["settings"]["additionalProperties"] = plain
    schemas["Connection"]["properties"]["last_failure"] = or_null(ref("Failure"))
    schemas["Payout"]["properties"]["destination"] = or_null(ref("Destination"))
    schemas["SampleDelivery"]["properties"]["event"] = ref("Event")
    for schema in schemas.values():
        if "metadata" in schema.get("properties", ()):
            nullable = "anyOf" in schema["properties"]["metadata"]
            schema["properties"]["metadata"] = or_null(ref("Metadata")) if nullable else ref("Metadata")
    del schemas["JsonValue"]
    meaning = "Any JSON object of your own, up to 8 KiB and 8 levels."
    schemas["Metadata"] = {"type": "object", "additionalProperties": True, "description": meaning}


def _require_answered_fields(schemas: Schemas, operations: list[Schema]) -> None:
    """An answer has all its fields, even those with a default. A problem has only those that apply."""
    sent = reached_from([body for operation in operations for body in _bodies(operation)], schemas)
    for name in schemas.keys() - {*sent, "Problem", "ProblemError"}:
        if fields := schemas[name].get("properties"):
            schemas[name]["required"] = list(fields)
            for field in fields.values():
                field.pop("default", None)


def _put_defaults_in_words(schemas: Schemas, patched: list[Schema]) -> None:
    """A generated client sends a default as if its user had set it. In a PATCH, that would undo a setting."""
    for name, schema in schemas.items():
        for field in schema.get("properties", {}).values():
            if "const" in field:  # It tells the members of a union apart, so the client must send it.
                continue
            if ref(name) in patched:
                field.pop("default", None)
            _put_default_in_words(field, field)


def _put_default_in_words(schema: Schema, described: Schema) -> None:
    if (default := schema.pop("default", None)) not in (None, "", [], {}):
        described["description"] = f"{described.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()


def _fields(schemas: Schemas, operations: list[Schema]) -> Iterator[tuple[str, str, Schema]]:
    """Each field and each parameter, with its owner's name and its own."""
    for name, owner in schemas.items():
        for field, schema in owner.get("properties", {}).items():
            yield name, field, schema
    for operation in operations:
        for parameter in operation.get("parameters", ()):
            yield pascal(operation["operationId"]), parameter["name"], parameter["schema"]


def _drop_titles(schema: Schema) -> None:
    """Pydantic makes one from each field's name, which says nothing more. `titles` are for the console's forms."""
    for each in within(schema):
        each.pop("title", None)
        each.pop("titles", None)
