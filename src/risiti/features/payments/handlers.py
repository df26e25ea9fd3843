from functools import partial

from risiti.books.rules.payment_states import POLL_JOB
from risiti.engine import Engine
from risiti.features.payments import poll
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        POLL_JOB: Handler(partial(poll.poll, engine)),
        poll.RECHECK_JOB: Handler(partial(poll.recheck, engine)),
    }
