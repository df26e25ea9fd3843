"""Requests a second through an idempotency middleware on Redis, one at a time, around an app that does nothing."""

import asyncio
import secrets
import time
from collections.abc import Callable
from functools import partial

from idempotency_header_middleware import IdempotencyHeaderMiddleware
from idempotency_header_middleware.backends import RedisBackend
from redis.asyncio import Redis
from starlette.responses import JSONResponse
from starlette.types import ASGIApp

from benchmarks.bench import Bench, ratio
from risiti.idempotency import IdempotencyMiddleware, RedisStore

_BODY = b'{"connection": "con_1", "amount_minor": 100000, "currency": "KES", "phone": "0700000001"}'


async def _app(scope, receive, send) -> None:
    await receive()
    await JSONResponse({"id": "pay_1", "status": "processing", "padding": "x" * 500}, 201)(scope, receive, send)


async def _post(app: ASGIApp, key: bytes) -> bool:
    """Whether the reply was a replay."""
    headers = [(b"content-type", b"application/json"), (b"idempotency-key", key)]
    scope = {"type": "http", "method": "POST", "path": "/payments", "query_string": b"", "headers": headers}
    sent = []

    async def receive():
        return {"type": "http.request", "body": _BODY}

    async def send(message):
        sent.append(message)

    await app(scope, receive, send)
    if sent[0]["status"] != 201:
        raise RuntimeError(f"The answer was {sent}")
    return any(name.lower() == b"idempotent-replayed" for name, _ in sent[0]["headers"])


async def _rate(app: ASGIApp, count: int, *, replay: bool) -> float:
    keys = [secrets.token_hex(16).encode() for _ in range(count)]
    for key in keys if replay else ():
        await _post(app, key)
    started = time.perf_counter()
    if {await _post(app, key) for key in keys} != {replay}:
        raise RuntimeError("A first request was replayed, or a repeat was not.")
    return count / (time.perf_counter() - started)


async def run(bench: Bench) -> None:
    path = bench.folder / "redis.sock"
    server = await asyncio.create_subprocess_exec(
        "redis-server", "--port", "0", "--unixsocket", str(path), "--save", "", stdout=asyncio.subprocess.PIPE
    )
    try:
        while (line := await server.stdout.readline()) and b"ready to accept" not in line.lower():
            pass
        store, client = RedisStore(f"unix://{path}"), Redis.from_url(f"unix://{path}")
        apps = {
            "Risiti": IdempotencyMiddleware(_app, store=store, caller=lambda _: "one"),
            "asgi-idempotency-header": IdempotencyHeaderMiddleware(_app, backend=RedisBackend(client)),
        }
        contenders: dict[str, Callable] = {
            f"{name}, {kind}": partial(_rate, app, bench.size(3000), replay=kind == "replay")
            for kind in ("first request", "replay")
            for name, app in apps.items()
        }
        first, their_first, replay, their_replay = (await bench.medians(contenders)).values()
        await store.close()
        await client.aclose()
    finally:
        server.terminate()
        await server.communicate()
    ratio("Risiti to theirs, first requests", first / their_first)
    ratio("Risiti to theirs, replays", replay / their_replay)
