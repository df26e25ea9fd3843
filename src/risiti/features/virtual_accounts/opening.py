"""Opening an account once: look for it, commit what it will be known by, ask for it, commit what the provider said."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from risiti.books.model import Customer, reference_key
from risiti.common.fields import UNSPACED, Email, Form, Id
from risiti.common.ids import derived_token, new_id
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid, Refusal, Unavailable
from risiti.features.customers import customers
from risiti.features.virtual_accounts import accounts
from risiti.features.virtual_accounts.accounts import VirtualAccountView
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, lock_id
from risiti.rails.calls import ProviderError, before_sending, unknown
from risiti.rails.virtual_accounts import BankAccount, Holder, Identity, OpensAccounts
from risiti.tenants import recording
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller


def _digits(count: int) -> AfterValidator:
    def check(number: SecretStr) -> SecretStr:
        if not re.fullmatch(f"[0-9]{{{count}}}", number.get_secret_value()):
            raise ValueError(f"must be {count} digits.")
        return number

    return AfterValidator(check)


_IdentityNumber = Annotated[SecretStr, UNSPACED, _digits(11)]


class NewVirtualAccount(Form):
    connection: Id
    customer: Id = Field(description="An id, or an account number.")
    email: Email | None = Field(None, description="Unset: the customer's.")
    bank: Id | None = Field(None, description="A preferred one: Paystack's slug for it, or Monnify's code.")
    bvn: _IdentityNumber | None = Field(None, description="Passed to the provider, and never stored.")
    nin: _IdentityNumber | None = Field(None, description="Passed to the provider, and never stored.")
    bvn_bank_code: Id | None = Field(None, description="The bank of `bvn_account`.")
    bvn_account: Annotated[SecretStr, UNSPACED, _digits(10)] | None = Field(
        None, description="An account of the customer's, which Paystack checks the BVN against. Never stored."
    )

    def identity(self) -> Identity:
        given = self.bvn, self.nin, self.bvn_account
        bvn, nin, account = (each.get_secret_value() if each else None for each in given)
        if account or self.bvn_bank_code:
            for name in ("bvn", "bvn_bank_code", "bvn_account"):
                if getattr(self, name) is None:
                    raise Invalid(name, "is needed, to check a BVN against a bank account.")
        return Identity(bvn=bvn, nin=nin, bank_code=self.bvn_bank_code, bank_account=account)


HASHED_FIELDS = ("connection", "customer", "email", "bank")
"""All that may go into a request's stored hash. An identity number is short enough to be guessed back from one."""


async def open_account(engine: Engine, caller: Caller, form: NewVirtualAccount) -> tuple[VirtualAccountView, bool]:
    """The account, and whether it is new. A customer has one on each connection, whatever the idempotency key."""
    db, tenant_id, identity = engine.db, caller.tenant.id, form.identity()
    connection = await engine.connections.get(caller.tenant, form.connection)
    accounts.opener(connection)
    customer = await customers.identify(db, tenant_id, form.customer)
    async with accounts.lock(engine, connection.id, customer.id):
        theirs = await db.fetch(
            "SELECT * FROM virtual_accounts WHERE (tenant_id, customer_id, connection_id) = ($1, $2, $3)",
            *(tenant_id, customer.id, connection.id),
        )
        row = next((dict(each) for each in theirs if each["status"] != "closed"), None)
        if row and row["status"] == "active":
            return VirtualAccountView.model_validate(row), False
        if row and row["status"] == "closing":
            raise Conflict("This customer's account there is being closed. Ask again once it is.", code="still-closing")
        _check_may_open(connection, customer, identity)
        holder = await accounts.holder_of(db, row) if row else _new_holder(connection, customer, form, len(theirs))
        try:
            id = await _open(engine, caller.actor, connection, customer, row, holder, identity, form.bank)
        except ProviderError as error:
            raise _as_refusal(connection, error, identity) from None
    return await accounts.get(db, tenant_id, id), True


def _check_may_open(connection: Connection, customer: Customer, identity: Identity) -> None:
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
    if not customer.enabled:
        raise Conflict(f"Customer {customer.id} is disabled.", code="customer-disabled")
    if connection.tenant.live and accounts.opener(connection).needs_identity and not identity.numbers:
        raise Invalid("bvn", f"is needed by {connection.rail.title}, unless a NIN is given.")


def _new_holder(connection: Connection, customer: Customer, form: NewVirtualAccount, closed_before: int) -> Holder:
    if not (email := form.email or customer.email):
        raise Invalid("email", f"is needed by {connection.rail.title}, and the customer has none.")
    # Derived, so that an account which was opened after the backup that was restored is found again.
    token = derived_token(connection.tenant.id, "virtual account", connection.id, customer.id, str(closed_before))
    return Holder(reference=f"va-{token}", email=email, name=customer.name, phone=customer.phone)


