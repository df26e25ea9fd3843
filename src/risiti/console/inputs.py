"""The inputs of a form: how a page declares one, and how its value is shown and read."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from textwrap import shorten
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from risiti.common.money import Money
from risiti.console import forms, labels, sealing, words
from risiti.console.request import ConsoleRequest
from risiti.errors import Invalid, NotFound

Kind = Literal[
    "text", "tel", "email", "password", "number", "money", "date", "moment",
    "checkbox", "select", "choices", "long", "lines", "json", "file", "hidden",
]  # fmt: skip
Schema = Mapping[str, Any]

PROSE = {"autocomplete": None, "spellcheck": None}
"""The `html` of an input that takes a sentence, where the browser's suggestions and spelling check are welcome."""

_LONGEST_LINE = 2000
_WHOLE = re.compile(r"[0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5}")
_KIND_BY_FORMAT_OR_TYPE: dict[str, Kind] = {
    "password": "password",
    "date": "date",
    "date-time": "moment",
    "boolean": "checkbox",
    "integer": "number",
    "object": "json",
}


@dataclass(frozen=True, slots=True)
class Input:
    """One field of a model, as a page asks for it. Whatever is left unset comes from the model."""

    path: str
    """The field's name. A nested one has dots, as in a refusal: `credentials.passkey`."""
    label: str | None = None
    hint: str | None = None
    """An input with no label of its own takes the field's description as its hint."""
    kind: Kind | None = None
    """A `hidden` input is read and not drawn: the template gives its value, in `hidden` or in a button."""
    options: Mapping[str, str] | None = None
    """Each choice with its label. For a list they become checkboxes."""
    required: bool | None = None
    """The browser insists on it, and an edit cannot clear it. A new thing's model still decides what it needs."""
    html: Mapping[str, Any] = field(default_factory=dict)
    """Further attributes of the element. None removes one."""


