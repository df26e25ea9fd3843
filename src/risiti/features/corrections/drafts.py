"""Checks a payout or a refund before a person is asked to confirm it. Starting it checks it again."""

from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from risiti.books.model import Payout, Receipt
from risiti.books.rules import decide, planning
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.balances import cover
from risiti.features.corrections import previews
from risiti.features.corrections.effects import Effect
from risiti.features.customers import customers
from risiti.features.payouts import payouts
from risiti.features.payouts.destinations import NAMING_FIELDS, Where, vetted
from risiti.features.payouts.start import NewPayout, NewRefund, start_payout, start_refund
from risiti.features.receipts import manual
from risiti.features.receipts.codes import CodeForm
from risiti.idempotency import Keyed
from risiti.infra.db import one
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

_REPEAT_WITHIN = timedelta(hours=24)
# A payout goes to the same recipient, whatever it says of their name, network, branch or address.
_DETAILS = [name for name in Where.model_fields if name not in NAMING_FIELDS]


@dataclass(frozen=True, slots=True)
class Checked:
    effect: Effect
    """Once the provider has paid it."""
    warnings: list[str]
    """Reasons to think again, none of which stops it."""
    destination: dict[str, str] | None
    """Where it would go. None for a refund that the provider returns the way it came."""


async def can_refund(engine: Engine, tenant: Tenant, receipt: Receipt, left_minor: int) -> bool:
    if receipt.leg != "in" or receipt.merged_into or left_minor <= 0 or receipt.connection_id is None:
        return False
    connection = await engine.connections.view(tenant, receipt.connection_id)
    return connection.enabled and issubclass(RAILS[connection.provider], Sends)


async def refunds_to_phones(engine: Engine, tenant: Tenant, receipt: Receipt) -> bool:
    """Whether a phone number is all that its connection needs to send the refund as a payout."""
    if receipt.connection_id is None:
        return False
    rail = RAILS[(await engine.connections.view(tenant, receipt.connection_id)).provider]
    return issubclass(rail, Sends) and not rail.corridors


async def spelled_out(engine: Engine, tenant: Tenant, form: NewPayout) -> NewPayout:
    """With any phone number in full and any customer by id, so that the person confirms just those."""
    connection = await engine.connections.get(tenant, form.connection)
    destination = Where(**vetted(connection, Money(form.amount_minor, form.currency), form.destination).given())
    customer = form.customer and (await customers.identify(engine.db, tenant.id, form.customer)).id
    return form.model_copy(update={"destination": destination, "customer": customer})


async def start(engine: Engine, caller: Caller, form: NewPayout | NewRefund, keyed: Keyed) -> Payout:
    if isinstance(form, NewRefund):
        return (await start_refund(engine, caller, form, keyed))[0]
    return (await start_payout(engine, caller, form, keyed))[0]


async def check(engine: Engine, caller: Caller, form: NewPayout | NewRefund, keyed: Keyed) -> Checked:
    """Starts it and books it as paid, in a transaction that is rolled back. So it raises all that starting would."""
    warnings: list[str] = []
    destination = None

    async def rehearse(engine: Engine) -> None:
        nonlocal destination
        payout = await start(engine, caller, form, keyed)
        destination = payout.destination
        warnings[:] = filter(None, [await warn(engine, caller.tenant, payout) for warn in (_repeat, _uncovered)])
        await payouts.about_to_send(engine.books, caller.actor, payout)
        row = await one(engine.db, "payout", "payouts", payout.tenant_id, payout.id)
        paid = await manual.payout_decision(engine.db, caller.actor, row, paid=True, form=CodeForm(), note=None)
        plan = planning.for_notices([paid], now := engine.clock.now())
        await engine.books.change(caller.actor, plan, lambda unit: decide.apply(unit, paid), now)

    return Checked(await previews.preview(engine, caller.tenant.id, rehearse), warnings, destination)


async def _uncovered(engine: Engine, tenant: Tenant, payout: Payout) -> str | None:
    if (short := await cover.shortage(engine.db, payout)) is None:
        return None
    at = short.read_at.astimezone(ZoneInfo(tenant.time_zone))
    return (
        f"The provider seems to have only {short.available} for this {payout.kind}, going by its balance on "
        f"{at.day} {at:%b at %H:%M} and what has moved since. Unless you have topped it up, it may refuse."
    )


async def _repeat(engine: Engine, tenant: Tenant, payout: Payout) -> str | None:
    made_at = await engine.db.fetchval(
        """SELECT max(earlier.created_at) FROM payouts AS earlier
           JOIN payouts AS this USING (tenant_id, amount_minor, currency)
           WHERE tenant_id = $1 AND this.id = $2 AND earlier.id <> $2 AND earlier.created_at > $3
             AND earlier.status NOT IN ('failed', 'reversed')
             AND (earlier.refund_of = this.refund_of
                  OR earlier.destination::jsonb - $4::text[] = this.destination::jsonb - $4::text[])""",
        *(tenant.id, payout.id, engine.clock.now() - _REPEAT_WITHIN, _DETAILS),
    )
    if made_at is None:
        return None
    amount, at = Money(payout.amount_minor, payout.currency), made_at.astimezone(ZoneInfo(tenant.time_zone))
    return (
        f"A {payout.kind} of {amount} to the same recipient was made on {at.day} {at:%b at %H:%M}. "
        "This would be another one."
    )
