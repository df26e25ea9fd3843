"""Sending a bill, and telling Bill Manager what becomes of its order."""

from functools import partial

from risiti.books.model import reference_key
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.bills import automatic, bills
from risiti.features.bills.opt_in import manager_of
from risiti.infra.audit import Actor
from risiti.infra.db import Row, one
from risiti.outbox import GiveUp, Handler, Job, Retry, require_lease
from risiti.rails.calls import ProviderError
from risiti.rails.mpesa.bill_manager import CONFLICT


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        bills.SEND_JOB: Handler(partial(send, engine)),
        bills.FOLLOW_JOB: Handler(partial(follow, engine)),
        bills.RENEW_JOB: Handler(partial(automatic.keep_up, engine), at_once=2),
    }


async def send(engine: Engine, job: Job) -> str | None:
    """Safe to repeat: Bill Manager refuses an id that it has seen."""
    bill, actor = await one(engine.db, "bill", "bills", job.tenant_id, str(job.subject_id)), Actor.engine(job.tenant_id)
    if bill["status"] != "pending":
        return None
    try:
        await manager_of(await engine.connections.by_id(job.lane)).send(bills.invoice_of(bill))
    except ProviderError as error:
        if error.failure.kind != "config":
            raise Retry(str(error)) from None
        if not (error.failure.code == CONFLICT and job.attempt > 1):  # Else an earlier try got through.
            await require_lease(engine.db, job)  # A worker that took this job over may have got through first.
            await bills.move(engine, actor, bill, "failed", str(error))
            return str(error)
    await bills.move(engine, actor, bill, "sent")
    return None


async def follow(engine: Engine, job: Job) -> str | None:
    event = await one(engine.db, "event", "events", job.tenant_id, str(job.subject_id))
    is_receipt = event["type"].startswith("receipt.")
    order_id = event["data"]["order_id"] if is_receipt else event["subject_id"]
    if event["type"] == "order.reopened":
        if subscription_id := (await one(engine.db, "order", "orders", job.tenant_id, order_id))["subscription_id"]:
            await automatic.look_again(engine.db, job.tenant_id, subscription_id, engine.clock.now())
        return None
    if (bill := await bills.standing(engine.db, job.tenant_id, order_id)) is None:
        return None
    if bill["status"] == "pending":
        raise Retry("The bill is still being sent.")
    payments = await _payments_of(engine, bill)
    try:
        if is_receipt:
            receipt = payments.get(event["subject_id"])
            return await _acknowledge(engine, bill, receipt) if receipt else None
        if payments:
            return "Bill Manager cancels no bill that has been paid, even in part."
        if (await one(engine.db, "order", "orders", job.tenant_id, order_id))["status"] in ("pending", "processing"):
            return "The order is open again."
        # The order was cancelled, or paid in a way that Bill Manager cannot see. Its reminders must stop.
        await bills.withdraw(engine, Actor.engine(job.tenant_id), bill)
    except ProviderError as error:
        raise (GiveUp if error.failure.kind == "config" else Retry)(str(error)) from None
    return None


async def _payments_of(engine: Engine, bill: Row) -> dict[str, Row]:
    """The order's receipts that Bill Manager has seen too: paid to its paybill, as the bill or as its customer."""
    receipts = await engine.db.fetch(
        """SELECT * FROM receipts WHERE (tenant_id, order_id, connection_id) = ($1, $2, $3) AND leg = 'in'
               AND network_code IS NOT NULL AND merged_into IS NULL AND occurred_until > $4""",
        *(bill["tenant_id"], bill["order_id"], bill["connection_id"], bill["created_at"]),
    )
    customers_account = await engine.db.fetchval(
        """SELECT account_key FROM orders JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id)
           WHERE orders.tenant_id = $1 AND orders.id = $2""",
        *(bill["tenant_id"], bill["order_id"]),
    )
    accounts = reference_key(bill["order_reference"]), customers_account
    return {each["id"]: each for each in receipts if reference_key(each["account_reference"] or "") in accounts}


async def _acknowledge(engine: Engine, bill: Row, receipt: Row) -> str | None:
    """At most once, since each one that arrives may send the payer an SMS."""
    connection, row = await engine.connections.by_id(bill["connection_id"]), (bill["tenant_id"], receipt["id"])
    this = "tenant_id = $1 AND receipt_id = $2"
    await connection.rail.prepare()
    if not await engine.db.fetchval(
        """INSERT INTO bill_acknowledgements (tenant_id, receipt_id, bill_id, confirmed) VALUES ($1, $2, $3, false)
           ON CONFLICT DO NOTHING RETURNING true""",
        *(*row, bill["id"]),
    ):
        return "It was acknowledged before, or may have been."
    paid = Money(receipt["amount_minor"], receipt["currency"])
    try:
        await manager_of(connection).acknowledge(
            bills.invoice_of(bill), receipt["network_code"], paid, receipt["occurred_at"]
        )
    except ProviderError as error:
        if error.may_have_acted:
            return f"It may have arrived, so it is not sent again. {error}"
        await engine.db.execute(f"DELETE FROM bill_acknowledgements WHERE {this}", *row)
        raise
    await engine.db.execute(f"UPDATE bill_acknowledgements SET confirmed = true WHERE {this}", *row)
    return None
