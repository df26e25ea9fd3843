from functools import partial

from risiti.engine import Engine
from risiti.notify import endpoints, webhooks
from risiti.outbox import Handler
from risiti.outbox.handler import PATIENT


def handlers(engine: Engine) -> dict[str, Handler]:
    return {endpoints.DELIVER_JOB: Handler(partial(webhooks.deliver, engine), PATIENT, at_once=32)}
