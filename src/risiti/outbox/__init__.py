"""Work that must follow a commit. A job is inserted in the transaction that causes it."""

from risiti.outbox.events import Event, listen, publish, stop_listening
from risiti.outbox.handler import GiveUp, Handler, Job, Later, LeaseLost, Retry
from risiti.outbox.jobs import NewJob, enqueue, finish, finish_all, make_due, require_lease
from risiti.outbox.worker import Worker

__all__ = [
    "Event",
    "GiveUp",
    "Handler",
    "Job",
    "Later",
    "LeaseLost",
    "NewJob",
    "Retry",
    "Worker",
    "enqueue",
    "finish",
    "finish_all",
    "listen",
    "make_due",
    "publish",
    "require_lease",
    "stop_listening",
]
