"""Phone numbers are kept in E.164, however they were typed."""

import hashlib
from collections.abc import Sequence

import phonenumbers

from risiti.common import countries
from risiti.errors import Invalid

# People everywhere pay in these, so they say nothing about where a payer lives.
_WORLD_CURRENCIES = ("USD", "EUR", "GBP")


def e164(typed: str, country: str, field: str = "phone") -> str:
    if number := _read(typed, country):
        return number
    raise Invalid(field, f"is not a phone number in {countries.name_of(country)}. For another country, start with +.")


def of_wallet(typed: str, currency: str, tenant_country: str, field: str = "phone") -> str:
    """Reads a number that we send money to, or request it from. Its country is never guessed."""
    users = countries.using(currency)
    if tenant_country in users:
        return e164(typed, tenant_country, field)
    if len(users) == 1:
        return e164(typed, users[0], field)
    if number := _read(typed, None):
        return number
    raise Invalid(field, f"must start with + and its country code, since {currency} is not one country's currency.")


def of_payer(typed: str, currency: str, tenant_country: str) -> str:
    """Reads a number that only identifies a payer, in a country that uses the currency or else in the tenant's."""
    users = () if currency in _WORLD_CURRENCIES else countries.using(currency)
    if tenant_country in users:
        return e164(typed, tenant_country)
    readings = {number for country in users if (number := _read(typed, country))}
    if len(readings) > 1:
        raise Invalid("phone", f"could be {' or '.join(sorted(readings))}. Start it with + and its country code.")
    if readings:
        return readings.pop()
    return _read(typed, tenant_country) or e164(typed, users[0] if len(users) == 1 else tenant_country)


def international(typed: str) -> str | None:
    """None unless it is a number that starts with + and its country code."""
    return _read(typed, None)


def payer_key(e164_number: str | None) -> str | None:
    """The same for each payment from a phone. It is a hash of the digits, since some providers give only that."""
    return "phone:" + hashlib.sha256(e164_number.removeprefix("+").encode()).hexdigest() if e164_number else None


def in_any_country(typed: str) -> list[str]:
    """Each number that this could be, for a search."""
    return sorted({number for country in phonenumbers.SUPPORTED_REGIONS if (number := _read(typed, country))})


def country_of_mobile(e164_number: str) -> str | None:
    """None for a landline, which has no wallet."""
    number = phonenumbers.parse(e164_number)
    mobile = phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE_OR_MOBILE
    return phonenumbers.region_code_for_number(number) if phonenumbers.number_type(number) in mobile else None


def national(e164_number: str) -> str:
    """As it is dialled in its own country, such as 0551234987."""
    written = phonenumbers.format_number(phonenumbers.parse(e164_number), phonenumbers.PhoneNumberFormat.NATIONAL)
    return phonenumbers.normalize_digits_only(written)


def how_to_begin(among: Sequence[str]) -> str:
    """For someone whose number may be of any of these countries. It completes "Start with …"."""
    codes = ", ".join(f"+{phonenumbers.country_code_for_region(each)} for {countries.name_of(each)}" for each in among)
    example = phonenumbers.example_number_for_type(among[0], phonenumbers.PhoneNumberType.MOBILE)
    assert example is not None
    written = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
    return f"your country's code ({codes}), as in {written}"


def is_country(code: str) -> bool:
    return code in phonenumbers.SUPPORTED_REGIONS


def _read(typed: str, country: str | None) -> str | None:
    try:
        number = phonenumbers.parse(typed, country)
    except phonenumbers.NumberParseException:
        return None
    is_valid = phonenumbers.is_valid_number(number)
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if is_valid else None
