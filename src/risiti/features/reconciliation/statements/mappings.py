"""A tenant's saved word on how to read a bank's or a gateway's export."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from risiti.common.fields import CurrencyCode, Form, Name, line, parse
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, NotFound
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.infra.spreadsheets import DateOrder
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import TimeZone

Words = Annotated[list[Annotated[str, line(100)]], Field(max_length=50)]


class Columns(Form):
    """The heading of each column in the file."""

    date: Name
    id: Name | None = Field(None, description="The provider's own id or reference, as in its notices.")
    code: Name | None = Field(None, description="The network's code, as on the payer's SMS.")
    network: Name | None = Field(None, description="Names each code's network, if the provider has several.")
    mpesa_code: Name | None = Field(None, description="In place of `code`, for Kenya's M-Pesa.")
    amount: Name | None = Field(None, description="In major units, and negative for money out.")
    paid_in: Name | None = Field(None, description="With `withdrawn`, in place of `amount`.")
    withdrawn: Name | None = None
    details: Name | None = None
    fee: Name | None = None
    requested_amount: Name | None = Field(None, description="The amount without the fee, if the payer bore that.")
    balance: Name | None = None
    status: Name | None = Field(None, description="Unset: Status, if the file has it.")
    currency: Name | None = Field(None, description="Unset: Currency, if the file has it.")
    payment_reference: Name | None = Field(None, description="Holds our `provider_reference`, if `id` does not.")
    account_reference: Name | None = None
    payer_name: Name | None = None
    payer_phone: Name | None = None

    @model_validator(mode="after")
    def _gives_one_amount(self) -> Self:
        if bool(self.amount) == bool(self.paid_in) or (self.amount and self.withdrawn):
            raise ValueError("needs either amount, or paid_in and perhaps withdrawn")
        if self.code and self.mpesa_code:
            raise ValueError("needs either code or mpesa_code, and not both")
        return self


class Rules(Form):
    columns: Columns
    currency: CurrencyCode = Field(description="For rows that name none.")
    date_order: DateOrder | None = Field(None, description="For a file in which every date reads both ways.")
    time_zone: TimeZone | None = Field(None, description="Unset: your own.")
    network: Name | None = Field(None, description="Such as mtn: that of codes in rows that name none.")
    mpesa_in_details: bool = Field(True, description="Look in `details` for an M-Pesa code, phone and account.")
    paid_statuses: Words = ["success", "successful", "completed", "paid", "received"]
    not_income: Words = Field([], description="A row whose `details` hold one of these is counted, not booked.")


class NewMapping(Rules):
    name: Name


class MappingChange(Form):
    """`columns` is replaced whole."""

    name: Name | None = None
    columns: Columns | None = None
    currency: CurrencyCode | None = None
    date_order: DateOrder | None = None
    time_zone: TimeZone | None = None
    network: Name | None = None
    mpesa_in_details: bool | None = None
    paid_statuses: Words | None = None
    not_income: Words | None = None
    enabled: bool | None = None


class MappingView(NewMapping):
    id: str
    enabled: bool
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewMapping) -> MappingView:
    mapping = MappingView(id=new_id("map"), enabled=True, created_at=engine.clock.now(), **form.model_dump())

    async def insert(tx: Sql) -> None:
        await _check_name(tx, caller.tenant.id, mapping)
        await tx.execute(
            "INSERT INTO mappings (tenant_id, id, name, rules, enabled, created_at) VALUES ($1, $2, $3, $4, true, $5)",
            *(caller.tenant.id, mapping.id, mapping.name, _rules(mapping), mapping.created_at),
        )
        await audit.write(tx, caller.actor, mapping.created_at, mapping.id, "created")

    await engine.db.atomically(insert)
    return mapping


async def change(engine: Engine, caller: Caller, id: str, form: MappingChange) -> MappingView:
    changes = form.model_dump(exclude_unset=True)

    async def update(tx: Sql) -> MappingView:
        old = _view(await one(tx, "mapping", "mappings", caller.tenant.id, id, "FOR NO KEY UPDATE"))
        new = parse(MappingView, old.model_dump() | changes)
        await _check_name(tx, caller.tenant.id, new)
        await tx.execute(
            "UPDATE mappings SET name = $3, rules = $4, enabled = $5 WHERE tenant_id = $1 AND id = $2",
            *(caller.tenant.id, id, new.name, _rules(new), new.enabled),
        )
        await audit.write(tx, caller.actor, engine.clock.now(), id, "changed", ", ".join(changes))
        return new

    return await engine.db.atomically(update)


async def get(db: Sql, tenant_id: str, id: str) -> MappingView:
    return _view(await one(db, "mapping", "mappings", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[MappingView]:
    return await page(db, _view, "mappings", tenant_id, paging)


async def to_use(db: Sql, tenant_id: str, id_or_name: str) -> MappingView:
    row = await db.fetchrow("SELECT * FROM mappings WHERE tenant_id = $1 AND $2 IN (id, name)", tenant_id, id_or_name)
    if row is None:
        raise NotFound("mapping", id_or_name)
    if not row["enabled"]:
        raise Conflict(f"Mapping {row['name']} is disabled.")
    return _view(row)


async def _check_name(tx: Sql, tenant_id: str, mapping: MappingView) -> None:
    taken = "SELECT id FROM mappings WHERE tenant_id = $1 AND name = $2 AND id <> $3"
    if other := await tx.fetchval(taken, tenant_id, mapping.name, mapping.id):
        raise Conflict(f"Another mapping ({other}) has that name already.")


def _rules(mapping: MappingView) -> dict[str, Any]:
    return mapping.model_dump(include=set(Rules.model_fields))


def _view(row: Row) -> MappingView:
    return MappingView(**{name: row[name] for name in ("id", "name", "enabled", "created_at")}, **row["rules"])
