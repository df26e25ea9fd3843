from functools import partial

from risiti.engine import Engine
from risiti.features.messages import customer_messages, listening, messages, sending
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    tell = Handler(partial(customer_messages.tell, engine), at_once=4)
    return {
        listening.RECEIPT_JOB: tell,
        listening.SUBSCRIPTION_JOB: tell,
        messages.SEND_JOB: Handler(partial(sending.send, engine), sending.BACKOFF, at_once=8),
    }
