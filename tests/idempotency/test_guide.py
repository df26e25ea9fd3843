"""The guide's examples, run as they are printed, on real sockets."""

import asyncio
import re
import sys
import threading
from contextlib import asynccontextmanager
from functools import partial
from types import ModuleType

import aiohttp
import pytest

from tests.idempotency.frameworks import KEYED, django_serves, served
from tests.support.helpers import ROOT
from tests.support.merchant import send

GUIDE = (ROOT / "docs" / "guides" / "middleware.md").read_text()
KEYS, FASTAPI, FLASK, DJANGO_WSGI, DJANGO_ASGI, HTML_FORM = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)


def module_of(example):
    exec(example, vars(module := ModuleType("example")))
    return module


@pytest.fixture
def keys(database_url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", database_url)
    monkeypatch.setitem(sys.modules, "keys", module := module_of(KEYS))
    return module


@asynccontextmanager
async def served_by_threads(app, middleware):
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{server.port}") as http:
            yield partial(send, http, "POST", headers=KEYED)
    finally:
        server.shutdown()
        middleware.close()


async def assert_sells_once(post, seats=2):
    replies = await asyncio.gather(*(post("/tickets", json={"seats": seats}) for _ in range(6)))
    other = await post("/tickets", json={"seats": seats + 1})
    stranger = await post("/tickets", json={"seats": seats}, headers=KEYED | {"Authorization": "Bearer wrong"})

    assert {(reply.status, reply.body) for reply in replies} == {(201, replies[0].body)}
    assert sum("Idempotent-Replayed" not in reply.headers for reply in replies) == 1
    assert (replies[0].json["seats"], other.status, stranger.status) == (seats, 422, 401)


async def test_fastapi(keys):
    app = module_of(FASTAPI).app
    app.post("/tickets", status_code=201)(lambda: {"seats": 2})

    async with served(app, keys.store) as post:
        await assert_sells_once(post)


async def test_flask_with_a_chunked_upload_a_stream_and_a_file(keys, tmp_path):
    import flask

    app, closed = module_of(FLASK).app, threading.Event()
    (tmp_path / "ticket").write_text("Admit one")
    app.post("/file", endpoint="file")(lambda: flask.send_file(tmp_path / "ticket"))

    @app.post("/export")
    def export():
        response = flask.Response(flask.stream_with_context(flask.request.stream.read(2) + b"," for _ in range(2)))
        response.call_on_close(closed.set)
        return response

    async with served_by_threads(app, app.wsgi_app) as post:
        await assert_sells_once(post)
        exports = [await post("/export", data=b"abcd", chunked=chunked) for chunked in (True, None)]
        files = [await post("/file") for _ in range(2)]

    assert [each.body for each in exports + files] == [b"ab,cd,"] * 2 + [b"Admit one"] * 2
    assert ["Idempotent-Replayed" in each.headers for each in exports + files] == [False, True] * 2
    assert closed.wait(30)


async def test_a_forms_double_click_runs_once_and_a_new_form_runs_again(keys):
    app, signed_in = module_of(HTML_FORM).app, {"Authorization": KEYED["Authorization"]}
    first, second = [re.search('action="(.*?)"', app.view_functions["ticket_form"]())[1] for _ in range(2)]

    async with served_by_threads(app, app.wsgi_app) as post:
        clicks = await asyncio.gather(
            *(post(to, data={"seats": 2}, headers=signed_in) for to in (first, first, second))
        )

    assert [each.status for each in clicks] == [303] * 3
    assert clicks[0].headers["Location"] == clicks[1].headers["Location"] != clicks[2].headers["Location"]
    assert sum("Idempotent-Replayed" in each.headers for each in clicks) == 1


async def test_django_under_wsgi_has_one_database_connection_from_the_caller_to_the_end(keys):
    from django.core.signals import request_finished
    from django.db import connections
    from django.http import JsonResponse

    used, finished, caller = {}, threading.Semaphore(0), keys.caller

    def note(step):
        with connections["default"].cursor() as cursor:  # Django refuses this on any thread but the one that opened it.
            cursor.execute("SELECT 1")
        used.setdefault(connections["default"], []).append(step)

    def sell(request):
        note(request.META["risiti.idempotency"].key)
        return JsonResponse({"seats": 2, "got": request.body.decode()}, status=201)

    def end(**_):
        note("finished")
        finished.release()

    keys.caller = lambda request: note("caller") or caller(request)
    django_serves(tickets=sell)
    app = module_of(DJANGO_WSGI).application
    request_finished.connect(end)
    async with served_by_threads(app, app) as post:
        await assert_sells_once(post)
        assert finished.acquire(timeout=30)
        assert [steps for steps in used.values() if len(steps) > 1] == [["caller", "order-42", "finished"]]

        chunked = await post("/tickets", data=b"abc", chunked=True, headers=KEYED | {"Idempotency-Key": "other"})
        assert chunked.json["got"] == "abc"
    request_finished.disconnect(end)


async def test_django_under_asgi(keys):
    from django.http import JsonResponse

    django_serves(tickets=lambda request: JsonResponse({"seats": 2}, status=201))

    async with served(module_of(DJANGO_ASGI).application, keys.store) as post:
        await assert_sells_once(post)
