from functools import partial

from risiti.engine import Engine
from risiti.notify import alerts, endpoints, listening, messages, sending, telling, watch, webhooks
from risiti.outbox import Handler
from risiti.outbox.handler import PATIENT


def handlers(engine: Engine) -> dict[str, Handler]:
    tell = Handler(partial(telling.tell, engine), at_once=4)
    return {
        endpoints.DELIVER_JOB: Handler(partial(webhooks.deliver, engine, webhooks.Parcels(engine.db)), PATIENT),
        listening.RECEIPT_JOB: tell,
        listening.REMINDER_JOB: tell,
        listening.ALERT_JOB: Handler(partial(alerts.about_event, engine), at_once=1),
        listening.WATCH_JOB: Handler(partial(watch.watch, engine)),
        messages.SEND_JOB: Handler(partial(sending.send, engine), sending.BACKOFF, at_once=8),
    }
