"""Turns events into messages for customers: receipts, reminders and expiry notices."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from risiti import outbox
from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.messages import messages, templates
from risiti.features.messages.messages import Kind, NewMessage
from risiti.features.messages.templates import Value
from risiti.features.subscriptions import store as subscriptions
from risiti.infra.db import Row, Sql, one
from risiti.outbox import Job, Later, events
from risiti.outbox.events import EventView
from risiti.outbox.leaps import SLACK
from risiti.tenants import tenants

# A statement can bring months of money at once, and a receipt for last month's payment only alarms.
_STILL_NEWS = timedelta(days=3)
_BATCH_LASTS = timedelta(minutes=10)  # Long enough for the rest of a statement to be booked.

Values = dict[str, Value]


async def tell(engine: Engine, job: Job) -> None:
    now = engine.clock.now()
    async with engine.db.transaction() as tx:
        event = await events.get(tx, job.tenant_id, job.subject_id or "")
        write = _receipt if event.type.startswith("receipt.") else _reminder
        if event.type == "subscription.corrected":
            write = _correction
        await outbox.finish(tx, job, now, await write(tx, job.tenant_id, event, now))


async def _receipt(tx: Sql, tenant_id: str, event: EventView, now: datetime) -> str:
    settled = event.data if event.type == "receipt.settled" else {}
    receipt = await one(tx, "receipt", "receipts", tenant_id, settled.get("receipt") or event.data["id"])
    customer_id = event.data["customer"]
    if receipt["leg"] != "in" or customer_id is None:
        return "No customer paid."
    if receipt["merged_into"] or receipt["reversed_minor"] >= receipt["amount_minor"]:
        return "The receipt no longer stands."
    if receipt["customer_id"] != customer_id:
        return "The receipt is now someone else's."
    if await subscriptions.follows(tx, tenant_id, event.id):
        return "The receipt goes out once the subscription has taken its part."
    once, is_misdated = f"{receipt['id']}:{customer_id}", event.timestamp > now + SLACK
    if is_misdated and settled.get("periods"):
        settled = settled | {"paid_until": await _corrected_end(tx, tenant_id, settled["subscription"], now)}
    if now - receipt["occurred_until"] > _STILL_NEWS and not receipt["assigned_by"]:
        if not settled.get("periods"):
            return "The money is too old to text about."
        # Time bought is news, but only the last end date of a batch of old payments is.
        if now < event.timestamp + _BATCH_LASTS and not is_misdated:
            raise Later(event.timestamp + _BATCH_LASTS)
        if await tx.fetchval(
            """SELECT true FROM periods WHERE tenant_id = $1 AND subscription_id = $2
                   AND ends_at > $3 AND starts_at >= $3 AND returned_minor IS NULL LIMIT 1""",
            *(tenant_id, settled["subscription"], datetime.fromisoformat(settled["paid_until"])),
        ):
            return "A later payment has moved the end date."
    name, values = await _upshot(tx, receipt, settled)
    values |= {
        "amount": Money(receipt["amount_minor"], receipt["currency"]),
        "code": await _code(tx, receipt),
        "paid_at": receipt["occurred_at"],
    }
    return await _queue(tx, tenant_id, customer_id, "receipt", name, values, once, receipt["id"], now)


async def _corrected_end(tx: Sql, tenant_id: str, subscription_id: str, now: datetime) -> str:
    """For time that was bought while the clock was ahead."""
    subscription = await one(tx, "subscription", "subscriptions", tenant_id, subscription_id)
    if subscription["reminded_at"] > now + SLACK:  # Its own job has yet to correct it.
        raise Later(now + timedelta(seconds=5))
    return iso(subscription["paid_until"] or now)


async def _upshot(tx: Sql, receipt: Row, settled: Mapping[str, Any]) -> tuple[str, Values]:
    """What the money did: the template that says so, and its blanks."""
    tenant_id, currency = receipt["tenant_id"], receipt["currency"]
    if settled.get("subscription"):
        plan = await _plan_name(tx, tenant_id, settled["subscription"])
        values: Values = {"plan": plan, "credit": Money(settled["credit_minor"], currency)}
        if settled["periods"]:
            return "receipt_renewed", values | {"paid_until": datetime.fromisoformat(settled["paid_until"])}
        if settled["due_minor"]:
            return "receipt_short", values | {"due": Money(settled["due_minor"], currency)}
    if receipt["order_id"]:
        order = await one(tx, "order", "orders", tenant_id, receipt["order_id"])
        if order["status"] in ("pending", "processing"):
            due = Money(order["amount_minor"] - order["paid_minor"], order["currency"])
            return "receipt_part_paid", {"order": order["reference"], "due": due}
    return "receipt", {}


async def _code(tx: Sql, receipt: Row) -> str:
    """A status query can prove a push paid without the network's code. The payer has seen the push's own."""
    code = receipt["number"] or await tx.fetchval(
        "SELECT code FROM payments WHERE tenant_id = $1 AND id = $2", receipt["tenant_id"], receipt["payment_id"]
    )
    return str(code or receipt["id"])


async def _reminder(tx: Sql, tenant_id: str, event: EventView, now: datetime) -> str:
    data = event.data
    if data["paid_until"] is None or not data["due_minor"]:
        return "Nothing is to be renewed."
    paid_until = datetime.fromisoformat(data["paid_until"])
    if event.timestamp > now + SLACK and paid_until > now:
        return "The clock was ahead when this was found."
    kind: Kind = "reminder" if event.type == "subscription.reminder" else "expiry"
    values: Values = {
        "plan": await _plan_name(tx, tenant_id, data["id"]),
        "paid_until": paid_until,
        "due": Money(data["due_minor"], data["currency"]),
    }
    return await _queue(tx, tenant_id, data["customer"], kind, kind, values, event.id, data["id"], now, paid_until)


async def _correction(tx: Sql, tenant_id: str, event: EventView, now: datetime) -> str:
    """For someone who was told, while the clock was ahead, that their time had ended or when it would."""
    data = event.data
    if data["status"] != "active":
        return "It is not paid up."
    misled_by = await tx.fetchval(
        """SELECT max(id) FROM messages WHERE tenant_id = $1 AND customer_id = $2 AND created_at > $3
               AND status NOT IN ('withdrawn', 'failed')
               AND ((kind = 'expiry' AND about_id = $4) OR (kind = 'receipt' AND $5))""",
        *(tenant_id, data["customer"], now + SLACK, data["id"], data["end_moved"]),
    )
    if not misled_by:
        return "They were told nothing wrong."
    paid_until, once = datetime.fromisoformat(data["paid_until"]), f"{misled_by}:{data['id']}"
    values: Values = {"plan": await _plan_name(tx, tenant_id, data["id"]), "paid_until": paid_until}
    return await _queue(
        tx, tenant_id, data["customer"], "reminder", "correction", values, once, data["id"], now, paid_until
    )


async def _plan_name(tx: Sql, tenant_id: str, subscription_id: str) -> str:
    subscription = await one(tx, "subscription", "subscriptions", tenant_id, subscription_id)
    return str((await one(tx, "plan", "plans", tenant_id, subscription["plan_id"]))["name"])


async def _queue(
    tx: Sql,
    tenant_id: str,
    customer_id: str,
    kind: Kind,
    template_name: str,
    values: Values,
    once: str,
    about_id: str,
    now: datetime,
    paid_until: datetime | None = None,
) -> str:
    """To the customer's stored number. The payer's may be a neighbour's, masked or a hash."""
    customer = await one(tx, "customer", "customers", tenant_id, customer_id)
    template = await templates.get(tx, tenant_id, template_name)
    if not template.enabled:
        return f"The template {template_name} is disabled."
    if not (customer["phone"] or customer["email"]):
        return "The customer has no phone number or email address."
    person = {"name": customer["name"], "account": customer["account_number"]}
    subject, text = template.fill(await tenants.get(tx, tenant_id), values | person)
    message = NewMessage(
        tenant_id=tenant_id,
        kind=kind,
        once=once,
        about_id=about_id,
        customer_id=customer_id,
        phone=customer["phone"],
        email=customer["email"],
        subject=subject,
        text=text,
        paid_until=paid_until,
        created_at=now,
    )
    return await messages.queue(tx, message)
