from functools import partial

from risiti.engine import Engine
from risiti.errors import NotFound
from risiti.features.virtual_accounts import accounts, closing, opening
from risiti.idempotency.leases import StillRunning
from risiti.infra.audit import Actor
from risiti.outbox import Handler, Job, Retry
from risiti.rails.calls import ProviderError


def handlers(engine: Engine) -> dict[str, Handler]:
    return {accounts.FINISH_JOB: Handler(partial(_finish, engine))}


async def _finish(engine: Engine, job: Job) -> str | None:
    """Ends what a request began. It never asks for an account, since it has no identity number to give."""
    db, actor, id = engine.db, Actor.engine(job.tenant_id), str(job.subject_id)
    try:
        row = await accounts.row_of(db, job.tenant_id, id)
        if row["status"] in ("active", "closed"):
            return None
        connection = await engine.connections.by_id(row["connection_id"])
        await engine.breakers.wait_turn(connection)
        async with accounts.lock(engine, connection.id, row["customer_id"]):
            row = await accounts.row_of(db, job.tenant_id, id)
            if row["status"] == "closing":
                await closing.close_at_provider(engine, actor, connection, row)
            elif row["status"] == "pending":
                account = await accounts.opener(connection).find_account(await accounts.holder_of(db, row))
                if account is None:
                    return "It was not found, so it must be asked for again."
                await opening.activate(engine, actor, row, account)
    except NotFound:
        return "The provider refused it."
    except (ProviderError, StillRunning) as error:
        raise Retry(str(error)) from None
    return None
