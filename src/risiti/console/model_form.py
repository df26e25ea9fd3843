"""The one way to make a console form. `templates/model_form.html` draws it, and the same object reads it back."""

from collections.abc import Collection, Mapping
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from risiti.common import fields
from risiti.console import forms
from risiti.console.inputs import Control, Input, schemas_of
from risiti.console.request import ConsoleRequest
from risiti.errors import Invalid

Change = TypeVar("Change", bound=BaseModel)

_CLASH = "was changed by someone else while you had this page open, and is now {}. Save again to replace it with yours."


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
        self.model, self.currency, self.layout, self._nested = model, currency, layout, nested or {}
        schemas = dict(schemas_of(model))
        for name, inner in self._nested.items():
            schemas |= schemas_of(inner, f"{name}.")
        inputs = [each for part in layout for each in (part.inputs if isinstance(part, Group) else [part])]
        self.controls = {
            each.path: Control.of(each, {} if each.kind == "file" else schemas[each.path]) for each in inputs
        }

    def parse(self, request: ConsoleRequest, **given: Any) -> fields.F:
        """A blank input is left out. `given` adds the fields that do not come from the person."""
        typed = {each.path: self._read(each, each.typed_text(request), request) for each in self._readable}
        return fields.parse(self.model, _tree(typed, [path for path in typed if typed[path] is None]) | given)

    def parse_edit(
        self, request: ConsoleRequest, change: type[Change], stored: Mapping[str, Any], **given: Any
    ) -> Change:
        """Reads only what the person changed from what the page showed. `stored` is the thing as it is now.

        A blanked input clears its field or is refused, but a blank secret is kept.
        """
        changes, clashes = {}, []
        for each in self._readable:
            now = each.stored_text(stored, request.tenant.time_zone)
            texts = each.typed_text(request), request.text(f"_was:{each.name}"), now
            typed, shown, current = (self._read(each, text, request) for text in texts)
            if typed == shown and not request.text(f"{each.name}:remove"):
                continue
            if typed is None and each.required:
                raise Invalid(each.name, "is needed.")
            if current not in (shown, typed):
                clashes.append((each.name, _CLASH.format(each.in_words(now))))
            if typed and each.kind == "choices":  # The ticks say nothing of order, nor of what has no box.
                kept = [it for it in each.value_in(stored) or () if it in typed or it not in each.options]
                typed = [*dict.fromkeys(kept + typed)]
            changes[each.path] = each.cleared if typed is None else typed
        if clashes:
            raise forms.ChangedMeanwhile(*clashes[0], *clashes[1:])
        if not changes:
            raise forms.NothingChanged
        values = _tree(changes)
        # A plain dict is changed key by key, but a model within the model is replaced whole.
        for parent in {path.partition(".")[0] for path in changes if "." in path} - self._nested.keys():
            values[parent] = stored[parent] | values[parent]
        return fields.parse(change, values | given)

    def as_typed(self, request: ConsoleRequest) -> dict[str, str]:
        """What a preview sends on as hidden values, so that this form reads the confirmation as it read the preview.

        Files and secrets are left out, since neither may be put in a page.
        """
        names = {each.name for each in self.controls.values() if each.kind not in ("file", "password")}
        return {name: request.text(name) for name in request.form if name.partition(":")[0] in names}

    @property
    def _readable(self) -> list[Control]:
        return [each for each in self.controls.values() if each.kind != "file"]

    def _read(self, control: Control, text: str, request: ConsoleRequest) -> Any:
        return control.read(text, request, self.currency or request.text("currency").upper())


def _tree(by_path: Mapping[str, Any], left_out: Collection[str] = ()) -> dict[str, Any]:
    """A field that is left out still makes its parent, so that a refusal names the field itself."""
    values: dict[str, Any] = {}
    for path, value in by_path.items():
        *parents, name = path.split(".")
        within = values
        for parent in parents:
            within = within.setdefault(parent, {})
        if path not in left_out:
            within[name] = value
    return values
