from functools import partial

from risiti.engine import Engine
from risiti.features.intake.running_balance import CHECK_JOB
from risiti.features.reconciliation import gaps, lacking, lookups, pulls
from risiti.features.settlements import checking
from risiti.outbox import Handler
from risiti.tenants.connections import PULL_JOB

# More gaps than a pull has tries, so that the worker never gives the timer up.
_PULL_BACKOFF = (60, 300, 600) * pulls.TRIES_AN_HOUR


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        lookups.FOLLOW_JOB: Handler(partial(lookups.follow, engine)),
        checking.PULL_JOB: Handler(partial(lacking.pull_for_settlement, engine), at_once=1, timeout_seconds=3600),
        CHECK_JOB: Handler(partial(gaps.find, engine), at_once=1),
        gaps.PULL_JOB: Handler(partial(gaps.pull, engine), at_once=1, timeout_seconds=3600),
        PULL_JOB: Handler(partial(pulls.hourly, engine), _PULL_BACKOFF, at_once=1, timeout_seconds=3600),
    }
