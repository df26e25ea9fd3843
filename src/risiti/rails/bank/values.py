"""How a mapping picks values out of a notice. It takes no regular expression, so no tenant can hang the server."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from risiti.rails import safaricom, wire
from risiti.rails.bank.document import Document
from risiti.rails.bank_narrations import leading_words

PATH = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _time_format(format: str) -> str:
    used = re.findall("%(.?)", format)
    if len(set(used)) < len(used) or not set(used) <= set("YymbBdaHIpMSfz"):
        raise ValueError("may use each of %Y %y %m %b %B %d %a %H %I %p %M %S %f %z once, and no other directive")
    if not all(set(used) & set(part) for part in ("Yy", "mbB", "d")):
        raise ValueError("must give the year, the month and the day")
    return format


Path = Annotated[str, StringConstraints(max_length=200, pattern=f"^{PATH}$")]
Text = Annotated[str, StringConstraints(min_length=1, max_length=60, pattern=r"^[ -~]*$")]
TimeFormat = Annotated[Text, AfterValidator(_time_format)]
Patterns = Annotated[tuple[Text, ...], Field(min_length=1, max_length=10), BeforeValidator(_listed)]
Condition = Annotated[dict[Path, Patterns], Field(min_length=1, max_length=5)]
"""The value at each path fits one of its patterns, in any letter case. `*` is any text, and `?` one character."""


class Part(BaseModel):
    """Of a mapping. A misspelt name is refused, since ignoring it could credit a debit."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Pick(Part):
    """One way to get a value. A bare path is short for `{"path": ...}`."""

    path: Annotated[tuple[Path, ...], Field(max_length=5), BeforeValidator(_listed)] = ()
    """Several are joined with spaces."""
    constant: Text | None = None
    after: Text | None = None
    before: Text | None = None
    up_to: Path | None = None
    """Ends where the value at this path last appears as the next words. If it does not, nothing is picked."""
    when: Condition | None = None
    unless: Condition | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.path) == bool(self.constant):
            raise ValueError("needs either a path or a constant")
        return self

    def readings(self, document: Document) -> tuple[str, ...]:
        """The value, if there is one. A space may lie within it, so ending at one gives a reading for each word."""
        if (self.when and not holds(self.when, document)) or holds(self.unless, document):
            return ()
        text = self.constant or " ".join(filter(None, (text_at(path, document) for path in self.path)))
        if self.after:
            text = text.partition(self.after)[2]
        if self.before and self.before != " ":
            text = text.partition(self.before)[0]
        if self.up_to:
            mark = text_at(self.up_to, document)
            found = mark and re.match(f"(.*) {re.escape(mark)}", text, re.IGNORECASE)
            text = found[1] if found else ""
        if not (value := wire.Field(text).text()):
            return ()
        return leading_words(value) if self.before == " " else (value,)


Picks = Annotated[tuple[Pick, ...], Field(max_length=5), BeforeValidator(_listed)]
"""The first that gives something wins."""


def text_at(path: str, document: Document) -> str | None:
    return wire.Field(document(path)).text()


def readings(picks: Sequence[Pick], document: Document) -> tuple[str, ...]:
    return next(filter(None, (pick.readings(document) for pick in picks)), ())


def every(picks: Sequence[Pick], document: Document) -> list[str]:
    """What each pick gives, for a value that must also have a shape."""
    return [found[0] for pick in picks if (found := pick.readings(document))]


def first(picks: Sequence[Pick], document: Document) -> str | None:
    return next(iter(readings(picks, document)), None)


def holds(condition: Condition | None, document: Document) -> bool:
    # fnmatch never backtracks past a star, so its time is bounded by the two lengths.
    return condition is not None and all(
        any(fnmatchcase((text_at(path, document) or "").upper(), pattern.upper()) for pattern in patterns)
        for path, patterns in condition.items()
    )


def time_span(text: str | None, formats: Sequence[str]) -> tuple[datetime | None, datetime | None]:
    """A format without seconds gives its minute, and one without minutes its hour or its day."""
    for format in formats:
        start = wire.Field(text).time(safaricom.NAIROBI, format)
        # strptime would read 202603141015 as 10:01:05, if offered a format with seconds.
        if start is None or (str(text).isdecimal() and start.strftime(format) != text):
            continue
        if "%S" in format:
            return start, None
        unit = "minutes" if "%M" in format else "hours" if "%H" in format or "%I" in format else "days"
        if unit == "days":  # The day is the bank's own. What follows it may be no offset: Co-op can put a time there.
            start = start.replace(tzinfo=safaricom.NAIROBI)
        return start, start + timedelta(**{unit: 1})
    return None, None
