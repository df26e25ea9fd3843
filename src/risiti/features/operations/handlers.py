from functools import partial

from risiti.engine import Engine
from risiti.features.messages import listening, watch
from risiti.features.operations import attention, outages, pruning
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        pruning.PRUNE_JOB: Handler(partial(pruning.hourly, engine), at_once=1, timeout_seconds=3600),
        outages.PULL_JOB: Handler(partial(outages.pull_everywhere, engine), at_once=1),
        # Alerts are raised from here, since the list draws on every feature.
        listening.ALERT_JOB: Handler(partial(watch.about_event, engine, attention.of_tenant), at_once=1),
        listening.WATCH_JOB: Handler(partial(watch.watch, engine, attention.of_tenant)),
    }
