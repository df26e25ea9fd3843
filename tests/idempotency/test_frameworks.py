"""The middleware in other people's apps, on real sockets."""

import asyncio
import runpy
import subprocess
import sys

import pytest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse
from starlette.routing import Route

from risiti.idempotency import IdempotencyMiddleware, PostgresStore, RedisStore
from risiti.idempotency.store import Claim, Granted
from risiti.infra.db import Database
from tests.idempotency.frameworks import KEYED, django_serves, served
from tests.support.helpers import ROOT, eventually
from tests.support.processes import environment


async def caller(request):
    return request.headers.get("Authorization")


@pytest.fixture
async def bare_database(database_url):
    async with Database.open(database_url) as db:
        await db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return database_url


@pytest.mark.parametrize("kept_in", ["postgres", "redis"])
async def test_the_example(kept_in, bare_database, redis, monkeypatch):
    monkeypatch.setenv("STORE_URL", redis.url if kept_in == "redis" else bare_database)
    app = runpy.run_path(ROOT / "examples" / "idempotent_app.py")["app"]

    async with served(app, app.user_middleware[0].kwargs["store"]) as post:
        replies = await asyncio.gather(*(post("/tickets") for _ in range(20)))
        other = await post("/tickets", headers=KEYED | {"Authorization": "Bearer token-2"})
        refused = [
            await post("/tickets?seats=2"),
            await post("/tickets", headers={"Authorization": "Bearer token-1"}),
            await post("/tickets", headers=KEYED | {"Authorization": "Bearer wrong"}),
        ]

    assert {(reply.status, reply.body) for reply in replies} == {(201, replies[0].body)}
    assert other.json["ticket"] != replies[0].json["ticket"]
    assert [reply.status for reply in refused] == [422, 400, 401]


async def test_nodes_that_start_together_make_one_table(bare_database):
    stores = [PostgresStore(bare_database) for _ in range(6)]

    found = await asyncio.gather(*(store.claim(Claim("s", "f", str(id(store)), 60, 600)) for store in stores))

    assert found.count(Granted(resumed=False)) == 1
    await asyncio.gather(*(store.close() for store in stores))


async def test_a_django_view_runs_once_though_its_client_hangs_up(redis):
    from django.core.asgi import get_asgi_application
    from django.http import JsonResponse

    runs, may_end = [], asyncio.Event()

    async def charge(request):
        runs.append((request.POST["amount"], request.scope["idempotency"].key))
        await may_end.wait()
        return JsonResponse({"run": len(runs)}, status=201)

    django_serves(charges=charge)
    store = RedisStore(redis.url)
    async with served(IdempotencyMiddleware(get_asgi_application(), store=store, caller=caller), store) as post:
        impatient = asyncio.create_task(post("/charges", data={"amount": "5"}))
        await eventually(lambda: runs)
        impatient.cancel()
        other = await post("/charges", data={"amount": "6"})
        may_end.set()
        retry = await post("/charges", data={"amount": "5"})

    assert (retry.status, retry.json, retry.headers["Idempotent-Replayed"]) == (201, {"run": 1}, "true")
    assert (other.status, runs) == (422, [("5", "order-42")])


async def test_a_streamed_reply_is_kept_before_its_background_task_ends(redis):
    may_end, store = asyncio.Event(), RedisStore(redis.url)

    async def export(request):
        return StreamingResponse(iter([b"a,", await request.body()]), background=BackgroundTask(may_end.wait))

    app = Starlette(routes=[Route("/export", export, methods=["POST"])])
    app.add_middleware(IdempotencyMiddleware, store=store, caller=caller)
    async with served(app, store) as post:
        first, again = [await post("/export", data=b"b", headers=KEYED | {"Connection": "close"}) for _ in range(2)]
        may_end.set()

    assert (first.body, again.body, again.headers["Idempotent-Replayed"]) == (b"a,b", b"a,b", "true")


def test_importing_it_brings_no_engine():
    code = "import sys, risiti.idempotency; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True).split()

    assert "risiti.idempotency.middleware" in loaded
    assert not {"risiti.engine", "risiti.books", "risiti.infra.settings", "fastapi", "aiohttp", "redis"} & set(loaded)
