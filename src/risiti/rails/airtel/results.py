"""Reading callbacks and replies. None of them gives an amount, a phone or a time."""

import re
from contextlib import suppress

from risiti.rails.airtel import codes
from risiti.rails.calls import NOT_CONFIRMED, ProviderError, Refused, Response, misconfigured, turned_away, unknown
from risiti.rails.networks import Network
from risiti.rails.notice import Failure, Hint, News, Notice, Paid, Pending
from risiti.rails.wire import Field

# With the 28 digits of a token, an id is 32 hex digits. A callback has no other sign of what it is about.
PAYMENT_PREFIX, PAYOUT_PREFIX = "c011", "d15b"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}")  # It goes into the path of an enquiry.
_OURS = re.compile(rf"({PAYMENT_PREFIX}|{PAYOUT_PREFIX})[0-9a-f]{{28}}")


def is_ours(id: str) -> bool:
    return bool(_OURS.fullmatch(id))


def key_of(id: str) -> str:
    return f"airtel:{id}"


def read_callback(body: bytes) -> Notice:
    id = Field.parse(body)["transaction"]["id"].id()
    if not _ID.fullmatch(id):
        raise ValueError("id is malformed")
    return Notice("callback", body, Hint(id), id)


def code_of(response: Response) -> str | None:
    """The older `result_code` counts only where there is no other."""
    status = response.json["status"]
    return status["response_code"].text() or status["result_code"].text() or response.json["status_code"].text()


def _words(response: Response) -> str | None:
    body = response.json
    said = body["data"]["transaction"]["message"] or body["status"]["message"] or body["status_message"]
    return (said or body["message"]).text()


def is_not_found(response: Response) -> bool:
    """Beside "not found", `TF` cannot be the end of a request that may still be on its way."""
    status = response.json["data"]["transaction"]["status"].text()
    return response.status < 500 and status in (None, "TF") and code_of(response) in codes.NOT_FOUND


def error_of(response: Response) -> ProviderError:
    """For a reply that tells of no transaction. Airtel refuses under HTTP 200 too."""
    code, said = code_of(response), _words(response)
    if response.status >= 500 or response.status in (408, 429):
        return response.error(code, said)
    if failure := codes.definite(code, said):
        return ProviderError(failure)
    if response.status == 403 and "ip address not allowed" in (said or "").lower():
        return misconfigured("ip_not_allowed", "Airtel does not allow this server's IP address. Add it in the portal.")
    if response.status == 403 and "cannot consume" in (said or "").lower():
        return misconfigured("product_not_approved", "Airtel has not approved this product for the application.")
    if response.status == 404 and "no route matched" in (said or "").lower():
        return turned_away("no_route", said)
    return unknown(code, said) if code else response.error(None, said)


def require_prompted(response: Response) -> None:
    """Success here means that the prompt was sent, and never that it was paid."""
    code, status = code_of(response), response.json["data"]["transaction"]["status"].text()
    if response.status == 200 and status in ("TF", "TE") and code not in codes.IN_DOUBT:
        raise ProviderError(codes.of_failed(code, _words(response), is_payout=False))
    if response.status == 200 and response.json["status"]["success"].value is True:
        return
    # A refusal that has none of Airtel's codes may be a proxy's, after Airtel has acted.
    error = error_of(response)
    raise unknown(error.failure.code, error.failure.detail) if isinstance(error, Refused) or status else error


def read_status(response: Response, id: str, network: Network, *, is_payout: bool) -> Notice:
    """The status outranks the code, which can say "in process" beside a paid transaction, or "success" beside a failed.

    Raises ProviderError if the reply tells of no transaction, and ValueError if it makes no sense.
    """
    transaction, code = response.json["data"]["transaction"], code_of(response)
    status = transaction["status"].text()
    if response.status != 200 or not (status or code in codes.IN_PROGRESS + codes.IN_DOUBT):
        raise error_of(response)
    if transaction["id"] and transaction["id"].id() != id:
        raise ValueError("it is about another transaction")
    says: News
    if status == "TS":
        says = _paid_out(transaction, id) if is_payout else _paid_in(transaction, id, network)
    elif status in ("TF", "TE"):
        says = codes.of_failed(code, _words(response), is_payout=is_payout)
    elif status in ("TIP", "TI") or (status is None and code in codes.IN_PROGRESS):
        says = Pending()
    elif status in ("TA", None):
        doubt = Failure("unknown", code, NOT_CONFIRMED, _words(response))
        says = Pending(doubt) if is_payout else Pending(in_flight=True)
    else:
        raise ValueError("its status is not one that we know")
    return Notice("disbursement" if is_payout else "payment", response.body, says, id)


def _paid_in(transaction: Field, id: str, network: Network) -> Paid:
    """A failed payment has an `airtel_money_id` too, so it is a key only here."""
    with suppress(ValueError):
        code = network.read_code(transaction["airtel_money_id"].text() or "")
        return Paid(keys=(network.key(code), key_of(id)), number=code, network=network.name)
    return Paid(keys=(key_of(id),), network=network.name)


def _paid_out(transaction: Field, id: str) -> Paid:
    """Its `airtel_money_id` is only a label made from our id. The payee sees `reference_id`, which enquiries lack."""
    return Paid(keys=(key_of(id),), number=transaction["reference_id"].text())
