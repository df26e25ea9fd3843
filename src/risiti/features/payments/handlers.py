from functools import partial

from risiti.engine import Engine
from risiti.features.payments import payments, poll
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        payments.POLL_JOB: Handler(partial(poll.poll, engine)),
        poll.RECHECK_JOB: Handler(partial(poll.recheck, engine)),
    }
