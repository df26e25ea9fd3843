from functools import partial

from risiti.books.payouts import SEND_JOB
from risiti.engine import Engine
from risiti.outbox import Handler
from risiti.payouts import send


def handlers(engine: Engine) -> dict[str, Handler]:
    return {SEND_JOB: Handler(partial(send.run, engine), at_once=4)}
