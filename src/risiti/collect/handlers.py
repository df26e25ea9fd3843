from functools import partial

from risiti.books import decide, payments, sameness
from risiti.collect import intake, poll
from risiti.engine import Engine
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        payments.POLL_JOB: Handler(partial(poll.poll, engine)),
        poll.RECHECK_JOB: Handler(partial(poll.recheck, engine)),
        decide.VERIFY_JOB: Handler(partial(intake.verify_hint, engine)),
        sameness.RERUN_JOB: Handler(partial(intake.look_again, engine)),
    }
