"""Transfers to banks and wallets. Flutterwave refuses a second one under the same reference."""

import re
from dataclasses import replace
from datetime import UTC
from typing import Any

from risiti.common.money import Money
from risiti.rails.calls import reading, unknown
from risiti.rails.flutterwave import declines
from risiti.rails.flutterwave.api import Api, data_of, said_in, serial
from risiti.rails.notice import Movement, Notice, Pending
from risiti.rails.own_money import TopUp
from risiti.rails.sending import NeverReceived, Sent, Transfer
from risiti.rails.wire import Field

# A failed transfer that someone retries in the dashboard becomes a new one, with this suffix.
_RETRY = re.compile(r"(.*?)(?:_RETRY_(\d+))?")


def read(transfer: Field) -> Notice:
    (reference, _), status = _named(transfer), transfer["status"].id().upper()
    if is_funding(transfer):
        return Notice("wallet_funding", transfer.raw(), _top_up(transfer) if status == "SUCCESSFUL" else None)
    if status == "SUCCESSFUL":
        return Notice("transfer", transfer.raw(), _paid(transfer), reference)
    if status != "FAILED":
        return Notice("transfer", transfer.raw(), Pending(), reference)
    # FAILED is also all that Flutterwave says of a transfer that was paid and came back. It gives no time for that.
    returned = replace(_paid(transfer).sent_back(f"flutterwave-return:{serial(transfer['id'])}"), occurred_at=None)
    failure = declines.failure(declines.TRANSFERS, transfer["complete_message"].text())
    return Notice("transfer", transfer.raw(), replace(failure, returned=returned), reference)


def _paid(transfer: Field) -> Movement:
    id, currency = serial(transfer["id"]), transfer["currency"].id()
    return Movement(
        leg="out",
        keys=(f"flutterwave-transfer:{id}",),
        amount=transfer["amount"].money(currency),
        number=id,
        occurred_at=transfer["created_at"].time(UTC),
        fee_minor=Money.rounded(transfer["fee"].decimal(), currency).minor if transfer["fee"] else 0,
    )


def _top_up(transfer: Field) -> TopUp:
    paid = _paid(transfer)
    return TopUp(
        key=f"flutterwave-top-up:{paid.number}",
        amount=paid.amount,
        occurred_at=transfer["created_at"].required_time(UTC),
        number=transfer["reference"].text() or paid.number,
        fee_minor=paid.fee_minor,
    )


def _named(transfer: Field) -> tuple[str, int]:
    """The reference that it was first sent under, and the number of this retry."""
    parts = _RETRY.fullmatch(transfer["reference"].text() or "")
    return (parts[1], int(parts[2] or 0)) if parts else ("", 0)


def is_funding(transfer: Field) -> bool:
    """A top-up of the merchant's own balance comes dressed as a transfer."""
    looks_so = transfer["narration"].text() == "WALLET FUNDING" or transfer["debit_currency"].text() == "PSA"
    return looks_so and not _named(transfer)[0].startswith("po-")


async def latest(api: Api, transfer: Field) -> Notice:
    """A failure stands only if nobody has retried the transfer since."""
    reference, retries = _named(transfer)
    while reference and transfer["status"].id().upper() == "FAILED":
        retries += 1
        if (retry := await _by_reference(api, f"{reference}_RETRY_{retries}")) is None:
            break
        transfer = retry
    return read(transfer)


async def _by_reference(api: Api, reference: str) -> Field | None:
    return await api.first("/transfers", "reference", reference, reference=reference)


async def send(api: Api, transfer: Transfer, to: dict[str, Any]) -> Sent:
    request = to | {
        "amount": int(transfer.amount.major),
        "currency": transfer.amount.currency,
        "debit_currency": transfer.amount.currency,
        "reference": transfer.provider_reference,
        "narration": transfer.reason,
    }
    response = await api.send("POST", "/transfers", json={name: value for name, value in request.items() if value})
    if "already exists" in said_in(response):
        raise unknown("duplicate_reference", "Flutterwave already has this transfer.")
    # A refusal can carry the transfer that it made all the same.
    made = response.json["data"] if response.json["data"]["id"] else data_of(response)
    with reading():
        return Sent(serial(made["id"]), [read(made)])


async def query(api: Api, transfer: Transfer) -> Notice:
    if transfer.provider_id:
        found = await api.find(f"/transfers/{transfer.provider_id}")
    else:
        found = await _by_reference(api, transfer.provider_reference)
    if found is None:
        raise NeverReceived
    with reading():
        return await latest(api, found)
