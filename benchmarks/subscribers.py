"""Makes a paybill's customers subscribers, as many as a benchmark needs, in a few statements."""

from benchmarks.paybills import Paybill
from risiti.app import verify
from risiti.engine import Engine
from risiti.features.subscriptions import cutoffs, plans, store
from risiti.features.subscriptions.model import WAKE_JOB

PRICE = 1000
"""In shillings, of thirty days."""


async def hold_webhooks(engine: Engine) -> None:
    """Each receipt still stores a webhook's job, and no worker delivers it, as when intake is measured alone."""
    await engine.db.execute(
        "UPDATE listeners SET kind = 'held', types = '{receipt.recorded}' WHERE kind = 'webhook.deliver'"
    )


async def subscribe(engine: Engine, paybill: Paybill, *, days_left: int) -> None:
    """Each one's login is their account number. Those who have no days left are cut off."""
    actor, now = paybill.caller.actor, engine.clock.now()
    form = plans.NewPlan(
        name="Home", amount_minor=PRICE * 100, currency="KES", period="P30D", upload_kbps=5000, download_kbps=10_000
    )
    plan = await plans.create(engine.db, actor, form, now)
    await cutoffs.confirm(engine.db, actor, cutoffs.Confirmation(), now)
    async with engine.db.transaction() as tx:
        await store.follow_credit(tx, actor.tenant_id, now)
        await tx.execute(
            """WITH new AS (
                   INSERT INTO subscriptions (tenant_id, id, customer_id, plan_id, login, status, suspended, enabled,
                       paid_until, grace_until, imported_until, wake_at, cut_off_at, anchor_day, due_minor, version,
                       created_at)
                   SELECT $1, 'sub_' || account_number, id, $2, account_number,
                          CASE WHEN $3 > 0 THEN 'active' ELSE 'expired' END, false, true, at, at, at, at,
                          CASE WHEN $3 <= 0 THEN at END, 1, $4, 1, now()
                   FROM customers, (SELECT now() + $3::int * interval '1 day' AS at) AS ends WHERE tenant_id = $1
                   RETURNING id, status, wake_at)
               INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, run_at, created_at)
               SELECT $1, 'job_' || id, $5, '', id, jsonb_build_object('at', wake_at), wake_at, now()
               FROM new WHERE status = 'active'""",
            *(actor.tenant_id, plan.id, days_left, PRICE * 100, WAKE_JOB),
        )


async def check_renewed(engine: Engine) -> int:
    """How many periods were bought. It raises unless each receipt bought one, and all the invariants hold."""
    receipts, periods = await engine.db.fetchrow(
        "SELECT (SELECT count(*) FROM receipts), (SELECT count(DISTINCT receipt_id) FROM periods)"
    )
    if receipts != periods:
        raise RuntimeError(f"Only {periods} of {receipts} receipts bought a period.")
    if broken := [result for result in await verify(engine.db) if result.broken]:
        raise RuntimeError(f"The books do not verify: {broken}")
    return periods
