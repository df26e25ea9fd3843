"""Checks what the engine really says against its OpenAPI document.

Every `world` checks its events when it closes, and every `Merchant` checks each error that it gets.
"""

import json
from functools import cache

import jsonschema_rs

from risiti.api.app import create_api

# Enough to see each shape of a type, in a test that makes thousands of events.
_EVENTS = """
    SELECT id, type, created_at, data::text FROM (
        SELECT *, row_number() OVER (PARTITION BY type) AS number FROM events WHERE id <> ALL ($1)) AS numbered
    WHERE number <= 50"""


@cache
def _strict_schemas():
    """The document lets an answer have more fields, so that a client survives new ones. Here it may not."""
    schemas = create_api().openapi()["components"]["schemas"]
    return {
        name: {"additionalProperties": False} | schema if "properties" in schema else schema
        for name, schema in schemas.items()
    }


@cache
def _validator(name):
    root = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": _strict_schemas()}}
    return jsonschema_rs.Draft202012Validator(root, validate_formats=True, offline=True)


def misfits(name, value):
    """The ways in which a value does not fit the schema of this name."""
    return [f"{name} at {each.instance_path}: {each.message}" for each in _validator(name).iter_errors(value)]


def event_misfits(event):
    body = create_api().openapi()["webhooks"][event["type"]]["post"]["requestBody"]
    return misfits(body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2], event)


async def stored_event_misfits(db, *, but=()):
    found = set()
    for id, type_, at, data in await db.fetch(_EVENTS, but):
        found.update(event_misfits({"id": id, "type": type_, "timestamp": at.isoformat(), "data": json.loads(data)}))
    return sorted(found)