@dataclass(frozen=True, slots=True)
class Control:
    """An `Input`, completed from its model's JSON schema."""

    path: str
    label: str
    hint: str | None
    kind: Kind
    options: Mapping[str, str]
    required: bool
    html: Mapping[str, Any]
    nullable: bool
    default: Any

    @classmethod
    def of(cls, given: Input, schema: Schema) -> "Control":
        name = given.path.rpartition(".")[2]
        description = None if given.label else words.plain(schema.get("description")).replace("`", "")
        return cls(
            path=given.path,
            label=given.label or words.label(name),
            hint=given.hint or description or None,
            kind=given.kind or _kind(name, schema, has_options=given.options is not None),
            options=_options(schema) if given.options is None else given.options,
            required=schema.get("required", False) if given.required is None else given.required,
            html=given.html,
            nullable=schema.get("nullable", False),
            default=schema.get("default"),
        )

    @property
    def name(self) -> str:
        """Its name in the page. People type an amount in major units, so `amount_minor` is `amount` there."""
        return self.path.removesuffix("_minor")

    @property
    def cleared(self) -> Any:
        """The value that a blank gives it in an edit."""
        return None if self.nullable else [] if self.kind in ("lines", "choices") else self.default

    def value_in(self, stored: Mapping[str, Any] | None) -> Any:
        value: Any = stored
        for part in self.path.split("."):
            value = value.get(part) if value else None
        return self.default if stored is None else value

    def shown(self, stored: Mapping[str, Any] | None, time_zone: str) -> Any:
        """Its stored value, or else its default, as the page shows it. A secret is never shown."""
        value = self.value_in(stored)
        if value is None or self.kind == "password":
            return None
        if self.kind == "money" and stored:
            return Money(value, stored["currency"]).major
        if isinstance(value, datetime):
            return f"{value.astimezone(ZoneInfo(time_zone)):%Y-%m-%dT%H:%M:%S}"
        if self.kind == "lines":
            return "\n".join(map(str, value))
        if self.kind == "json" or (self.kind == "select" and isinstance(value, bool)):
            return json.dumps(value, indent=2)
        return value

    def stored_text(self, stored: Mapping[str, Any] | None, time_zone: str) -> str:
        """What `typed_text` gives if the person leaves the input as it is drawn."""
        value = self.shown(stored, time_zone)
        if self.kind == "choices":
            return "\n".join(option for option in self.options if option in (value or ()))
        if self.kind == "checkbox":
            return "true" if value else ""
        return "" if value is None else str(value).strip()

    def typed_text(self, request: ConsoleRequest) -> str:
        if self.kind == "choices":
            return "\n".join(option for option in self.options if request.text(f"{self.name}:{option}"))
        text, kept = request.text(self.name), request.text(f"{self.name}:kept")
        if self.kind == "password" and kept and not text and not request.text(f"{self.name}:remove"):
            with suppress(NotFound):
                return sealing.unseal(request, sealing.TypedSecret, kept, "secret").text
            raise forms.StaleForm
        return text

    def kept(self, request: ConsoleRequest) -> str | None:
        """A refused form's secret, sealed so that the next try sends it too.

        A person's own password is never kept, nor is what the browser is told to forget.
        """
        if not request.session or self.html.get("autocomplete") in ("current-password", "off"):
            return None
        text = self.typed_text(request)
        return sealing.seal(request, sealing.TypedSecret(text=text)) if text else None

    def in_words(self, text: str) -> str:
        """A `stored_text`, for a sentence."""
        said = ", ".join(self.options.get(line, line) for line in text.splitlines())
        return f"“{shorten(said.replace('T', ' ') if self.kind == 'moment' else said, 200)}”" if said else "empty"

    def read(self, text: str, request: ConsoleRequest, currency: str) -> Any:
        """The text in the type that the model takes. None for a blank."""
        text = text.replace("\r\n", "\n")
        if self.kind == "checkbox":
            return bool(text)
        if not text:
            return None
        match self.kind:
            case "money":
                return forms.minor_units(text, currency, self.name)
            case "number":
                if not _WHOLE.fullmatch(text):
                    raise Invalid(self.name, "must be a whole number.")
                return int(text.replace(",", ""))
            case "moment":
                try:
                    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(request.tenant.time_zone))
                except ValueError:
                    raise Invalid(self.name, "must be a date such as 2026-03-31.") from None
            case "lines" | "choices":
                return [line.strip() for line in text.splitlines() if line.strip()]
            case "json":
                try:
                    return json.loads(text)
                except (ValueError, RecursionError):
                    raise Invalid(self.name, "must be JSON.") from None
        return text


@cache
def schemas_of(model: type[BaseModel], prefix: str = "") -> dict[str, Schema]:
    """The JSON schema of each field by its dotted path, with `required` and `nullable` added as booleans."""
    whole = model.model_json_schema()
    return dict(_flatten(whole, whole.get("$defs", {}), prefix))


def _flatten(model: Schema, definitions: Schema, prefix: str) -> Iterator[tuple[str, Schema]]:
    for name, declared in model["properties"].items():
        variants, required = declared.get("anyOf", [declared]), name in model.get("required", ())
        schema = {**definitions.get(variants[0].get("$ref", "").rpartition("/")[2], variants[0]), **declared}
        if required and "properties" in schema:
            yield from _flatten(schema, definitions, f"{prefix}{name}.")
        else:
            schema["description"] = declared.get("description", "")  # A type's docstring is no hint for staff.
            yield prefix + name, schema | {"required": required, "nullable": {"type": "null"} in variants}


def _options(schema: Schema) -> dict[str, str]:
    """A field whose values are a provider's codes gives `titles` for them. None of those is chosen unasked."""
    if titles := schema.get("titles"):
        return {**({"": "Choose…"} if schema.get("required") else {}), **titles}
    return {each: labels.from_name(each) for each in schema.get("enum", ())}


def _kind(name: str, schema: Schema, *, has_options: bool) -> Kind:
    if schema.get("type") == "array":
        return "choices" if has_options else "lines"
    if has_options or "enum" in schema:
        return "select"
    if name in ("password", "secret"):
        return "password"
    if name.endswith("_minor"):
        return "money"
    if schema.get("maxLength", 0) > _LONGEST_LINE and "format" not in schema:
        return "long"
    return _KIND_BY_FORMAT_OR_TYPE.get(schema.get("format") or schema.get("type", ""), "text")
