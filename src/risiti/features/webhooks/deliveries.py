"""An endpoint's recent deliveries, and sending one again."""

from risiti import outbox
from risiti.engine import Engine
from risiti.errors import Conflict, NotFound
from risiti.features.webhooks import endpoints
from risiti.features.webhooks.endpoints import DELIVER_JOB
from risiti.infra import audit
from risiti.infra.db import Sql
from risiti.outbox import events, jobs
from risiti.outbox.jobs import JobView
from risiti.tenants.keys import Caller

SHOWN = 20
_JOBS_SEARCHED = 50_000  # The tenant's latest. An index by endpoint would slow every payment, for one page.


class DeliveryView(JobView):
    """A job whose `subject` is an event. Its `history` has the endpoint's answers."""

    type: str


async def recent(db: Sql, tenant_id: str, endpoint_id: str) -> list[DeliveryView]:
    await endpoints.get(db, tenant_id, endpoint_id)
    rows = await db.fetch(
        f"""SELECT latest.*, (SELECT type FROM events WHERE (tenant_id, id) = ($1, latest.subject_id))
            FROM (SELECT * FROM jobs WHERE tenant_id = $1 ORDER BY id DESC LIMIT {_JOBS_SEARCHED}) AS latest
            WHERE (kind, lane) = ($2, $3) ORDER BY id DESC LIMIT {SHOWN}""",
        *(tenant_id, DELIVER_JOB, endpoint_id),
    )
    return [DeliveryView.model_validate(dict(row)) for row in rows]


async def resend(engine: Engine, caller: Caller, endpoint_id: str, delivery_id: str) -> None:
    """To this endpoint alone, and under the event's own id."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    endpoint = await endpoints.get(engine.db, tenant_id, endpoint_id)
    job = await jobs.get(engine.db, tenant_id, delivery_id)
    if (job.kind, job.lane) != (DELIVER_JOB, endpoint_id):
        raise NotFound("delivery", delivery_id)
    if not endpoint.enabled:
        raise Conflict("The endpoint is disabled. Enable it first.")
    if job.status != "done":  # The same job, so that its failure stops needing attention once it succeeds.
        await jobs.replay(engine.db, caller.actor, job.id, now)
        return
    async with engine.db.transaction() as tx:
        await outbox.enqueue(tx, [events.job_for(tenant_id, str(job.subject), DELIVER_JOB, endpoint_id, now)])
        await audit.write(tx, caller.actor, now, str(job.subject), "replayed")
