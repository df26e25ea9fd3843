"""Amounts are integer ISO 4217 minor units. No float ever holds one."""

from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from typing import Self

from iso4217 import Currency

_EXPONENTS: dict[str, int] = {each.code: each.exponent for each in Currency if each.exponent is not None}

# Far above any real payment, and exact in a JavaScript number.
MAX_MINOR = 10**15
CURRENCIES = tuple(_EXPONENTS)


def exponent(currency: str) -> int:
    if currency not in _EXPONENTS:
        raise ValueError(f"{currency[:12]!r} is not an ISO 4217 currency")
    return _EXPONENTS[currency]


@dataclass(frozen=True, slots=True)
class Money:
    minor: int
    currency: str

    @classmethod
    def from_major(cls, major: Decimal, currency: str) -> Self:
        """Raises ValueError rather than round."""
        places = exponent(currency)
        if not major.is_finite() or major.copy_abs() > MAX_MINOR // 10**places:
            raise ValueError("the amount is out of range")
        whole = major.quantize(Decimal(1).scaleb(-places))
        if whole != major:
            raise ValueError(f"the amount has more decimal places than {currency} has")
        return cls(int(whole.scaleb(places)), currency)

    @classmethod
    def rounded(cls, major: Decimal, currency: str) -> Self:
        """Only for a provider's fee, which can have more decimals than the currency. Halves round up."""
        return cls.from_major(major.quantize(Decimal(1).scaleb(-exponent(currency)), ROUND_HALF_UP), currency)

    @property
    def major(self) -> Decimal:
        return Decimal(self.minor).scaleb(-exponent(self.currency))

    def __str__(self) -> str:
        return f"{self.currency} {self.major:,}"
