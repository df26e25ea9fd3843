"""Idempotency keys, as a middleware for any ASGI app. Nothing here imports the engine."""

from risiti.idempotency.keys import Keyed, fingerprint, parse_key
from risiti.idempotency.middleware import Idempotency, IdempotencyMiddleware
from risiti.idempotency.postgres import PostgresStore
from risiti.idempotency.redis import RedisInFront, RedisStore
from risiti.idempotency.replies import Reply
from risiti.idempotency.store import Store

__all__ = [
    "Idempotency",
    "IdempotencyMiddleware",
    "Keyed",
    "PostgresStore",
    "RedisInFront",
    "RedisStore",
    "Reply",
    "Store",
    "fingerprint",
    "parse_key",
]
