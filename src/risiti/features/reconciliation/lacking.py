"""A settlement that does not add up may list a payment, or net a refund, whose callback was lost."""

from datetime import UTC, datetime

from risiti.books.rules.settlements import CHECK_JOB
from risiti.engine import Engine
from risiti.features.reconciliation import pulls
from risiti.infra.audit import Actor
from risiti.outbox import Job, NewJob, Retry, enqueue
from risiti.rails.calls import ProviderError
from risiti.rails.listing import Lists


async def pull_for_settlement(engine: Engine, job: Job) -> None:
    connection, now = await engine.connections.by_id(job.lane), engine.clock.now()
    since, until = (min(datetime.fromtimestamp(job.payload[name], UTC), now) for name in ("since", "until"))
    if connection.enabled and isinstance(connection.rail, Lists) and since < until:
        try:
            await pulls.pull(engine, Actor(job.tenant_id, connection.provider), connection, since, until)
        except ProviderError as error:
            raise Retry(str(error)) from None
    again = NewJob(
        tenant_id=job.tenant_id, kind=CHECK_JOB, lane=job.lane, subject_id=job.subject_id, run_at=now, created_at=now
    )
    await enqueue(engine.db, [again])
