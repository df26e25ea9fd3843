from functools import partial

from risiti.engine import Engine
from risiti.features.webhooks import delivery, endpoints
from risiti.outbox import Handler
from risiti.outbox.handler import PATIENT


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        endpoints.DELIVER_JOB: Handler(partial(delivery.deliver, engine), PATIENT),
    }
