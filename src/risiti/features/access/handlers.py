from collections.abc import Awaitable, Callable
from functools import partial

from risiti.engine import Engine
from risiti.features.access import audits, following, logins, sessions
from risiti.features.access.batches import Batches
from risiti.features.access.handover import HandedBack
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import checks, writing
from risiti.outbox import Handler, Job, Retry

# Someone may be offline until this works, so the gaps stop growing at five minutes. It goes on for three days.
_PERSISTENT = (1, 2, 5, 10, 20, 30, *[60] * 10, *[300] * 860)
_AT_ONCE = 4  # Each takes a connection of the tenant's database, which FreeRADIUS needs too, or of a small router.
_LOGIN_BATCHES = 2  # One is worked out while the other waits for the database.
_LOGINS_AT_ONCE = 32  # If the database is silent they wait their turns, ten seconds each, and must not time out.


def handlers(engine: Engine) -> dict[str, Handler]:
    writes = Batches(partial(logins.write, engine), _LOGIN_BATCHES)

    async def write_login(_: Engine, job: Job) -> str:
        return await writes.submit((job.tenant_id, job.lane), job)

    async def retrying(step: Callable[[Engine, Job], Awaitable[str]], job: Job) -> str:
        try:
            return await step(engine, job)
        except Unreachable as error:
            raise Retry(str(error)) from None
        except HandedBack as reason:
            return f"Nothing written: {reason}"

    return {
        following.AUDIT_JOB: Handler(partial(audits.on_timer, engine), at_once=1),
        following.CHECK_JOB: Handler(partial(checks.repeat, engine), at_once=1),
        following.SWEEP_JOB: Handler(partial(logins.sweep, engine)),
        following.LOGIN_JOB: Handler(partial(retrying, write_login), _PERSISTENT, _LOGINS_AT_ONCE),
        writing.SECRET_JOB: Handler(partial(retrying, writing.write), _PERSISTENT, _AT_ONCE),
        following.SESSION_JOB: Handler(partial(retrying, sessions.change), _PERSISTENT, _AT_ONCE),
    }
