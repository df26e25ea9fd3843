"""The acknowledgement that a bank expects, as a template whose values are always escaped."""

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Literal, Self

from pydantic import StringConstraints, model_validator

from risiti.rails.bank.document import Document, parse
from risiti.rails.bank.values import PATH, Part, text_at
from risiti.rails.rail import Answer

_SLOT = re.compile(rf"\$\{{(notice|payee|account|body\.{PATH})\}}")
_MEDIA_TYPES = {"json": "application/json", "xml": "text/xml", "text": "text/plain"}
_ESCAPES: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text)[1:-1],
    "xml": html.escape,
    "text": str,
}


class Reply(Part):
    format: Literal["json", "xml", "text"] = "json"
    body: Annotated[str, StringConstraints(max_length=2000)]

    @model_validator(mode="after")
    def _keeps_values_as_text(self) -> Self:
        # This is well-formed only inside a JSON string, or as XML text or an attribute's value.
        trial = self._filled(lambda _: "x &")
        if b"${" in trial:
            raise ValueError("may hold only ${notice}, ${payee}, ${account} and ${body.<path>}")
        if self.format != "text":
            try:
                parse(self.format, trial)
            except ValueError:
                raise ValueError(f"must be {self.format.upper()}, with each ${{...}} where text belongs") from None
        return self

    def answer(self, ours: Mapping[str, str | None], document: Document) -> Answer:
        def value(name: str) -> str | None:
            return ours[name] if name in ours else text_at(name.removeprefix("body."), document)

        return Answer(self._filled(value), _MEDIA_TYPES[self.format])

    def _filled(self, value: Callable[[str], str | None]) -> bytes:
        return _SLOT.sub(lambda slot: _ESCAPES[self.format](value(slot[1]) or ""), self.body).encode()
