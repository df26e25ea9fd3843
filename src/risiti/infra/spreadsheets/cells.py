"""One cell's text as a word, a reference or a number. What is wrong raises ValueError, with the fix."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from risiti.common import countries
from risiti.common.text import storable

_NOT_WORD = re.compile(r"[\W_]+")
_KEPT_AS_TEXT = re.compile(r"""'(.+)|="(.*)\"""")
_WHOLE = re.compile(r"(\d+)[.,]0")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?E[+-]?\d\d?")
_SIGNED = re.compile(
    r"(?P<before>[-+(]?) ?(?P<unit>[A-Z]{1,4}\.?|[A-Z]{0,2}[$€£₦₵])? ?(?P<inner>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:E[+-]?\d+)?)"
    r" ?(?P<suffix>/[=-]|(?!CR|DR)[A-Z]{3,4})? ?(?P<after>[-)]|CR|DR|)"
)
_WRITTEN_WITH = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_PLAIN = re.compile(r"-?\d{1,15}(?:\.\d\d?)?")
_LONGEST_NUMBER = 40


def tidy(text: str) -> str:
    """One line, trimmed, with single spaces and composed accents."""
    if not (text.isascii() and text.isprintable()):
        text = storable(unicodedata.normalize("NFC", text))
    return " ".join(text.split())


def keyword(text: str) -> str:
    """For comparing headings and statuses: `Receipt No.` and `RECEIPT_NO` are both `receiptno`."""
    return _NOT_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())


def reference(text: str) -> str:
    """An identifier, which a spreadsheet may have taken for a number."""
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        return kept[1] or kept[2]
    if _ROUNDED.fullmatch(text):
        raise ValueError("was rounded by a spreadsheet. Use the original file, or format the column as text")
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def readings(text: str, currency: str) -> dict[str, Decimal]:
    """The number's value under each decimal mark that it could have been written with."""
    signed = len(text) <= _LONGEST_NUMBER and _SIGNED.fullmatch(
        unicodedata.normalize("NFKC", text).upper().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    )
    if not signed:
        return {}
    if not all(countries.is_sign_of(unit, currency) for unit in signed.group("unit", "suffix") if unit):
        return {}
    digits = signed["digits"]
    sign = -1 if {"-", "(", "DR"} & set(signed.group("before", "inner", "after")) else 1
    if _EXPONENT.fullmatch(digits):
        return dict.fromkeys(_WRITTEN_WITH, sign * Decimal(digits.replace(",", ".")))
    return {
        mark: sign * Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", "."))
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(digits)
    }


def number(text: str, currency: str, decimal_mark: Callable[[], str | None]) -> Decimal:
    """`decimal_mark` is asked only about the likes of `1.500`."""
    if _PLAIN.fullmatch(text):
        return Decimal(text)
    values = readings(text, currency)
    if not values:
        raise ValueError(f"is not an amount of {currency}. Write it like 1500.00")
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    if mark := decimal_mark():
        return values[mark]
    raise ValueError(f"could be {values['.']} or {values[',']}. Write it with decimals, like 1500.00")
