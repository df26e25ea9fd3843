"""What each country pays in, how it writes its money, and its time zone. The facts are Unicode's, through Babel."""

import re
import unicodedata
from contextlib import suppress
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_currency_name, get_currency_symbol, get_territory_currencies
from iso4217 import Currency

_SHILLING = ("SH", "SHS", "/=", "/-")
# What people write besides the official signs.
_INFORMAL_SIGNS = {
    "KES": ("KSHS", *_SHILLING),
    "UGX": ("USHS", "UGSH", *_SHILLING),
    "TZS": ("TSHS", *_SHILLING),
    "NGN": ("N",),
    "GHS": ("₵", "GHC", "GH¢"),
    "RWF": ("FRW",),
    "XOF": ("CFA",),
    "XAF": ("CFA",),
}


def name_of(country: str) -> str:
    return str(Locale("en").territories.get(country, country))


def currency_of(country: str) -> str | None:
    """None where two currencies are legal tender, as in Zimbabwe."""
    currencies = get_territory_currencies(country)
    return currencies[0] if len(currencies) == 1 else None


@cache
def using(currency: str) -> tuple[str, ...]:
    return tuple(each for each in get_global("territory_currencies") if currency in get_territory_currencies(each))


def is_sign_of(typed: str, currency: str) -> bool:
    """Whether what is written beside an amount, such as `Ksh.`, `₦`, `usd` or `naira`, means this currency."""
    return _plain(typed) in _signs(currency)


@cache
def _signs(currency: str) -> frozenset[str]:
    signs = [currency, *_INFORMAL_SIGNS.get(currency, ()), *_names(currency)]
    # American English, world English, and the main language of the country that the code begins with.
    for locale in ("en", "en_001", f"und_{currency[:2]}"):
        with suppress(UnknownLocaleError, ValueError):
            signs.append(get_currency_symbol(currency, locale))
    return frozenset(map(_plain, signs))


def _names(currency: str) -> list[str]:
    """Such as `Kenyan shilling`, `Kenyan shillings`, `shilling` and `shillings`."""
    full = [get_currency_name(currency, count=1, locale="en"), Currency(currency).currency_name]
    return [name + ending for each in full for name in (each, each.split()[-1]) for ending in ("", "s")]


def _plain(sign: str) -> str:
    return re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", sign)).upper()


def zones_of(country: str) -> list[str]:
    return sorted(get_global("territory_zones").get(country, ()))


def of_zone(time_zone: str) -> str | None:
    """None for a zone such as UTC, which lies in no country."""
    countries, alias = get_global("zone_territories"), get_global("zone_aliases").get(time_zone, time_zone)
    country: str | None = countries.get(time_zone) or countries.get(alias)
    return None if country == "ZZ" else country
