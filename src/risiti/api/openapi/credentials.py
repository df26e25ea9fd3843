"""The credentials of each provider and each message gateway, from the models that check them."""

from collections.abc import Mapping
from copy import deepcopy

from pydantic import BaseModel

from risiti.api.openapi import names
from risiti.api.openapi.schemas import COMPONENTS, Schema, Schemas, constant, one_of, or_null, without_null
from risiti.features.messages.gateways import GATEWAYS
from risiti.rails.registry import RAILS

_CHANGE = "Only the fields to replace, from those of its own {}. Null removes one."


def describe(schemas: Schemas) -> None:
    _describe(schemas, "Connection", "provider", {name: rail.credentials_form for name, rail in RAILS.items()})
    _describe(schemas, "Channel", "gateway", GATEWAYS)


def _describe(schemas: Schemas, resource: str, field: str, forms: Mapping[str, type[BaseModel]]) -> None:
    """Turns `NewConnection` into one of `NewMpesaConnection` and its like."""
    new, choices, changes = schemas[f"New{resource}"], {}, []
    for choice, form in forms.items():
        brand = form.__name__.removesuffix("Credentials")
        credentials = form.model_json_schema(ref_template=f"{COMPONENTS}{brand}{{model}}")
        credentials.pop("description", None)  # It is written for whoever maintains the class.
        for part, schema in credentials.pop("$defs", {}).items():
            names.add(schemas, brand + part, schema)
        changes.append(names.add(schemas, f"{brand}CredentialsChange", _as_change(credentials)))
        own: Schema = deepcopy(new) | {"required": [field, "credentials"]}
        own["properties"][field] = constant(choice) | {"default": choice}
        own["properties"]["credentials"] = names.add(schemas, f"{brand}Credentials", credentials)
        choices[choice] = f"New{brand}{resource}"
        names.add(schemas, choices[choice], own)
    schemas[f"New{resource}"] = one_of(field, choices)
    schemas[resource]["properties"][field]["enum"] = list(forms)
    schemas[f"{resource}Change"]["properties"]["credentials"] = {"anyOf": changes, "description": _CHANGE.format(field)}


def _as_change(credentials: Schema) -> Schema:
    change = deepcopy(credentials)
    needed = change.pop("required", ())
    for name, schema in change["properties"].items():
        schema.pop("default", None)
        if name not in needed:
            words = {key: schema.pop(key) for key in ("description",) if key in schema}
            change["properties"][name] = or_null(without_null(schema)) | words
    return change
