from functools import partial

from risiti.books.rules.payout_states import SEND_JOB
from risiti.engine import Engine
from risiti.features.payouts import send
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {SEND_JOB: Handler(partial(send.run, engine), at_once=4)}
