"""Amounts as providers write them, in major units. The engine's own conversions are what is being checked."""

from decimal import Decimal

from iso4217 import Currency


def major(minor: int, currency: str) -> Decimal:
    return Decimal(minor).scaleb(-(Currency(currency).exponent or 0))


def in_minor(amount: Decimal, currency: str) -> int:
    """Raises ValueError for a fraction that the currency does not have."""
    minor = amount / major(1, currency)
    if minor % 1:
        raise ValueError("the amount has too many decimal places")
    return int(minor)
