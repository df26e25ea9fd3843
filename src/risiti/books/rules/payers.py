"""What two reports say of who paid. A payer comes as a whole phone number, as its hash, or masked."""

import re
from typing import Protocol

from risiti.common import phones

_LAST_DIGITS = re.compile(r"\d{1,3}$")  # All that a mask is sure to show.


class HasPayer(Protocol):
    @property
    def payer_key(self) -> str | None: ...
    @property
    def payer_phone(self) -> str | None: ...


def agree(one: HasPayer, other: HasPayer) -> bool | None:
    """None when they show too little to compare. Two masks that agree may still be two people."""
    if one.payer_key and other.payer_key and _kind(one.payer_key) == _kind(other.payer_key):
        return one.payer_key == other.payer_key
    return phones_agree(one.payer_phone, other.payer_phone)


def is_surely_one(one: HasPayer, other: HasPayer) -> bool:
    return one.payer_key is not None and one.payer_key == other.payer_key


def may_be_from(report: HasPayer, phone: str | None) -> bool:
    """Whether the report shows this phone, as far as it shows any."""
    if report.payer_key:
        return report.payer_key == phones.payer_key(phone)
    return bool(phones_agree(report.payer_phone, phone))


def phones_agree(one: str | None, other: str | None) -> bool | None:
    first, second = _LAST_DIGITS.search(one or ""), _LAST_DIGITS.search(other or "")
    if not first or not second:
        return None
    return first[0].endswith(second[0]) or second[0].endswith(first[0])


def _kind(payer_key: str) -> str:
    return payer_key.partition(":")[0]
