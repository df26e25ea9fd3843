"""What a person says of a balance: a figure from the provider's dashboard, the opening, or why the books differ."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from risiti.books.adjustments import Adjustment, adjustment_under_key
from risiti.books.rules import accounts
from risiti.common.fields import ChangeMinor, CurrencyCode, Form, Moment, Note, View
from risiti.common.money import MAX_MINOR, Money
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.balances import keeping, standing, store
from risiti.features.balances.comparing import Reading
from risiti.features.balances.keeping import Keeper
from risiti.features.balances.standing import BalanceView
from risiti.idempotency import Keyed
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, insert_all, one, page
from risiti.rails.own_money import Balance
from risiti.rails.registry import RAILS

AdjustmentKind = Literal["fees", "bank", "other"]
_OTHER_SIDES = {"fees": accounts.FEES, "bank": accounts.BANK, "other": accounts.ADJUSTMENTS}


class NewReading(Form):
    amount_minor: Annotated[int, Field(strict=True, ge=-MAX_MINOR, le=MAX_MINOR)]
    currency: CurrencyCode
    part: Literal["all", "spendable"] = Field("all", description="`spendable` leaves out what awaits settlement.")
    at: Moment | None = Field(None, description="When the provider held it. Unset, now.")


class NewOpening(NewReading):
    at: Moment | None = Field(None, description="Unset, the time of the opening that it replaces, or else now.")
    reason: Note


class NewBalanceAdjustment(Form):
    amount_minor: ChangeMinor = Field(description="Negative if the provider holds less than the books say.")
    currency: CurrencyCode
    kind: AdjustmentKind = Field(description="`bank` is the tenant's own money, sent to its bank or from it.")
    reason: Note


class BalanceAdjustmentView(View):
    id: str
    connection: str = Field(validation_alias="connection_id")
    amount_minor: int
    currency: str
    kind: AdjustmentKind
    reason: str
    actor: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class _BalanceAdjustment(Adjustment):
    connection_id: str
    kind: AdjustmentKind


async def enter_reading(engine: Engine, actor: Actor, connection_id: str, form: NewReading) -> BalanceView:
    async def work(tx: Sql) -> None:
        async with keeping.keeping(tx, engine.books, actor, connection_id) as keeper:
            now, last = keeper.unit.now, keeper.reading(form.currency, "latest")
            if last and form.at and form.at < last.at:
                raise Invalid("at", "is before the latest reading. To change where the books start, set the opening.")
            reading = await _reading(keeper, form, form.at or now)
            await keeper.take([reading])
            await audit.write(tx, actor, now, connection_id, "balance entered", _in_words(form, reading))

    await _vet(engine, actor, connection_id, form)
    await engine.db.atomically(work)
    return await standing.view(engine.db, actor.tenant_id, connection_id)


async def set_opening(engine: Engine, actor: Actor, connection_id: str, form: NewOpening) -> BalanceView:
    async def work(tx: Sql) -> None:
        async with keeping.keeping(tx, engine.books, actor, connection_id) as keeper:
            first, last = (keeper.reading(form.currency, role) for role in ("opening", "latest"))
            reading = await _reading(keeper, form, form.at or (first.at if first else keeper.unit.now))
            keeper.put(reading, "opening")
            # A figure that someone mistyped must not live on as the latest reading.
            if not (first and last) or last.at < reading.at or (last.id == first.id and last.typed_by):
                keeper.put(reading, "latest")
            note = f"{_in_words(form, reading)}: {form.reason}"
            await audit.write(tx, actor, keeper.unit.now, connection_id, "opening balance set", note)

    await _vet(engine, actor, connection_id, form)
    await engine.db.atomically(work)
    return await standing.view(engine.db, actor.tenant_id, connection_id)


async def _vet(engine: Engine, actor: Actor, connection_id: str, form: NewReading) -> None:
    rail = RAILS[(await one(engine.db, "connection", "connections", actor.tenant_id, connection_id))["provider"]]
    if form.at and form.at > engine.clock.now():
        raise Invalid("at", "lies in the future.")
    if form.part == "spendable" and not rail.settles_payments:
        raise Invalid("part", f"must be all, since no money awaits settlement at {rail.title}.")


async def _reading(keeper: Keeper, form: NewReading, at: datetime) -> Reading:
    rest_minor = 0 if form.part == "all" else None
    balance = Balance(currency=form.currency, spendable_minor=form.amount_minor, rest_minor=rest_minor)
    return await keeper.new_reading(balance, at, keeper.unit.actor.name)


def _in_words(form: NewReading, reading: Reading) -> str:
    part = " spendable" if form.part == "spendable" else ""
    return f"{Money(form.amount_minor, form.currency)}{part} at {reading.at:%Y-%m-%d %H:%M} UTC"


async def adjust(
    engine: Engine, actor: Actor, connection_id: str, form: NewBalanceAdjustment, keyed: Keyed
) -> tuple[BalanceAdjustmentView, bool]:
    """Books money that the provider took or gave and never reported. Gives the adjustment, and whether it is new."""
    tenant_id, change = actor.tenant_id, Money(form.amount_minor, form.currency)
    keyed = Keyed(f"{connection_id} {keyed.key}", keyed.request_hash)  # Each connection has its own keys.

    async def work(tx: Sql) -> tuple[BalanceAdjustmentView, bool]:
        async with engine.books.open(tx, actor, store.lock_of(connection_id)) as unit:
            if first := await adjustment_under_key(tx, "balance_adjustments", tenant_id, keyed):
                return BalanceAdjustmentView.model_validate(first), False
            adjustment = _BalanceAdjustment.made_in(
                unit, unit.new_id("bad"), change, form.reason, keyed, connection_id=connection_id, kind=form.kind
            )
            # It explains the latest reading, so its money had moved by then. Before the opening, it would do nothing.
            comparison = (await standing.of(tx, tenant_id, connection_id)).compared.get(form.currency)
            at = comparison.latest.reading.at if comparison else unit.now
            if comparison and at <= comparison.opening.reading.at:
                at = unit.now
            keeping.post(unit, connection_id, _OTHER_SIDES[form.kind], change, "balance adjusted", adjustment.id, at)
            await insert_all(tx, "balance_adjustments", [adjustment])
            await audit.write(tx, actor, unit.now, connection_id, "balance adjusted", f"{change}: {form.reason}")
            return BalanceAdjustmentView.model_validate(adjustment), True

    await one(engine.db, "connection", "connections", tenant_id, connection_id)
    return await engine.db.atomically(work)


async def adjustments(db: Sql, tenant_id: str, paging: Paging) -> Page[BalanceAdjustmentView]:
    return await page(db, BalanceAdjustmentView.model_validate, "balance_adjustments", tenant_id, paging)
