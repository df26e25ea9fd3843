from functools import partial

from risiti.engine import Engine
from risiti.features.messages import alerts, customer_messages, listening, messages, sending, watch
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    tell = Handler(partial(customer_messages.tell, engine), at_once=4)
    return {
        listening.RECEIPT_JOB: tell,
        listening.SUBSCRIPTION_JOB: tell,
        listening.ALERT_JOB: Handler(partial(alerts.about_event, engine), at_once=1),
        listening.WATCH_JOB: Handler(partial(watch.watch, engine)),
        messages.SEND_JOB: Handler(partial(sending.send, engine), sending.BACKOFF, at_once=8),
    }
