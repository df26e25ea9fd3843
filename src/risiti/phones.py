"""Phone numbers are kept in E.164, however they were typed."""

import phonenumbers

from risiti.errors import Invalid


def e164(typed: str, country: str, field: str = "phone") -> str:
    try:
        number = phonenumbers.parse(typed, country)
    except phonenumbers.NumberParseException:
        number = None
    if number is None or not phonenumbers.is_valid_number(number):
        raise Invalid(field, f"is not a phone number in {country}. For another country, start with +.")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def is_country(code: str) -> bool:
    return code in phonenumbers.SUPPORTED_REGIONS
