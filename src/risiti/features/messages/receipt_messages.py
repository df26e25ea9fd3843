"""Tells a customer that their money came, and what it did."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.features.messages import refused
from risiti.features.messages.recipient import Draft, Recipient
from risiti.features.subscriptions import store as subscriptions
from risiti.infra.db import Row, Sql, one
from risiti.outbox import Later
from risiti.outbox.events import EventView
from risiti.outbox.leaps import SLACK
from risiti.rails.registry import RAILS

# A statement can bring months of money at once, and a receipt for last month's payment only alarms.
STILL_NEWS = timedelta(days=3)
_BATCH_LASTS = timedelta(minutes=10)  # Long enough for the rest of a statement to be booked.


async def write(to: Recipient, event: EventView) -> str:
    tx, tenant_id, customer_id, now = to.tx, to.tenant_id, to.customer["id"], to.now
    bought = event.data if event.type == "receipt.settled" else {}
    receipt = await one(tx, "receipt", "receipts", tenant_id, bought.get("receipt") or event.data["id"])
    if receipt["leg"] != "in":
        return "No customer paid."
    if receipt["merged_into"] or receipt["reversed_minor"] >= receipt["amount_minor"]:
        return "The receipt no longer stands."
    if receipt["customer_id"] != customer_id:
        return "The receipt is now someone else's."
    if await subscriptions.follows(tx, tenant_id, event.id):
        return "The receipt goes out once the subscription has taken its part."
    is_misdated = event.timestamp > now + SLACK
    if is_misdated and bought.get("periods"):
        bought = bought | {"paid_until": await _corrected_end(tx, tenant_id, bought["subscription"], now)}
    if now - receipt["occurred_until"] > STILL_NEWS and not receipt["assigned_by"]:
        if not bought.get("periods"):
            return "The money is too old to text about."
        # Time bought is news, but only the last end date of a batch of old payments is.
        if now < event.timestamp + _BATCH_LASTS and not is_misdated:
            raise Later(event.timestamp + _BATCH_LASTS)
        if await tx.fetchval(
            """SELECT true FROM periods WHERE tenant_id = $1 AND subscription_id = $2
                   AND ends_at > $3 AND starts_at >= $3 AND returned_minor IS NULL LIMIT 1""",
            *(tenant_id, bought["subscription"], datetime.fromisoformat(bought["paid_until"])),
        ):
            return "A later payment has moved the end date."
    earlier = await tx.fetch(
        "SELECT id, status FROM messages WHERE tenant_id = $1 AND about_id = $2 AND customer_id = $3",
        *(tenant_id, receipt["id"], customer_id),
    )
    if standing := next((each for each in earlier if each["status"] != "withdrawn"), None):
        return f"Already told, in {standing['id']}."
    return await to.tell(await _with_effect(to, await thanks_for(to, receipt, len(earlier)), receipt, bought))


async def thanks_for(to: Recipient, receipt: Row, earlier_messages: int) -> Draft:
    return Draft(
        kind="receipt",
        template="receipt",
        once=f"{receipt['id']}:{to.customer['id']}:{earlier_messages}",
        about_id=receipt["id"],
        received_minor=receipt["amount_minor"],
        values={
            "amount": Money(receipt["amount_minor"], receipt["currency"]),
            "code": await _code(to.tx, receipt),
            "paid_at": receipt["occurred_at"],
        },
    )


async def _corrected_end(tx: Sql, tenant_id: str, subscription_id: str, now: datetime) -> str:
    """For time that was bought while the clock was ahead."""
    subscription = await one(tx, "subscription", "subscriptions", tenant_id, subscription_id)
    if subscription["reminded_at"] > now + SLACK:  # Its own job has yet to correct it.
        raise Later(now + timedelta(seconds=5))
    return iso(subscription["paid_until"] or now)


async def _with_effect(to: Recipient, thanks: Draft, receipt: Row, bought: Mapping[str, Any]) -> Draft:
    """Adds what the money did, if there is more to say than thanks."""
    if bought.get("subscription"):
        values = thanks.values | {"credit": Money(bought["credit_minor"], receipt["currency"])}
        draft = replace(thanks, line=to.lines[bought["subscription"]], values=values)
        if bought["periods"]:
            await refused.wait_for_write(to, bought["subscription"])
            if await refused.is_refused(to, bought["subscription"]):
                return replace(draft, template="receipt_not_restored")
            return replace(draft, template="receipt_renewed", paid_until=datetime.fromisoformat(bought["paid_until"]))
        if bought["status"] == "suspended":
            return replace(draft, template="receipt_suspended")
        if bought["due_minor"]:
            return replace(draft, template="receipt_short", due=Money(bought["due_minor"], receipt["currency"]))
    if receipt["order_id"]:
        order = await one(to.tx, "order", "orders", to.tenant_id, receipt["order_id"])
        if order["status"] in ("pending", "processing"):
            return replace(
                thanks,
                template="receipt_part_paid",
                due=Money(order["amount_minor"] - order["paid_minor"], order["currency"]),
                pay_under=order["reference"],
                values=thanks.values | {"order": order["reference"]},
            )
    return thanks


async def _code(tx: Sql, receipt: Row) -> str:
    """Something that the payer knows the money by, and never an id of ours."""
    tenant_id = receipt["tenant_id"]
    if receipt["number"]:
        return str(receipt["number"])
    if receipt["payment_id"]:  # A query can prove a prompt paid without the network's code. They saw the prompt's own.
        return str((await one(tx, "payment", "payments", tenant_id, receipt["payment_id"]))["code"])
    if receipt["connection_id"]:
        connection = await one(tx, "connection", "connections", tenant_id, receipt["connection_id"])
        return f"through {RAILS[connection['provider']].title}"
    return "in cash"
