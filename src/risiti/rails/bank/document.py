"""A notice's body as values under dotted paths, whether it came as JSON, XML or a form."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from risiti.rails.wire import Field

Format = Literal["json", "xml", "form"]
Document = Callable[[str], str | None]
"""Gives the value at a path exactly as it was sent, which a hash needs."""


def parse(format: Format, body: bytes) -> Document:
    """Raises ValueError for a body that is not in this format."""
    if format == "xml":
        return _xml(body)
    if format == "form":
        return dict(parse_qsl(body.decode(errors="replace"))).get
    return _json(Field.parse(body).value)


def _json(root: Any) -> Document:
    def at(path: str) -> str | None:
        value = root
        for step in path.split("."):
            if isinstance(value, list) and step.isdecimal():
                value = value[int(step)] if int(step) < len(value) else None
            else:
                value = Field(value)[step].value
        return str(value) if isinstance(value, str | int | Decimal) else None

    return at


def _xml(body: bytes) -> Document:
    top = Element("top")
    try:
        top.append(fromstring(body.strip(), forbid_dtd=True))
    except (ParseError, LookupError, ValueError):
        raise ValueError("the body is not well-formed XML without a DTD") from None
    return lambda path: top.findtext("/".join(f"{{*}}{step}" for step in path.split(".")))
