"""Small tools for JSON Schema, as plain dictionaries."""

from collections.abc import Iterator, Mapping
from typing import Any

Schema = dict[str, Any]
Schemas = dict[str, Schema]

COMPONENTS = "#/components/schemas/"
NULL = {"type": "null"}


def ref(name: str) -> Schema:
    return {"$ref": COMPONENTS + name}


def name_of(reference: Schema) -> str:
    return str(reference["$ref"]).removeprefix(COMPONENTS)


def or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, dict(NULL)]}


def without_null(schema: Schema) -> Schema:
    others = [each for each in schema.get("anyOf", ()) if each != NULL]
    if len(others) != 1:
        return schema
    return {key: value for key, value in schema.items() if key != "anyOf"} | dict(others[0])


def constant(value: str) -> Schema:
    return {"type": "string", "const": value}


def one_of(field: str, names: Mapping[str, str]) -> Schema:
    """One of several schemas, told apart by a field. `names` gives the schema for each of its values."""
    return {
        "oneOf": [ref(name) for name in names.values()],
        "discriminator": {
            "propertyName": field,
            "mapping": {value: COMPONENTS + name for value, name in names.items()},
        },
    }


def pascal(text: str) -> str:
    return text.title().replace("_", "").replace(".", "")


def within(schema: Schema) -> Iterator[Schema]:
    """A schema and every schema that is written inside it. References are not followed."""
    yield schema
    inner = [schema.get(key) for key in ("items", "additionalProperties", "propertyNames")]
    inner += [each for key in ("anyOf", "oneOf", "prefixItems") for each in schema.get(key, ())]
    for each in (*inner, *schema.get("properties", {}).values()):
        if isinstance(each, dict):
            yield from within(each)


def reached_from(roots: list[Schema], schemas: Schemas) -> list[str]:
    """The names of the schemas that these refer to, however indirectly. The nearest come first."""
    found: dict[str, None] = {}
    waiting = list(roots)
    for schema in waiting:
        for name in (name_of(each) for each in within(schema) if "$ref" in each):
            if name not in found:
                found[name] = None
                waiting.append(schemas[name])
    return list(found)
