"""Transfers to banks and wallets. Paystack refuses a second one under the same reference."""

from dataclasses import replace
from datetime import UTC
from urllib.parse import quote

from risiti.rails.calls import ProviderError, before_sending, misconfigured, reading, unknown
from risiti.rails.corridors import of_stored
from risiti.rails.notice import Failure, Movement, Notice, Pending
from risiti.rails.paystack.api import Api, data_of, fee_minor_of, from_wire, is_not_found, to_wire
from risiti.rails.paystack.destinations import CORRIDORS, RECIPIENT_TYPES, account_of
from risiti.rails.sending import Destination, NeverReceived, Sent, Transfer
from risiti.rails.wire import Field

_FAILURES = {
    "failed": Failure("decline", "failed", "The transfer failed."),
    "abandoned": Failure("decline", "abandoned", "The one-time password was not given in time."),
    "blocked": Failure("config", "blocked", "The transfer was not approved.", "The approval URL did not answer."),
    "rejected": Failure("decline", "rejected", "The transfer was not approved.", "The approval URL refused it."),
}
_WRONG_ACCOUNT = "The account could not be found. Please check its number, and its bank or network."


def read(api: Api, kind: str, body: bytes, transfer: Field) -> Notice:
    reference, status = transfer["reference"].text(), transfer["status"].id()
    if failure := _FAILURES.get(status):
        said = transfer["gateway_response"].text() or failure.detail
        return Notice(kind, body, replace(failure, detail=said), reference)
    if status not in ("success", "reversed"):
        return Notice(kind, body, Pending(needs_otp=status == "otp"), reference)
    code, currency = transfer["transfer_code"].id(), transfer["currency"].id()
    changed_at = (transfer["updatedAt"] or transfer["updated_at"]).time(UTC)
    paid = Movement(
        leg="out",
        keys=(f"paystack-transfer:{code}",),
        amount=from_wire(transfer["amount"], currency),
        number=code,
        occurred_at=transfer["transferred_at"].time(UTC) or changed_at,
        fee_minor=fee_minor_of(transfer["fee_charged"], currency),
    )
    if status == "success":
        return Notice(kind, body, paid, reference, api.doubt(transfer))
    returned = replace(paid.sent_back(f"paystack-return:{code}"), occurred_at=changed_at)
    return Notice(
        kind, body, Failure.reversal(returned, transfer["gateway_response"].text()), reference, api.doubt(transfer)
    )


async def name_recipient(api: Api, transfer: Transfer, destination: Destination) -> str:
    currency = transfer.amount.currency
    if (corridor := of_stored(CORRIDORS, currency, destination)) is None:
        raise misconfigured("no_corridor", f"Paystack does not send {currency} to such a destination.")
    account = account_of(corridor, destination)
    name = destination.name or f"Account {account['account_number']}"
    request = account | {"type": RECIPIENT_TYPES[corridor], "name": name, "currency": currency}
    with before_sending(), reading():
        response = await api.send("POST", "/transferrecipient", json=request)
        said = response.json["message"].text() or ""
        if response.status in (400, 422) and any(
            words in said.lower() for words in ("resolve", "account number", "bank")
        ):
            raise ProviderError(Failure("decline", response.json["code"].text(), _WRONG_ACCOUNT, said))
        return data_of(response)["recipient_code"].id()


async def send(api: Api, transfer: Transfer, recipient: str) -> Sent:
    request = {
        "source": "balance",
        "amount": to_wire(transfer.amount),
        "currency": transfer.amount.currency,
        "recipient": recipient,
        "reference": transfer.provider_reference,
    } | ({"reason": transfer.reason} if transfer.reason else {})
    if (to := transfer.destination) and (to.till or to.paybill):
        # A till has no accounts, and Paystack asks for one all the same.
        request["account_reference"] = to.account or transfer.provider_reference[-12:]
    response = await api.send("POST", "/transfer", json=request)
    said = f"{response.json['code'].text()} {response.json['message'].text()}".lower()
    if "duplicate" in said or "already exists" in said:
        raise unknown("duplicate_reference", "Paystack already has this transfer.")
    made = data_of(response)
    with reading():
        code = made["transfer_code"].id()
        # A reply that says "success", as in test mode, lacks the fee. The webhook or the query adds it.
        return Sent(code, [read(api, "transfer", response.body, made)])


async def _fetch(api: Api, transfer: Transfer) -> Field:
    response = await api.send("GET", f"/transfer/verify/{quote(transfer.provider_reference, safe='')}")
    if is_not_found(response):
        raise NeverReceived
    return data_of(response)


async def query(api: Api, transfer: Transfer) -> list[Notice]:
    found = await _fetch(api, transfer)
    with reading():
        return [read(api, "transfer", found.raw(), found)]


async def submit_otp(api: Api, transfer: Transfer, otp: str) -> list[Notice]:
    with reading():
        code = await _code_of(api, transfer)
        finalized = await api.data("POST", "/transfer/finalize_transfer", json={"transfer_code": code, "otp": otp})
        return [read(api, "transfer", finalized.raw(), finalized)]


async def resend_otp(api: Api, transfer: Transfer) -> None:
    # The reason says what the password is for, and `transfer` is the default in Paystack's specification.
    request = {"transfer_code": await _code_of(api, transfer), "reason": "transfer"}
    await api.data("POST", "/transfer/resend_otp", json=request)


async def _code_of(api: Api, transfer: Transfer) -> str:
    """We lack it if the reply to the send was lost."""
    with before_sending(), reading():
        try:
            return transfer.provider_id or (await _fetch(api, transfer))["transfer_code"].id()
        except NeverReceived:
            raise unknown("not_found", "Paystack does not show this transfer.") from None
