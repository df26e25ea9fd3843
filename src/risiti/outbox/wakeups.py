"""Tells workers which lane has a new job, so that they need not search for it."""

from datetime import datetime

from pydantic_core import from_json, to_json

from risiti.infra.db import Notification
from risiti.outbox.handler import Lane

CHANNEL = "risiti_jobs"
EVERY_LANE = Notification(CHANNEL)


def about(tenant_id: str, kind: str, lane: str, due_at: datetime) -> Notification:
    return Notification(CHANNEL, to_json([tenant_id, kind, lane, due_at]).decode())


def read(payload: str) -> tuple[Lane, datetime] | None:
    """None for `EVERY_LANE`."""
    if not payload:
        return None
    *lane, due_at = from_json(payload)
    return Lane(*lane), datetime.fromisoformat(due_at)
