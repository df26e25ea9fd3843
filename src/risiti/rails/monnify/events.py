"""Monnify's webhooks: signed events, legacy bodies with a hash, and the sandbox's, which have neither."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from risiti.rails.calls import reading
from risiti.rails.monnify import payments, payouts, refunds, settlements, transfers, wallet
from risiti.rails.monnify.api import Api
from risiti.rails.notice import Hint, Notice, Pending
from risiti.rails.sending import NeverReceived
from risiti.rails.wire import Field

_PAYMENT, _REFUND, _TRANSFER = "transactionReference", "refundReference", "reference"
_WALLET, _SETTLED = "wallet", "settled"
# Event: its reader, and the field that names what it is about.
_EVENTS: dict[str, tuple[Callable[[Api, str, bytes, Field], Notice], str]] = {
    "SUCCESSFUL_TRANSACTION": (payments.read, _PAYMENT),
    "SUCCESSFUL_REFUND": (refunds.read, _REFUND),
    "FAILED_REFUND": (refunds.read, _REFUND),
    "SUCCESSFUL_DISBURSEMENT": (transfers.read, _TRANSFER),
    "FAILED_DISBURSEMENT": (transfers.read, _TRANSFER),
    "REVERSED_DISBURSEMENT": (transfers.read, _TRANSFER),
}


def read(api: Api, body: bytes) -> Notice:
    fields = Field.parse(body)
    if not fields["eventType"]:  # A legacy body's hash covers neither its status nor its account.
        return Notice("legacy_transaction", body, Hint(f"{_PAYMENT} {fields[_PAYMENT].id()}"))
    event = fields["eventType"].id()
    if event == "REJECTED_PAYMENT":
        return payments.read_rejection(event, body, fields["eventData"])
    if event == "SETTLEMENT":
        return settlements.read(api, event, body, fields["eventData"])
    if event == "ACCOUNT_ACTIVITY" and wallet.announces_top_up(api, fields["eventData"]):
        # Its time is malformed, and its reference may not be the statement's, so only the statement is booked.
        return Notice(event, body, Hint(f"{_WALLET} {fields['eventData']['reference'].id()}"))
    if event not in _EVENTS:
        return Notice(event, body)
    reader, _ = _EVENTS[event]
    return reader(api, event, body, fields["eventData"])


def as_hint(notice: Notice) -> Notice:
    """All that is left of a notice whose body nobody signed."""
    if notice.kind == "SETTLEMENT":
        covered = Field.parse(notice.body)["eventData"]["transactions"].each()
        reference = covered[0][_PAYMENT].text() if covered else None
        return Notice(notice.kind, notice.body, Hint(f"{_SETTLED} {reference}") if reference else None)
    if notice.kind not in _EVENTS:
        return Notice(notice.kind, notice.body) if isinstance(notice.says, Pending) else notice
    _, name = _EVENTS[notice.kind]
    reference = Field.parse(notice.body)["eventData"][name].text()
    return Notice(notice.kind, notice.body, Hint(f"{name} {reference}") if reference else None)


async def verify(api: Api, handle: str) -> list[Notice]:
    name, _, reference = handle.partition(" ")
    notices = []
    if name == _WALLET:
        since = api.context.clock.now() - timedelta(days=1)
        notices = [notice async for page in wallet.top_ups(api, since, _at_once) for notice in page]
    elif name == _SETTLED:
        notices = [notice async for page in settlements.covering(api, [reference], _at_once) for notice in page]
    elif name != _PAYMENT:
        with suppress(NeverReceived):
            notices = await payouts.query(api, reference, is_refund=name == _REFUND)
    elif payment := await payments.find(api, transactionReference=reference):
        with reading():
            notices = payments.history(api, "query", payment)
    # A webhook can be ahead of Monnify's own records, so "pending" is worth asking again.
    return [notice for notice in notices if not isinstance(notice.says, Pending)]


async def _at_once() -> None:
    """The job that follows up a hint has waited its turn already."""


def legacy_hashes(secret_key: str, body: bytes) -> tuple[str | None, str]:
    """The hash that the body bears, and the one that it should."""
    try:
        fields = Field.parse(body)
    except ValueError:
        fields = Field(None)
    covered = (fields[name].text() or "" for name in ("paymentReference", "amountPaid", "paidOn", _PAYMENT))
    given = None if fields["eventType"] else fields["transactionHash"].text()
    return given and given.lower(), hashlib.sha512("|".join((secret_key, *covered)).encode()).hexdigest()
