from functools import partial

from risiti.engine import Engine
from risiti.features.operations import pruning
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {pruning.PRUNE_JOB: Handler(partial(pruning.hourly, engine), at_once=1, timeout_seconds=3600)}
