"""The one way to make a console form. `templates/model_form.html` draws it, and the same object reads it back."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from risiti.common import fields
from risiti.console.inputs import Control, Input, schemas_of
from risiti.console.request import ConsoleRequest
from risiti.errors import Invalid

Change = TypeVar("Change", bound=BaseModel)


class Group:
    """Inputs that are laid out together, under a class of the stylesheet."""

    title: str | None = None

    def __init__(self, css_class: str, *inputs: Input) -> None:
        self.css_class, self.inputs = css_class, inputs


class Folded(Group):
    """Inputs that few people need, behind a title that opens them."""

    def __init__(self, *inputs: Input, title: str = "More settings") -> None:
        super().__init__("form", *inputs)
        self.title = title


AMOUNT_AND_CURRENCY = Group(
    "pair", Input("amount_minor", "Amount"), Input("currency", html={"maxlength": 3, "autocapitalize": "characters"})
)


def upload(label: str) -> Input:
    """A spreadsheet, which the action reads with `request.file()`."""
    return Input("file", label, "CSV, XLSX or XLS.", "file", required=True, html={"accept": ".csv,.txt,.xlsx,.xls"})


class ModelForm(Generic[fields.F]):
    """Some of a pydantic model's fields, in order. Only these are drawn, and only these are read."""

    def __init__(
        self,
        model: type[fields.F],
        *layout: Input | Group,
        nested: Mapping[str, type[BaseModel]] | None = None,
        currency: str | None = None,
    ) -> None:
        """`nested` gives the model of a field that `model` takes as a plain dict, such as a provider's credentials.

        `currency` is that of the amounts, for a form that does not ask for one.
        """
        self.model, self.currency, self.layout = model, currency, layout
        schemas = dict(schemas_of(model))
        for name, inner in (nested or {}).items():
            schemas |= schemas_of(inner, f"{name}.")
        inputs = [each for part in layout for each in (part.inputs if isinstance(part, Group) else [part])]
        self.controls = {
            each.path: Control.of(each, {} if each.kind == "file" else schemas[each.path]) for each in inputs
        }

    def parse(self, request: ConsoleRequest, **given: Any) -> fields.F:
        """A blank input is left out. `given` adds the fields that do not come from the person."""
        return fields.parse(self.model, self._values(request, blank_clears=False) | given)

    def parse_edit(self, request: ConsoleRequest, change: type[Change], *, blank_clears: bool = True) -> Change:
        """Reads the form into the model of a change. A blank input clears its field, but a blank secret is kept."""
        return fields.parse(change, self._values(request, blank_clears=blank_clears))

    def as_typed(self, request: ConsoleRequest) -> dict[str, str]:
        """What a preview sends on as hidden values, so that this form reads the confirmation as it read the preview.

        Files and secrets are left out, since neither may be put in a page.
        """
        names = {each.name for each in self.controls.values() if each.kind not in ("file", "password")}
        return {name: request.text(name) for name in request.form if name.partition(":")[0] in names}

    def _values(self, request: ConsoleRequest, *, blank_clears: bool) -> dict[str, Any]:
        currency = self.currency or request.text("currency").upper()
        values: dict[str, Any] = {}
        for each in self.controls.values():
            if each.kind == "file":
                continue
            *parents, name = each.path.split(".")
            within = values
            for parent in parents:
                within = within.setdefault(parent, {})
            if (typed := each.read(request, currency)) is not None:
                within[name] = typed
            elif blank_clears and (each.kind != "password" or request.text(f"{each.name}:remove")):
                if each.required:
                    raise Invalid(each.name, "is needed.")
                within[name] = each.cleared
        return values
