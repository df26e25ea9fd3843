from functools import partial

from risiti.engine import Engine
from risiti.features.trials import trials
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {trials.EXPIRY_JOB: Handler(partial(trials.expire, engine))}
