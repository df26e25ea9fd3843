"""The types of the fields that users send, and what to say when one is wrong. The API, console and CLI share them."""

import difflib
import json
import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
)
from pydantic_core import ErrorDetails

from risiti.common.money import MAX_MINOR, exponent
from risiti.errors import Invalid

_METADATA_BYTES = 8192  # It is sent in every event, and a webhook should stay under 20 kB.
_METADATA_DEPTH = 8
_PROBLEMS_SHOWN = 20

_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
_EMAIL = r"^[^@\x00-\x20<>,;]+@[\w.-]+\.[\w-]+$"
_URL = r"^https?://[^\x00-\x20\x7f]+$"
_PATTERNS_IN_WORDS = {
    _ONE_LINE: "must be one line of plain text.",
    _EMAIL: "must be an email address, such as name@example.com.",
    _URL: "must be a URL that starts with https:// or http://, with no spaces.",
}
_ERRORS_IN_WORDS = {
    "extra_forbidden": "is not a known field.",
    "greater_than": "must be more than {gt}.",
    "greater_than_equal": "must be {ge} or more.",
    "less_than": "must be less than {lt}.",
    "less_than_equal": "must be {le} or less.",
    "string_too_short": "must have {min_length:,} characters or more.",
    "string_too_long": "may have {max_length:,} characters at most.",
    "too_short": "must have a length of {min_length:,} or more.",
    "too_long": "may have a length of {max_length:,} at most.",
    "timezone_aware": "must have a time zone, such as Z or +03:00.",
    "json_invalid": "is not valid JSON.",
}
# By the first word of the error's type, as in `int_parsing` and `int_type`.
_KINDS_IN_WORDS = {
    "bool": "true or false",
    "date": "a date such as 2026-03-14",
    "datetime": "a real date and time",
    "decimal": "a number",
    "dict": "a JSON object",
    "float": "a number",
    "int": "a whole number",
    "ip": "an IP address, such as 10.0.0.1",
    "list": "a list",
    "model": "a JSON object",
    "string": "text",
    "tuple": "a list",
}


class Form(BaseModel):
    """A request. A misspelt field is refused, since ignoring it could move the wrong money."""

    model_config = ConfigDict(extra="forbid")


class View(BaseModel):
    """A resource as the API shows it, read from a row or a record."""

    model_config = ConfigDict(from_attributes=True)


F = TypeVar("F", bound=BaseModel)


def parse(form: type[F], values: Any, *under: str) -> F:
    try:
        return form.model_validate(values)
    except ValidationError as error:
        raise invalid(
            [((*under, *each["loc"]), problem_in(form, each["loc"], each)) for each in error.errors()]
        ) from None


def invalid(problems: Sequence[tuple[Sequence[str | int], str]]) -> Invalid:
    """One refusal for several problems, each given with the path of its field."""
    first, *others = [
        (".".join(str(part)[:100] for part in path), problem) for path, problem in problems[:_PROBLEMS_SHOWN]
    ]
    return Invalid(*first, *others)


def problem_in(form: Any, path: Sequence[str | int], error: ErrorDetails) -> str:
    """As `problem_of`. Since it has the form's type, it can say what an unknown field may have meant."""
    if error["type"] == "extra_forbidden" and (known := _fields_at(form, path[:-1])):
        return not_among(str(path[-1]), known, "a known field")
    return problem_of(error)


def _fields_at(form: Any, path: Sequence[str | int]) -> set[str]:
    models = models_in(form)
    for part in path:  # A field's name, the tag that picks one of several forms, or a place in a list.
        fields = [(model, name, field.annotation) for model in models for name, field in model.model_fields.items()]
        nested = [each for _, name, kind in fields if name == part for each in models_in(kind)]
        models = nested or [model for model, _, kind in fields if get_args(kind) == (part,)] or models
    return {field.alias or name for model in models for name, field in model.model_fields.items()}


def models_in(annotation: Any) -> list[type[BaseModel]]:
    """The type itself if it is a model, or else those that it is a union or a list of."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in get_args(annotation) for model in models_in(part)]


def problem_of(error: ErrorDetails) -> str:
    """What is wrong with a field, chosen by the error's type, since pydantic may reword its messages."""
    match error["type"]:
        case "missing":
            return "is needed."
        case "value_error":  # One of our own validators raised it.
            return str(error["ctx"]["error"])
        case "string_pattern_mismatch":
            return _pattern_in_words(error["ctx"]["pattern"])
        case "literal_error" | "enum":
            return f"must be {error['ctx']['expected']}.".replace("'", "")
        case "string_too_short" | "too_short" if error["ctx"]["min_length"] == 1:
            return "may not be empty."
    if words := _ERRORS_IN_WORDS.get(error["type"]):
        return words.format_map(error.get("ctx", {}))
    kind = _KINDS_IN_WORDS.get(error["type"].partition("_")[0])
    return f"must be {kind}." if kind else "is not in the right form."


