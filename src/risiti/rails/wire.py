"""Reading providers' JSON, whose types drift and whose fields come and go. What is wrong raises ValueError."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, Self

from pydantic_core import to_json

from risiti.common.money import Money
from risiti.common.text import storable

_TEXT_LENGTH = 200
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


class Field:
    """A place in a document. Looking into one that is absent gives another that is absent."""

    __slots__ = ("name", "value")

    def __init__(self, value: Any, name: str = "the body") -> None:
        self.value = value
        self.name = name

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls(_DECODER.decode(body.decode("utf-8-sig", "replace")))
        except (ValueError, RecursionError, InvalidOperation):
            raise ValueError("the body is not JSON that we can read") from None

    def __getitem__(self, name: str) -> "Field":
        return Field(self.value.get(name) if isinstance(self.value, dict) else None, name)

    def __bool__(self) -> bool:
        return self.value is not None and self.value != ""

    def each(self) -> list["Field"]:
        """The members of a list, which some providers unwrap when there is only one."""
        if isinstance(self.value, list):
            return [Field(member, self.name) for member in self.value]
        return [self] if self else []

    def pairs(self, name: str, value: str) -> "Field":
        """A list of `{name: ..., value: ...}` as one object."""
        return Field({member[name].text(): member[value].value for member in self.each()}, self.name)

    def text(self) -> str | None:
        """Free text, made safe to store: a stray byte in a payer's name must not hold up their money."""
        if not isinstance(self.value, str | int | Decimal) or isinstance(self.value, bool):
            return None
        return storable(str(self.value), _TEXT_LENGTH).strip() or None

    def id(self) -> str:
        """Text that must be there, and exact."""
        text = self.text()
        if text is None or text != str(self.value).strip(" "):
            raise ValueError(f"{self.name} is missing or malformed")
        return text

    def long_text(self) -> str:
        """A token or a URL: exact, and of any sensible length."""
        if not isinstance(self.value, str) or not 0 < len(self.value) < 8192 or storable(self.value) != self.value:
            raise ValueError(f"{self.name} is missing or malformed")
        return self.value

    def decimal(self) -> Decimal:
        with suppress(InvalidOperation):
            number = Decimal(self.id())
            if number.is_finite() and number.adjusted() < 20:
                return number
        raise ValueError(f"{self.name} is not a number in range")

    def money(self, currency: str) -> Money:
        """From major units."""
        return Money.from_major(self.decimal(), currency)

    def time(self, zone: tzinfo, *formats: str) -> datetime | None:
        """In one of `formats`, or ISO 8601 if none is given. None if unreadable: no money is refused over it."""
        text = self.text() or ""
        for pattern in formats or [None]:
            with suppress(ValueError):
                moment = _parse_time(text, pattern)
                if 2000 <= moment.year < 2200:
                    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return None

    def required_time(self, zone: tzinfo, *formats: str) -> datetime:
        if (moment := self.time(zone, *formats)) is None:
            raise ValueError(f"{self.name} is missing or malformed")
        return moment

    def raw(self) -> bytes:
        """This part of a larger reply, to keep as a notice's body."""
        return to_json(self.value)


@lru_cache(maxsize=256)  # Slow, and a burst of notices shares a few seconds.
def _parse_time(text: str, pattern: str | None) -> datetime:
    return datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)  # noqa: DTZ007


def redact(body: bytes, names: Sequence[str]) -> bytes:
    """Blanks the named fields of JSON, XML or a form. It works on bytes, as the body may not parse."""
    for name in names:
        field = name.encode()
        if field in body:
            body = re.sub(rb'("%s\\?"\s*:\s*)(?:"(?:[^"\\]|\\.)*+"?|[^,}]+)' % field, rb'\1"[redacted]"', body)
            body = re.sub(rb"([<:]%s>)(?:<!\[CDATA\[.*?(?:\]\]>|\Z)|[^<]+)" % field, rb"\1[redacted]", body)
            body = re.sub(rb"(\b%s=)[^&]+" % field, rb"\1[redacted]", body)
    return body
