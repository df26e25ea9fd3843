"""How much a tenant may send out, refunds included."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.common.fields import AmountMinor, CurrencyCode, Form
from risiti.common.money import Money
from risiti.errors import Conflict, Forbidden
from risiti.infra import audit
from risiti.infra.db import Database, Sql, lock_id
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant


class Limit(Form):
    currency: CurrencyCode
    per_payout_minor: AmountMinor | None = Field(None, description="Null: no limit.")
    daily_minor: AmountMinor | None = Field(None, description="Per calendar day, in the tenant's time zone.")


async def every(db: Sql, tenant_id: str) -> list[Limit]:
    rows = await db.fetch(
        "SELECT currency, per_payout_minor, daily_minor FROM payout_limits WHERE tenant_id = $1 ORDER BY 1", tenant_id
    )
    return [Limit(**row) for row in rows]


async def _locked(tx: Sql, tenant_id: str, currency: str) -> Limit:
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(tenant_id, "limit", currency))
    return next((each for each in await every(tx, tenant_id) if each.currency == currency), Limit(currency=currency))


async def put(db: Database, caller: Caller, form: Limit, now: datetime) -> Limit:
    """An API key can only tighten a limit, or a stolen one would simply lift it."""
    caller.require_payouts()
    async with db.transaction() as tx:
        old = await _locked(tx, caller.tenant.id, form.currency)
        new = old.model_copy(update=form.model_dump(exclude_unset=True))
        pairs = (old.per_payout_minor, new.per_payout_minor), (old.daily_minor, new.daily_minor)
        if not caller.owner and any(was and (becomes is None or becomes > was) for was, becomes in pairs):
            raise Forbidden("An API key can only lower a limit. The owner raises one, or `risiti tenant limit` does.")
        await tx.execute(
            """INSERT INTO payout_limits (tenant_id, currency, per_payout_minor, daily_minor) VALUES ($1, $2, $3, $4)
               ON CONFLICT (tenant_id, currency) DO UPDATE SET per_payout_minor = $3, daily_minor = $4""",
            *(caller.tenant.id, new.currency, new.per_payout_minor, new.daily_minor),
        )
        await audit.write(tx, caller.actor, now, caller.tenant.id, "limit_set", new.model_dump_json())
    return new


async def enforce(tx: Sql, tenant: Tenant, amount: Money, now: datetime) -> None:
    """Holds the day's total still until the transaction ends."""
    limit = await _locked(tx, tenant.id, amount.currency)
    if limit.per_payout_minor and amount.minor > limit.per_payout_minor:
        raise Conflict(
            f"One payout may be {Money(limit.per_payout_minor, amount.currency)} at most.", code="over-limit"
        )
    if limit.daily_minor:
        zone = ZoneInfo(tenant.time_zone)
        sent_minor = await tx.fetchval(
            """SELECT coalesce(sum(amount_minor), 0)::bigint FROM payouts
               WHERE tenant_id = $1 AND currency = $2 AND created_at >= $3 AND status <> 'failed'""",
            *(tenant.id, amount.currency, datetime.combine(now.astimezone(zone), time(), zone)),
        )
        if sent_minor + amount.minor > limit.daily_minor:
            left = Money(max(limit.daily_minor - sent_minor, 0), amount.currency)
            raise Conflict(f"Only {left} is left of today's limit.", code="over-limit")
