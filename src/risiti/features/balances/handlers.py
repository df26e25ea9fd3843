from functools import partial

from risiti.engine import Engine
from risiti.features.balances import asking
from risiti.outbox import Handler
from risiti.tenants.connections import BALANCE_JOB


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        BALANCE_JOB: Handler(partial(asking.hourly, engine), at_once=1),
        asking.ASK_JOB: Handler(partial(asking.ask, engine), at_once=1),
    }
