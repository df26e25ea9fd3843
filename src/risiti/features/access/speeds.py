"""Comparing MikroTik rate limits, which can spell one speed in several ways."""

import re
from decimal import Decimal

_RATE = re.compile(r"([0-9]+(?:\.[0-9]+)?)([kKMG]?)")
_UNITS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}


def gives(rate_limit: str | None, wanted: str) -> bool:
    """Whether it has all that `wanted` says. It may go on to a burst, of which `wanted` says nothing."""
    return _pairs(rate_limit or "")[: len(wanted.split())] == _pairs(wanted)


def _pairs(rate_limit: str) -> list[list[Decimal | str]]:
    """A single rate stands for both directions."""
    pairs = [[_number(rate) for rate in pair.split("/")] for pair in rate_limit.split()]
    return [pair * 2 if len(pair) == 1 else pair for pair in pairs]


def _number(rate: str) -> Decimal | str:
    return Decimal(match[1]) * _UNITS[match[2]] if (match := _RATE.fullmatch(rate)) else rate
