from functools import partial

from risiti.engine import Engine
from risiti.features.subscribers import bulk
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    # Each holds a connection throughout, and a whole town's worth must leave some for webhooks.
    return {bulk.JOB: Handler(partial(bulk.apply, engine), at_once=4)}
