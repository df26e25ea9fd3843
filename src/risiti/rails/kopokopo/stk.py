"""The prompt on the payer's phone. Its callback and its status are one document."""

from dataclasses import replace

from risiti.rails.calls import final_if, reading
from risiti.rails.collecting import Attempt, Started
from risiti.rails.kopokopo import transactions
from risiti.rails.kopokopo.api import Api, error_of, id_of_new
from risiti.rails.notice import Failure, Notice, Pending
from risiti.rails.safaricom_prompts import prompt_result
from risiti.rails.wire import Field

_PAYMENTS = "incoming_payments"
# Kopo Kopo passes on M-Pesa's words without the result code.
RESULT_CODES = {
    "insufficient": "1",
    "initiator information is invalid": "2001",
    "cancel": "1032",
    "timeout": "1037",
    "no response": "1037",
    "expired": "1019",
    "unable to lock subscriber": "1001",
}


async def push(api: Api, attempt: Attempt) -> Started:
    first_name, _, last_name = (attempt.payer_name or "").partition(" ")
    subscriber = {"phone_number": attempt.phone, "first_name": first_name, "last_name": last_name}
    metadata = {"reference": attempt.code, "order": attempt.order_reference, "notes": attempt.description}
    request = {
        "payment_channel": "M-PESA STK Push",
        "till_number": api.credentials.till_number,
        "subscriber": {name: value for name, value in subscriber.items() if value},
        "amount": {"currency": attempt.amount.currency, "value": attempt.amount.minor // 100},
        "metadata": {name: value for name, value in metadata.items() if value},
        "_links": {"callback_url": api.context.callback_url("stk", attempt.id)},
    }
    response = await api.post(_PAYMENTS, request)
    with final_if(bool(response.json["error_message"])):
        return Started(id_of_new(response))


def read(api: Api, kind: str, body: bytes, result: Field) -> Notice:
    id, status, event = result["id"].id(), result["attributes"]["status"].id(), result["attributes"]["event"]
    if status == "Success":
        return replace(transactions.payment(api, kind, body, event["resource"]), provider_reference=id)
    return Notice(kind, body, _failure(event["errors"]) if status == "Failed" else Pending(), id)


def _failure(errors: Field) -> Failure:
    said = " ".join(filter(None, (each.text() for each in errors.each()))) or None
    for words, code in RESULT_CODES.items():
        if words in (said or "").lower() and isinstance(known := prompt_result(code, said), Failure):
            return known
    return Failure("decline", "Failed", "The payment did not go through. Please try again.", said)


async def query(api: Api, attempt: Attempt) -> list[Notice]:
    response = await api.get(_PAYMENTS, str(attempt.provider_reference))
    if response.status == 404:  # Its own records can lag behind its reply.
        return [Notice("stk_query", response.body, Pending(), attempt.provider_reference)]
    if response.status != 200:
        raise error_of(response)
    with reading():
        notice = read(api, "stk_query", response.body, response.json["data"])
        resource = response.json["data"]["attributes"]["event"]["resource"]
        if resource["status"].text() == "Reversed":
            return [notice, transactions.reversal(api, "stk_query_reversal", response.body, resource)]
    return [notice]
