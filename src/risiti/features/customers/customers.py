"""Customers, and their credit."""

from dataclasses import replace

from risiti.books.model import Customer, reference_key
from risiti.books.service import Books
from risiti.books.views import CustomerView
from risiti.common import phones
from risiti.common.errors import Conflict, Invalid, NotFound
from risiti.common.fields import Email, Form, Name, Phone, Reference
from risiti.common.ids import new_id
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Sql, columns, insert_all, lock_id, one, page, update_all
from risiti.tenants.keys import Caller

_WITH_BALANCES = """(SELECT *, (
    SELECT coalesce(json_object_agg(currency, balance_minor), '{}') FROM credit_of(tenant_id, id)) AS balances
    FROM customers) AS customers"""


class NewCustomer(Form):
    account_number: Reference
    name: Name
    phone: Phone | None = None
    email: Email | None = None


class CustomerChange(Form):
    account_number: Reference | None = None
    name: Name | None = None
    phone: Phone | None = None
    email: Email | None = None
    enabled: bool = True


async def create(books: Books, caller: Caller, form: NewCustomer) -> CustomerView:
    customer = Customer(
        tenant_id=caller.tenant.id,
        id=new_id("cus"),
        created_at=books.clock.now(),
        account_number=form.account_number,
        account_key=reference_key(form.account_number),
        name=form.name,
        phone=form.phone and phones.e164(form.phone, caller.tenant.country),
        email=form.email,
    )
    async with books.db.transaction() as tx:
        await _reserve_account(tx, customer)
        await insert_all(tx, "customers", [customer])
        await audit.write(tx, caller.actor, customer.created_at, customer.id, "created")
        return await get(tx, customer.tenant_id, customer.id)


async def change(books: Books, caller: Caller, id: str, form: CustomerChange) -> CustomerView:
    changes = form.model_dump(exclude_unset=True)
    if form.phone:
        changes["phone"] = phones.e164(form.phone, caller.tenant.country)
    async with books.db.transaction() as tx:
        row = await one(tx, "customer", "customers", caller.tenant.id, id, "FOR NO KEY UPDATE")
        old = Customer(**{name: row[name] for name in columns(Customer).split(", ")})
        new = replace(old, **changes, version=old.version + 1)
        new.name, new.account_number = new.name or old.name, new.account_number or old.account_number
        new.account_key = reference_key(new.account_number)
        await _reserve_account(tx, new)
        await update_all(tx, "customers", [new], [old.version])
        await audit.write(tx, caller.actor, books.clock.now(), id, "changed", ", ".join(changes))
        return await get(tx, caller.tenant.id, id)


async def _reserve_account(tx: Sql, customer: Customer) -> None:
    if not customer.account_key:
        raise Invalid("account_number", "needs a letter or a digit.")
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(customer.tenant_id, "account", customer.account_key))
    taken = await tx.fetchrow(
        "SELECT id, account_number FROM customers WHERE tenant_id = $1 AND account_key = $2 AND id <> $3",
        *(customer.tenant_id, customer.account_key, customer.id),
    )
    if taken:
        raise Conflict(
            f"Customer {taken['id']} has account_number {taken['account_number']}. "
            "Case, spaces and dashes do not tell accounts apart.",
            customer=taken["id"],
        )


async def identify(db: Sql, tenant_id: str, id_or_account: str) -> Customer:
    row = await db.fetchrow(
        f"SELECT {columns(Customer)} FROM customers WHERE tenant_id = $1 AND id = $2",
        tenant_id,
        id_or_account,
    ) or await db.fetchrow(
        f"SELECT {columns(Customer)} FROM customers WHERE tenant_id = $1 AND account_key = $2",
        *(tenant_id, reference_key(id_or_account)),
    )
    if row is None:
        raise NotFound("customer", id_or_account)
    return Customer(**row)


async def get(db: Sql, tenant_id: str, id: str) -> CustomerView:
    return CustomerView.model_validate(await one(db, "customer", _WITH_BALANCES, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, account_number: str | None) -> Page[CustomerView]:
    where = {"account_key = ?": account_number and reference_key(account_number)}
    return await page(db, CustomerView.model_validate, _WITH_BALANCES, tenant_id, paging, where, customer="id = ?")
