"""Idempotency keys, as a middleware for any ASGI or WSGI app. Nothing here imports the engine."""

from risiti.idempotency.asgi import IdempotencyMiddleware
from risiti.idempotency.keys import Keyed, fingerprint, parse_key
from risiti.idempotency.postgres import PostgresStore
from risiti.idempotency.redis import RedisInFront, RedisStore
from risiti.idempotency.replies import Reply
from risiti.idempotency.requests import Hashing
from risiti.idempotency.runs import Idempotency
from risiti.idempotency.store import Store
from risiti.idempotency.wsgi import WSGIIdempotencyMiddleware

__all__ = [
    "Hashing",
    "Idempotency",
    "IdempotencyMiddleware",
    "Keyed",
    "PostgresStore",
    "RedisInFront",
    "RedisStore",
    "Reply",
    "Store",
    "WSGIIdempotencyMiddleware",
    "fingerprint",
    "parse_key",
]
