"""Showing virtual accounts, and the steps that opening and closing one share."""

from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.customers import customers
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.outbox import Event, NewJob, enqueue, publish
from risiti.rails.virtual_accounts import BankAccount, Holder, OpensAccounts
from risiti.tenants.connection import Connection

FINISH_JOB = "virtual_account.finish"
Status = Literal["pending", "active", "closing", "closed"]

_FINISH_AFTER = timedelta(minutes=2)  # By then the request has ended, and so has any call that it gave up on.


class VirtualAccountView(View):
    id: str
    status: Status = Field(description="Give a payer only one that is `active`.")
    connection: str = Field(validation_alias="connection_id")
    customer: str = Field(validation_alias="customer_id")
    account_number: str | None = Field(description="Null until the provider has confirmed the account.")
    bank_name: str | None
    account_name: str | None = Field(description="What the payer's bank will show, if the provider says.")
    currency: str | None
    reference: str = Field(description="Flutterwave's `tx_ref`, or Monnify's `accountReference`.")
    email: str = Field(description="The address that the provider was given.")
    created_at: datetime
    closed_at: datetime | None


async def get(db: Sql, tenant_id: str, id: str) -> VirtualAccountView:
    return VirtualAccountView.model_validate(await row_of(db, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, status: Status | None = None) -> Page[VirtualAccountView]:
    where = {"status = ?": status}
    return await page(db, VirtualAccountView.model_validate, "virtual_accounts", tenant_id, paging, where)


async def to_pay_into(
    db: Sql, tenant_id: str, customer_id: str, currency: str | None = None
) -> VirtualAccountView | None:
    """The one to tell a payer of: the customer's newest that is active, on a connection that is in use."""
    row = await db.fetchrow(
        """SELECT account.* FROM virtual_accounts AS account
           JOIN connections ON (connections.tenant_id, connections.id) = ($1, connection_id)
           WHERE account.tenant_id = $1 AND customer_id = $2 AND status = 'active' AND enabled
               AND currency = coalesce($3, currency)
           ORDER BY account.id DESC LIMIT 1""",
        *(tenant_id, customer_id, currency),
    )
    return VirtualAccountView.model_validate(dict(row)) if row else None


async def row_of(db: Sql, tenant_id: str, id: str) -> Row:
    return await one(db, "virtual account", "virtual_accounts", tenant_id, id)


def opener(connection: Connection) -> OpensAccounts:
    if not isinstance(connection.rail, OpensAccounts):
        raise Invalid("connection", f"{connection.rail.title} does not give customers bank accounts.")
    return connection.rail


def lock(engine: Engine, connection_id: str, customer_id: str) -> AbstractAsyncContextManager[None]:
    """Held across calls to the provider, so that requests under different keys take turns."""
    return engine.leases.lock("virtual account", connection_id, customer_id)


async def holder_of(db: Sql, row: Row) -> Holder:
    customer = await customers.identify(db, row["tenant_id"], row["customer_id"])
    return Holder(reference=row["reference"], email=row["email"], name=customer.name, phone=customer.phone)


async def finish_later(tx: Sql, row: Row, now: datetime) -> None:
    """In case the request dies, or its reply is lost, and nobody asks again."""
    job = NewJob(
        tenant_id=row["tenant_id"],
        kind=FINISH_JOB,
        lane=row["connection_id"],
        subject_id=row["id"],
        run_at=now + _FINISH_AFTER,
        created_at=now,
    )
    await enqueue(tx, [job])


async def save_details(tx: Sql, row: Row, account: BankAccount) -> None:
    """Only once, so that a number which anyone has been shown never changes."""
    await tx.execute(
        """UPDATE virtual_accounts SET account_number = $3, bank_name = $4, account_name = $5, currency = $6,
               provider_id = $7, deposit_reference = $8, account_holder = $9
           WHERE tenant_id = $1 AND id = $2 AND provider_id IS NULL""",
        *(row["tenant_id"], row["id"], account.account_number, account.bank_name, account.account_name),
        *(account.currency, account.provider_id, account.deposit_reference, account.account_holder),
    )


async def move(tx: Sql, actor: Actor, now: datetime, id: str, before: Status, after: Status) -> None:
    """Does nothing unless it is still `before`."""
    row = await tx.fetchrow(
        """UPDATE virtual_accounts SET status = $4, closed_at = $5
           WHERE tenant_id = $1 AND id = $2 AND status = $3 RETURNING *""",
        *(actor.tenant_id, id, before, after, now if after == "closed" else None),
    )
    if row is None:
        return
    await audit.write(tx, actor, now, id, after)
    if happened := {("pending", "active"): "opened", ("closing", "closed"): "closed"}.get((before, after)):
        data = VirtualAccountView.model_validate(dict(row)).model_dump(mode="json")
        await publish(tx, [Event(actor.tenant_id, f"virtual_account.{happened}", id, data, now)])
