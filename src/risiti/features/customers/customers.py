"""Customers, and their credit."""

from pydantic import Field

from risiti.books.model import Customer, reference_key
from risiti.books.rules import customer_rules
from risiti.books.service import Books
from risiti.books.views import CustomerView
from risiti.common import phones
from risiti.common.fields import Email, Form, Metadata, Name, Phone, Reference
from risiti.errors import Conflict, Invalid, NotFound
from risiti.infra.db import Page, Paging, Sql, columns, one, page
from risiti.tenants.keys import Caller

_WITH_BALANCES = """(SELECT *, (
    SELECT coalesce(json_object_agg(currency, balance_minor), '{}') FROM credit_of(tenant_id, id)) AS balances
    FROM customers) AS customers"""


class NewCustomer(Form):
    account_number: Reference
    name: Name
    phone: Phone | None = None
    email: Email | None = None
    metadata: Metadata = Field(default_factory=dict)


class CustomerChange(Form):
    account_number: Reference | None = None
    name: Name | None = None
    phone: Phone | None = None
    email: Email | None = None
    enabled: bool = True
    metadata: Metadata = Field(default_factory=dict, description="Replaces all of it. `{}` empties it.")


async def create(books: Books, caller: Caller, form: NewCustomer) -> CustomerView:
    details = form.model_dump()
    details["phone"] = form.phone and phones.e164(form.phone, caller.tenant.country)
    plan = customer_rules.plan_for([form.account_number])
    customer = await books.change(caller.actor, plan, lambda unit: customer_rules.add_customer(unit, **details))
    return await get(books.db, customer.tenant_id, customer.id)


async def change(books: Books, caller: Caller, id: str, form: CustomerChange) -> CustomerView:
    details = form.model_dump(exclude_unset=True)
    if form.phone:
        details["phone"] = phones.e164(form.phone, caller.tenant.country)
    # A customer always has a name and an account number, so a null leaves either as it is.
    details = {name: value for name, value in details.items() if value or name not in ("name", "account_number")}
    await books.change(
        caller.actor,
        customer_rules.plan_for(filter(None, [form.account_number]), [id]),
        lambda unit: customer_rules.change_customer(unit, unit.get(Customer, id), ", ".join(details), **details),
    )
    return await get(books.db, caller.tenant.id, id)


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


async def payer_for(
    db: Sql, tenant_id: str, customer: str | None, subscription_id: str | None, currency: str
) -> Customer | None:
    """The customer whom a payment or an order names, either outright or by one of their subscriptions."""
    named = await identify(db, tenant_id, customer) if customer else None
    if subscription_id is None:
        return named
    subscription = await one(db, "subscription", "subscriptions", tenant_id, subscription_id)
    if named and named.id != subscription["customer_id"]:
        raise Invalid("subscription", "is another customer's.")
    if not subscription["enabled"]:
        raise Conflict(f"Subscription {subscription_id} is cancelled.")
    if currency != (sold_in := (await one(db, "plan", "plans", tenant_id, subscription["plan_id"]))["currency"]):
        raise Invalid("currency", f"must be {sold_in}, like the subscription's plan.")
    return named or await identify(db, tenant_id, subscription["customer_id"])


async def credit_minor(db: Sql, tenant_id: str, id: str, currency: str) -> int:
    """What is reserved has been taken off it. It holds only for as long as the customer is locked."""
    query = "SELECT balance_minor FROM credit_of($1, $2) WHERE currency = $3"
    return await db.fetchval(query, tenant_id, id, currency) or 0


async def get(db: Sql, tenant_id: str, id: str) -> CustomerView:
    return CustomerView.model_validate(await one(db, "customer", _WITH_BALANCES, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, account_number: str | None) -> Page[CustomerView]:
    where = {"account_key = ?": account_number and reference_key(account_number)}
    return await page(db, CustomerView.model_validate, _WITH_BALANCES, tenant_id, paging, where, customer="id = ?")
