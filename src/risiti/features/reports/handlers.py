from zoneinfo import ZoneInfo

from risiti.engine import Engine
from risiti.features.reports import dating, tallies
from risiti.outbox import Handler, Job
from risiti.tenants import tenants


def handlers(engine: Engine) -> dict[str, Handler]:
    async def fold(job: Job) -> None:
        tenant = await tenants.get(engine.db, job.tenant_id)
        await engine.books.fold_tallies(tenant.id, ZoneInfo(tenant.time_zone))

    async def date_entries(job: Job) -> None:
        await dating.catch_up(engine.db, await tenants.get(engine.db, job.tenant_id))

    return {tallies.FOLD_JOB: Handler(fold, at_once=1), dating.DATING_JOB: Handler(date_entries, at_once=1)}