def _pattern_in_words(pattern: str) -> str:
    """Users are never shown a regular expression."""
    if digits := re.fullmatch(r"\^\[0-9\]\{(\d+),(\d+)\}\$", pattern):
        return f"must be {digits[1]} to {digits[2]} digits."
    return _PATTERNS_IN_WORDS.get(pattern, "is not in the right form. Look for a stray or missing character.")


def not_among(typed: str, known: Collection[str], what: str) -> str:
    """Says that a name is unknown, and gives the nearest known one, or all of them if none is near."""
    if nearest := difflib.get_close_matches(typed[:100].lower(), known, n=1):
        return f"is not {what}. Did you mean {nearest[0]}?"
    return f"is not {what}. Choose from {', '.join(sorted(known))}."


def line(max_length: int, min_length: int = 1) -> StringConstraints:
    """One line of text, trimmed, with no control characters."""
    return StringConstraints(strip_whitespace=True, min_length=min_length, max_length=max_length, pattern=_ONE_LINE)


def _currency(code: str) -> str:
    try:
        exponent(code.upper())
    except ValueError:
        raise ValueError("must be a currency's three letters, such as KES.") from None
    return code.upper()


def _not_zero(minor: int) -> int:
    if minor == 0:
        raise ValueError("must not be 0")
    return minor


def _written_as_time(moment: Any) -> Any:
    # Pydantic would read 20260314 as so many seconds after 1970.
    if not isinstance(moment, date) and not re.match(r"\d{4}-\d\d-\d\d", str(moment)):
        raise ValueError("must be in ISO 8601, such as 2026-03-14T07:15:00Z.")
    if re.search(r":[\d.]+ \d\d(:?\d\d)?$", str(moment)):
        raise ValueError("has a space where its offset's + should be. In a URL, write + as %2B.")
    return moment


def _moment(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 2200:
        raise ValueError("must lie between 1970 and 2200")
    return moment.astimezone(UTC)


def _check_nesting(value: JsonValue, depth: int) -> None:
    if depth > _METADATA_DEPTH:
        raise ValueError(f"may nest {_METADATA_DEPTH} levels at most")
    if isinstance(value, str) and "\x00" in value:
        raise ValueError("may not hold a NUL character")
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_nesting(part, depth + 1)


def _metadata(value: dict[str, JsonValue]) -> dict[str, JsonValue]:
    _check_nesting(value, 0)
    if len(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()) > _METADATA_BYTES:
        raise ValueError(f"may hold {_METADATA_BYTES} bytes at most")
    return value


UNSPACED = BeforeValidator(lambda typed: "".join(typed.split()) if isinstance(typed, str) else typed)
"""For a number that people write in groups, such as a shortcode."""

Id = Annotated[str, line(100)]
Name = Annotated[str, line(200)]
Note = Annotated[str, line(500)]
Reference = Annotated[str, line(100)]
Phone = Annotated[str, line(32)]
Brand = Annotated[str, line(40), StringConstraints(to_lower=True)]  # A wallet's network, such as `mtn`.
Email = Annotated[str, StringConstraints(max_length=254, pattern=_EMAIL)]
Url = Annotated[str, StringConstraints(max_length=2000, pattern=_URL)]
AmountMinor = Annotated[int, Field(strict=True, gt=0, le=MAX_MINOR)]
ChangeMinor = Annotated[int, Field(strict=True, ge=-MAX_MINOR, le=MAX_MINOR), AfterValidator(_not_zero)]
CurrencyCode = Annotated[str, AfterValidator(_currency)]
CountryCode = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2}$", to_upper=True)]
Moment = Annotated[AwareDatetime, BeforeValidator(_written_as_time), AfterValidator(_moment)]
LocalMoment = Annotated[datetime, BeforeValidator(_written_as_time)]
"""A date or a time, which is in the tenant's zone if it has no offset."""
Metadata = Annotated[dict[str, JsonValue], AfterValidator(_metadata)]
