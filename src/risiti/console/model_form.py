"""A pydantic form as an HTML form, and back. `templates/model_form.html` draws it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal
from zoneinfo import ZoneInfo

from risiti.common import fields
from risiti.common.errors import Invalid
from risiti.common.money import Money
from risiti.console import forms, labels
from risiti.console.request import ConsoleRequest

Kind = Literal[
    "text", "password", "number", "money", "moment", "checkbox", "select", "choices", "long", "lines", "json"
]
Schema = Mapping[str, Any]

_LONGEST_LINE = 2000
_WHOLE = re.compile(r"[0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5}")
_ACRONYMS = {"Api": "API", "Url": "URL", "Id": "ID", "Mpesa": "M-Pesa", "B2c": "B2C", "C2b": "C2B", "Sid": "SID"}


@dataclass(frozen=True, slots=True)
class Input:
    path: str
    """Dotted, as a refusal names it."""
    kind: Kind
    label: str
    hint: str | None
    required: bool
    nullable: bool
    default: Any
    options: Mapping[str, str]
    folded: bool

    @property
    def name(self) -> str:
        return self.path.removesuffix("_minor")

    def stored_in(self, stored: Mapping[str, Any] | None) -> Any:
        value: Any = stored
        for part in self.path.split("."):
            value = value.get(part) if value else None
        return self.default if stored is None else value

    def shown(self, request: ConsoleRequest, stored: Mapping[str, Any] | None) -> Any:
        value = self.stored_in(stored)
        if value is None or self.kind == "password":
            return None
        if self.kind == "money" and stored:
            return Money(value, stored["currency"]).major
        if isinstance(value, datetime):
            return f"{value.astimezone(ZoneInfo(request.tenant.time_zone)):%Y-%m-%dT%H:%M:%S}"
        if self.kind == "lines":
            return "\n".join(map(str, value))
        return json.dumps(value, indent=2) if self.kind == "json" else value

    def typed(self, request: ConsoleRequest) -> Any:
        """None for a blank."""
        if self.kind == "choices":
            return [option for option in self.options if request.text(f"{self.name}:{option}")] or None
        text = request.text(self.name).replace("\r\n", "\n")
        if self.kind == "checkbox":
            return bool(text)
        if not text:
            return None
        match self.kind:
            case "money":
                return forms.minor_units(text, request.text("currency").upper(), self.name)
            case "number":
                if not _WHOLE.fullmatch(text):
                    raise Invalid(self.name, "must be a whole number.")
                return int(text.replace(",", ""))
            case "moment":
                return request.moment(self.name)
            case "lines":
                return [line.strip() for line in text.splitlines() if line.strip()]
            case "json":
                try:
                    return json.loads(text)
                except (ValueError, RecursionError):
                    raise Invalid(self.name, "must be JSON.") from None
        return text


@dataclass(frozen=True)
class ModelForm(Generic[fields.F]):
    """Its arguments name fields by dotted path."""

    model: type[fields.F]
    says: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)
    """A label, or a label and a hint, in place of the field's name and description. They come first, in this order."""
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """A field's choices, each with its label. A list becomes checkboxes."""
    without: Collection[str] = ()
    unfolded: Collection[str] | None = None
    """If given, the other optional fields go under "More settings"."""

    @property
    def inputs(self) -> list[Input]:
        schema = self.model.model_json_schema()
        found = {each.path: each for each in self._inputs(schema, schema.get("$defs", {}), "")}
        return [found[path] for path in dict.fromkeys([*self.says, *found]) if path in found]

    def values(self, request: ConsoleRequest, *, editing: bool = False) -> dict[str, Any]:
        """A blank is left out of a new thing. In an edit it clears the field, but keeps a secret."""
        values: dict[str, Any] = {}
        for each in self.inputs:
            *parents, name = each.path.split(".")
            within = values
            for parent in parents:
                within = within.setdefault(parent, {})
            if (typed := each.typed(request)) is not None:
                within[name] = typed
            elif editing and (each.kind != "password" or request.text(f"{each.name}:remove")):
                if each.required:
                    raise Invalid(each.name, "is needed.")
                within[name] = None if each.nullable else [] if each.kind in ("lines", "choices") else each.default
        return values

    def parse(self, request: ConsoleRequest, **given: Any) -> fields.F:
        return fields.parse(self.model, self.values(request) | given)

    def _inputs(self, model: Schema, definitions: Schema, prefix: str) -> Iterator[Input]:
        for name, whole in model["properties"].items():
            path, required = prefix + name, name in model.get("required", ())
            if path in self.without:
                continue
            variants = whole.get("anyOf", [whole])
            schema = {**definitions.get(variants[0].get("$ref", "").rpartition("/")[2], variants[0]), **whole}
            if required and "properties" in schema:
                yield from self._inputs(schema, definitions, f"{path}.")
                continue
            options = self.options.get(path, {each: labels.from_name(each) for each in schema.get("enum", ())})
            said = self.says.get(path) or _label(name)
            label, hint = (said, whole.get("description", "").replace("`", "")) if isinstance(said, str) else said
            yield Input(
                path=path,
                kind=_kind(name, schema, path in self.options),
                label=label,
                hint=hint or None,
                required=required,
                nullable={"type": "null"} in variants,
                default=whole.get("default"),
                options=options,
                folded=not (required or self.unfolded is None or path in self.unfolded),
            )


def _label(name: str) -> str:
    first, *rest = (_ACRONYMS.get(each.capitalize(), each) for each in name.removesuffix("_minor").split("_"))
    return " ".join([first[0].upper() + first[1:], *rest])


def _kind(name: str, schema: Schema, has_options: bool) -> Kind:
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
    kinds: dict[str, Kind] = {
        "password": "password",
        "date-time": "moment",
        "boolean": "checkbox",
        "integer": "number",
        "object": "json",
    }
    return kinds.get(schema.get("format") or schema.get("type", ""), "text")
