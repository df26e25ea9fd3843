"""What MTN demands of a request to move money, and the numbers that its sandbox fails on purpose."""

import re
from decimal import Decimal
from typing import Any

from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.amounts import in_minor
from risiti.testing.sandbox.mtn.gateway import Caller, error

PARTIES = {"requesttopay": "payer", "transfer": "payee"}
NOTES = ("payerMessage", "payeeNote")
STAYS_PENDING = "PENDING"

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
    if not re.fullmatch(r"\d+(\.\d+)?", str(form.get("amount"))) or not Decimal(str(form["amount"])):
        raise web.HTTPBadRequest(text="")
    return in_minor(Decimal(str(form["amount"])), form["currency"])


def msisdn_of(operation: str, form: dict[str, Any]) -> str:
    party = form.get(PARTIES[operation])
    is_msisdn = isinstance(party, dict) and party.get("partyIdType") == "MSISDN"
    if not (party and is_msisdn and re.fullmatch(r"\d{8,15}", str(party.get("partyId")))):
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
    return None if msisdn.startswith(caller.dialling_code) else f"{PARTIES[operation].upper()}_NOT_FOUND"
