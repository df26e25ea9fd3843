"""What MTN demands of a request to move money, and the numbers that its sandbox fails on purpose."""

import re
from decimal import Decimal
from typing import Any

import phonenumbers
from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.amounts import in_minor
from risiti.testing.sandbox.mtn.gateway import UUID_4, Caller, error

PARTIES = {"requesttopay": "payer", "transfer": "payee"}
NOTES = ("payerMessage", "payeeNote")
STAYS_PENDING = "PENDING"

_NO_WALLET_ENDS_IN = "0000"
_FIRST_TEST_NUMBER = 46733123450
_IN_ORDER = {
    "requesttopay": f"""INTERNAL_PROCESSING_ERROR APPROVAL_REJECTED EXPIRED {STAYS_PENDING} {STAYS_PENDING}
        PAYER_NOT_FOUND PAYEE_NOT_ALLOWED_TO_RECEIVE NOT_ALLOWED NOT_ALLOWED_TARGET_ENVIRONMENT
        INVALID_CALLBACK_URL_HOST INVALID_CURRENCY INTERNAL_PROCESSING_ERROR SERVICE_UNAVAILABLE
        COULD_NOT_PERFORM_TRANSACTION TRANSFER_TYPE_UNKNOWN""",
    "transfer": f"""INTERNAL_PROCESSING_ERROR APPROVAL_REJECTED EXPIRED {STAYS_PENDING} {STAYS_PENDING}
        NOT_ENOUGH_FUNDS PAYER_LIMIT_REACHED PAYEE_NOT_FOUND NOT_ALLOWED NOT_ALLOWED_TARGET_ENVIRONMENT
        INVALID_CALLBACK_URL_HOST INVALID_CURRENCY INTERNAL_PROCESSING_ERROR SERVICE_UNAVAILABLE
        TRANSFER_TYPE_UNKNOWN""",
}
_TEST_NUMBERS = {
    (operation, str(number)): reason
    for operation, reasons in _IN_ORDER.items()
    for number, reason in enumerate(reasons.split(), _FIRST_TEST_NUMBER)
}


def minor_of(caller: Caller, form: dict[str, Any]) -> int:
    if form.get("currency") not in caller.currencies:
        raise error(web.HTTPInternalServerError, "INVALID_CURRENCY", "That currency is not supported.")
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(form.get("amount"))) or not Decimal(str(form["amount"])):
        raise web.HTTPBadRequest(text="")
    return in_minor(Decimal(str(form["amount"])), form["currency"])


def refunded_reference(form: dict[str, Any]) -> str:
    if not UUID_4.fullmatch(reference := str(form.get("referenceIdToRefund"))):
        raise web.HTTPBadRequest(text="")
    return reference


def msisdn_of(operation: str, form: dict[str, Any]) -> str:
    party = form.get(PARTIES[operation])
    is_msisdn = isinstance(party, dict) and party.get("partyIdType") == "MSISDN"
    if not (party and is_msisdn and re.fullmatch("[0-9]{8,15}", str(party.get("partyId")))):
        raise web.HTTPBadRequest(text="")
    return str(party["partyId"])


def vet_notes(caller: Caller, form: dict[str, Any]) -> None:
    for note in (str(form.get(name) or "") for name in NOTES):
        if len(note) > 160 or re.search(r"[&']", note):
            raise web.HTTPBadRequest(text="")
        if re.search(r"[<>;]", note):  # Its firewall answers in MTN's place. Which marks it dislikes is a guess.
            raise web.HTTPOk(text="<html>Request Rejected</html>", content_type="text/html")
        if not note and caller.target != "sandbox":
            raise error(web.HTTPInternalServerError, "INTERNAL_PROCESSING_ERROR", "Something went wrong.")


def callback_url_of(request: web.Request, registered_host: str | None) -> str | None:
    if (given := request.headers.get("X-Callback-Url")) is None:
        return None
    url = URL(given)
    if url.scheme not in ("http", "https") or not url.host:
        raise web.HTTPBadRequest(text="")
    if registered_host not in (None, url.host):
        raise error(web.HTTPInternalServerError, "INVALID_CALLBACK_URL_HOST", "That is not the registered host.")
    return given


def fate_of(caller: Caller, operation: str, msisdn: str) -> str | None:
    """The reason for which a request to this number must fail, or `STAYS_PENDING`. None leaves it to the plan."""
    if caller.target == "sandbox":
        return _TEST_NUMBERS.get((operation, msisdn))
    # Any number that could be the country's may pay, since tests and drills make up their payers.
    is_found = has_wallet(caller, msisdn) if operation == "transfer" else _is_of_country(caller, msisdn)
    return None if is_found else f"{PARTIES[operation].upper()}_NOT_FOUND"


def has_wallet(caller: Caller, msisdn: str) -> bool:
    return (caller.target == "sandbox" or _is_of_country(caller, msisdn)) and not msisdn.endswith(_NO_WALLET_ENDS_IN)


def _is_of_country(caller: Caller, msisdn: str) -> bool:
    """With the right number of digits, and with a 0 after the country's code only where that is part of the number."""
    try:
        number = phonenumbers.parse(f"+{msisdn}")
    except phonenumbers.NumberParseException:
        return False
    as_dialled = caller.dialling_code + phonenumbers.national_significant_number(number)
    possible = phonenumbers.is_possible_number_for_type_with_reason(number, phonenumbers.PhoneNumberType.MOBILE)
    return as_dialled == msisdn and possible == phonenumbers.ValidationResult.IS_POSSIBLE
