"""Refunds and chargebacks. A refund takes no reference and a repeat is paid again, so ours rides in `comments`."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC

from risiti.errors import Invalid
from risiti.rails.calls import reading
from risiti.rails.flutterwave import charges
from risiti.rails.flutterwave.api import Api, data_of, days, serial
from risiti.rails.keys import id_from
from risiti.rails.notice import Dispute, DisputeState, Failure, Movement, Notice, Pending
from risiti.rails.sending import NeverReceived, Original, Sent, Transfer
from risiti.rails.wire import Field

_ID_PREFIX = "refund-"  # Refunds and transfers are numbered apart, so a bare number could name one of each.
_CHARGEBACKS: dict[str, DisputeState] = {"accepted": "lost", "lost": "lost", "won": "won", "reversed": "won"}


async def read(api: Api, refund: Field) -> Notice:
    id, status = serial(refund["id"]), refund["status"].id().lower()
    says: Movement | Failure | Pending = Pending()
    if "failed" in (status, _meta(refund)["disburse_status"].text()):
        says = Failure("decline", "failed", "Flutterwave could not pay the refund.")
    elif status.startswith("completed-"):  # A bare `completed` only means accepted.
        charge_key, amount = await charges.undone_by(api, refund, refund["amount_refunded"] or refund["AmountRefunded"])
        says = Movement(
            leg="reversal",
            keys=(f"flutterwave-refund:{id}",),
            amount=amount,
            number=id,
            occurred_at=(refund["updated_at"] or refund["created_at"]).time(UTC),
            reverses=(charge_key,),
            stands_alone=True,
        )
    return Notice("refund", refund.raw(), says, _comment(refund) or _ID_PREFIX + id)


def _comment(refund: Field) -> str | None:
    return (refund["comments"] or refund["comment"]).text()


def _meta(refund: Field) -> Field:
    """An object, or JSON inside a string."""
    if isinstance(text := refund["meta"].value, str):
        with suppress(ValueError):
            return Field.parse(text.encode(errors="replace"))
    return refund["meta"]


async def read_chargeback(api: Api, chargeback: Field) -> Notice:
    id, state = serial(chargeback["id"]), _CHARGEBACKS.get(chargeback["status"].id().lower(), "open")
    charge_key, amount = await charges.undone_by(api, chargeback, chargeback["amount"])
    loss = Movement(
        leg="reversal",
        keys=(f"flutterwave-chargeback:{id}",),
        amount=amount,
        number=id,
        occurred_at=chargeback["created_at"].time(UTC),  # When Flutterwave withheld the money.
        reverses=(charge_key,),
        stands_alone=True,
    )
    name, due = f"chargeback {id} on transaction {charge_key.rpartition(':')[2]}", chargeback["due_date"].text()
    summary = f"Flutterwave has withheld money for {name}. Answer it by {due or 'its due date'}, or it is lost."
    return Notice("chargeback", chargeback.raw(), Dispute(state, loss, summary))


def transaction_of(original: Original) -> str:
    if id := id_from("flutterwave", original.keys):
        return id
    raise Invalid("receipt", "has no Flutterwave transaction id to refund.")


async def send(api: Api, transfer: Transfer, original: Original) -> Sent:
    request = {"amount": str(transfer.amount.major), "comments": transfer.provider_reference}
    refund = data_of(await api.send("POST", f"/transactions/{transaction_of(original)}/refund", json=request))
    with reading():
        # What became of it is left to the query, which needs a second call that must not cost us this id.
        return Sent(_ID_PREFIX + serial(refund["id"]))


async def query(api: Api, transfer: Transfer, original: Original) -> Notice:
    if transfer.provider_id:
        refund = await api.find(f"/refunds/{transfer.provider_id.removeprefix(_ID_PREFIX)}")
    else:
        window = days(transfer.created_at, api.context.clock.now())
        pages = api.pages("/refunds", id=transaction_of(original), **window)
        ours = [row async for rows in pages for row in rows if _comment(row) == transfer.provider_reference]
        refund = ours[-1] if ours else None
    if refund is None:
        raise NeverReceived
    with reading():
        return replace(await read(api, refund), provider_reference=transfer.provider_reference)