async def _open(
    engine: Engine,
    actor: Actor,
    connection: Connection,
    customer: Customer,
    earlier: Row | None,
    holder: Holder,
    identity: Identity,
    bank: str | None,
) -> str:
    """`earlier` is the row of a try whose outcome is not known."""
    rail = accounts.opener(connection)
    with before_sending():
        account = await rail.find_account(holder)
    if account and not earlier:
        await _refuse_if_anothers(engine.db, connection, customer, account)
    row = earlier or await engine.db.atomically(lambda tx: _add(tx, engine, actor, connection, customer, holder))
    try:
        account = account or await _ask(rail, holder, identity, bank)
    except ProviderError as error:
        if not (earlier or error.may_have_acted):  # Nothing exists there, so the next try may give another address.
            await engine.db.execute(
                "DELETE FROM virtual_accounts WHERE (tenant_id, id, status) = ($1, $2, 'pending')",
                *(actor.tenant_id, row["id"]),
            )
        raise
    await activate(engine, actor, row, account)
    return str(row["id"])


async def _ask(rail: OpensAccounts, holder: Holder, identity: Identity, bank: str | None) -> BankAccount:
    """However the call fails, it may have made the account, so that is looked for once more."""
    try:
        with recording.left_out():
            return await rail.open_account(holder, identity, bank)
    except ProviderError as error:
        try:
            account = await rail.find_account(holder)
        except ProviderError:
            raise unknown(error.failure.code, str(error)) from None
        if account is None:
            raise
        return account


async def activate(engine: Engine, actor: Actor, row: Row, account: BankAccount) -> None:
    async with engine.db.transaction() as tx:
        await accounts.save_details(tx, row, account)
        await accounts.move(tx, actor, engine.clock.now(), row["id"], "pending", "active")


async def _add(
    tx: Sql, engine: Engine, actor: Actor, connection: Connection, customer: Customer, holder: Holder
) -> Row:
    if accounts.opener(connection).knows_holder_by_email:
        await _claim_email(tx, connection, customer, holder.email)
    now = engine.clock.now()
    (row,) = await tx.fetch(
        """INSERT INTO virtual_accounts (tenant_id, id, connection_id, customer_id, status, reference,
                                         deposit_reference, email, created_at)
           VALUES ($1, $2, $3, $4, 'pending', $5, $5, $6, $7) RETURNING *""",
        *(actor.tenant_id, new_id("vac"), connection.id, customer.id, holder.reference, holder.email, now),
    )
    await audit.write(tx, actor, now, row["id"], "pending")
    await accounts.finish_later(tx, row, now)
    return dict(row)


async def _claim_email(tx: Sql, connection: Connection, customer: Customer, email: str) -> None:
    """For good, since a late deposit to a closed account still names its holder. Two connections may be one account."""
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(customer.tenant_id, "holder", email.lower()))
    if other_id := await tx.fetchval(
        """SELECT customer_id FROM virtual_accounts AS account
           JOIN connections ON (connections.tenant_id, connections.id) = ($1, connection_id)
           WHERE account.tenant_id = $1 AND lower(email) = lower($2) AND customer_id <> $3 AND provider = $4 LIMIT 1""",
        *(customer.tenant_id, email, customer.id, connection.provider),
    ):
        raise _email_taken(connection, other_id)


async def _refuse_if_anothers(db: Sql, connection: Connection, customer: Customer, account: BankAccount) -> None:
    """An account that exists already is taken over, unless its deposits go to another customer."""
    if other_id := await db.fetchval(
        """SELECT id FROM (
               SELECT id FROM customers WHERE tenant_id = $1 AND account_key = $3
               UNION ALL SELECT customer_id FROM payers WHERE tenant_id = $1 AND payer_key = $4
               UNION ALL SELECT customer_id FROM virtual_accounts
               WHERE tenant_id = $1 AND deposit_reference = $5 AND account_holder = $6) AS owners
           WHERE id <> $2 LIMIT 1""",
        *(customer.tenant_id, customer.id, reference_key(account.deposit_reference), account.payer_key),
        *(account.deposit_reference, account.account_holder),
    ):
        raise _email_taken(connection, other_id)


def _email_taken(connection: Connection, other_id: str) -> Conflict:
    return Conflict(
        f"{connection.rail.title} gives one account to each email address, and this address is used for customer "
        f"{other_id}. Give another.",
        code="email-taken",
        customer=other_id,
    )


def _as_refusal(connection: Connection, error: ProviderError, identity: Identity) -> Refusal:
    title, said = connection.rail.title, identity.blanked_in(str(error)).rstrip(".")
    if error.may_have_acted:
        return BadGateway(f"{title} did not confirm the account: {said}. It is safe to ask again.")
    if error.failure.kind == "provider":
        return Unavailable(f"{title} could not be asked for the account: {said}.", retry_after=30)
    return Conflict(f"{title} refused the account: {said}.", code="provider-refused")
