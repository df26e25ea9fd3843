"""Each middleware alone, on each store, with the mistakes that other libraries have made."""

import asyncio
import hashlib
import json
import tracemalloc
from contextlib import AsyncExitStack
from functools import partial

import pytest

from risiti.errors import Forbidden, Unavailable
from risiti.idempotency import Hashing, PostgresStore, RedisInFront, RedisStore, Reply
from risiti.idempotency.store import Claim, Granted, Taken
from tests.idempotency.apps import AsgiApp, WsgiApp
from tests.support.helpers import eventually

one_store = pytest.mark.parametrize("store", ["redis"], indirect=True)


@pytest.fixture
def url_if_needed(request):
    return None if request.node.callspec.params["store"] == "redis" else request.getfixturevalue("database_url")


@pytest.fixture(params=["postgres", "redis", "both"])
async def store(request, url_if_needed, redis):
    store = RedisStore(redis.url) if request.param == "redis" else PostgresStore(url_if_needed)
    store = RedisInFront(redis.url, store) if request.param == "both" else store
    yield store
    await store.close()


@pytest.fixture(params=[AsgiApp, WsgiApp], ids=["asgi", "wsgi"])
async def new_app(request, store):
    yield partial(request.param, store)
    if request.param is WsgiApp:  # The store's connections belong to the loop in the background.
        request.param(store).wrapped.close()


async def test_a_repeat_gets_the_same_status_headers_and_body(new_app):
    app = new_app()

    first = await app.call(b'{"a": 1, "b": {"c": 2, "d": 3}}', 'a"b', line="POST /charges?x=1&y=a+b")
    again = await app.call(b'{"b":{"d":3,"c":2},\n"a":1}', r'"a\"b"', line="POST /charges?y=a%20b&x=1")

    assert (again.status, again.body, len(app.runs)) == (201, first.body, 1)
    assert again.headers.raw == [*first.headers.raw, (b"idempotent-replayed", b"true")]


async def test_an_empty_reply_is_a_reply(new_app):
    app = new_app()
    for number, app.body in enumerate([b"", b"0", b"false", b"{}", b"\x00 \n\xff"], 1):
        replies = [await app.call(key=str(number)) for _ in range(2)]
        assert ([reply.body for reply in replies], len(app.runs)) == ([app.body] * 2, number)


async def test_another_request_under_the_key_is_refused_while_running_and_afterwards(new_app):
    app = new_app()
    others = [{"body": b'{"a": 2}'}, {"body": b""}, {"line": "POST /charges?dry_run="}]

    first = await app.begin()
    assert [(await app.call(**other)).status for other in others] == [422] * 3
    app.may_end.set()
    await first
    assert [(await app.call(**other)).status for other in others] == [422] * 3

    assert (await app.call()).json == {"run": 1}


async def test_a_key_belongs_to_one_caller_method_and_path(new_app):
    app = new_app()
    requests = [{}, {"user": "two"}, {"line": "PATCH /charges"}, {"line": "POST /refunds"}, {"key": "K"}]
    requests += [{"line": "POST /a", "key": "bc"}, {"line": "POST /ab", "key": "c"}]

    for _ in range(2):
        assert [(await app.call(**each)).json["run"] for each in requests] == [1, 2, 3, 4, 5, 6, 7]
    assert len({run.id for run in app.runs}) == 7


async def test_duplicates_on_several_nodes_wait_for_one_run(new_app):
    app = new_app()
    app.may_end.clear()
    replies = asyncio.gather(*(app.call(via=node) for node in [app.node() for _ in range(10)] * 20))
    await eventually(lambda: app.runs)
    app.may_end.set()

    assert {(reply.status, reply.body) for reply in await replies} == {(201, b'{"run": 1}')}
    assert sum("idempotent-replayed" not in reply.headers for reply in replies.result()) == 1


async def test_a_slow_request_outlives_its_lease_and_its_duplicate_is_told_to_retry(new_app):
    app = new_app(lease_seconds=1.5, wait_seconds=2.6)
    first = await app.begin()

    duplicate = await app.call(via=app.node())
    app.may_end.set()

    assert (duplicate.status, duplicate.headers["retry-after"]) == (409, "1")
    assert (await first).json == (await app.call()).json == {"run": 1}


async def test_a_refusal_leaves_the_key_free(new_app):
    app = new_app()
    for app.status in (400, 401, 422, 429, 503, 201):
        assert (await app.call(b"%d" % app.status)).status == app.status
    assert not any(run.resumed for run in app.runs)


async def test_a_cancelled_request_is_resumed_by_itself_alone(new_app):
    app = new_app()
    (await app.begin()).cancel()
    await asyncio.sleep(0)
    app.may_end.set()

    app.status = 429
    assert (await app.call()).status == 429
    assert (await app.call(b"other")).status == 422
    app.status = 201
    assert (await app.call()).status == 201
    assert [(run.resumed, run.id) for run in app.runs] == [(each, app.runs[0].id) for each in (False, True, True)]


@one_store
@pytest.mark.parametrize("failure", [500, None], ids=["answers 500", "raises"])
@pytest.mark.parametrize(("rerun", "status", "resumed"), [(False, 500, [False]), (True, 201, [False, True])])
async def test_a_failure_runs_again_only_in_an_app_that_asks(new_app, failure, rerun, status, resumed):
    app = new_app(**({"rerun_failures": True} if rerun else {}))
    app.status = failure
    async with AsyncExitStack() as stack:
        if failure is None:
            stack.enter_context(pytest.raises(ZeroDivisionError))
        await app.call()
    app.status = 201

    assert [(await app.call(b"other")).status, (await app.call()).status] == [422, status]
    assert [run.resumed for run in app.runs] == resumed


async def test_a_dead_holder_is_taken_over_and_fenced_off(store):
    dead, heir, third = (
        Claim("s", "f", "1", 0.0001, 600),
        Claim("s", "f", "2", 600, 600),
        Claim("s", "f", "3", 600, 600),
    )
    assert await store.claim(dead) == Granted(resumed=False)

    async def inherits():
        assert await store.claim(Claim("s", "other", "4", 600, 600)) == Taken("f")
        return await store.claim(heir) == Granted(resumed=True)

    await eventually(inherits)
    await store.renew(dead)
    await store.release(dead, forget=False)
    await store.release(dead, forget=True)
    assert not await store.finish(dead, b"stale")
    assert await store.claim(third) == Taken("f")
    assert await store.finish(heir, b"true")
    assert not await store.finish(dead, b"stale")
    assert await store.claim(third) == Taken("f", b"true")


async def test_an_expired_key_is_a_new_key(new_app):
    app = new_app(lease_seconds=0.1, keep_seconds=0.2)
    await app.call()

    async def accepted():
        return (await app.call(b"other")).status == 201

    await eventually(accepted)
    assert [run.resumed for run in app.runs] == [False, False]


@pytest.mark.usefixtures("patience")
@pytest.mark.parametrize("store", ["both"], indirect=True)
async def test_redis_replays_without_the_database_and_forgets_everything_in_time(new_app, redis, monkeypatch):
    app = new_app()
    await app.call()
    (name,) = await redis.call("KEYS", "*")
    assert 1 < await redis.call("TTL", name) <= 600

    monkeypatch.setattr(PostgresStore, "claim", None)

    assert (await app.call()).json == {"run": 1}


@one_store
async def test_redis_alone_takes_two_round_trips_and_one_to_replay(new_app, redis):
    app = new_app()
    await app.call(key="loads the scripts")
    await redis.call("CONFIG", "RESETSTAT")

    await app.call()
    await app.call()

    assert (await redis.call("INFO", "commandstats"))["cmdstat_evalsha"]["calls"] == 3


@one_store
async def test_without_its_store_the_app_does_not_run_but_a_finished_request_is_answered(new_app, redis):
    app = new_app()
    first = await app.begin()

    await redis.kill()
    app.may_end.set()

    assert (await first).status == 201
    refused = await app.call(key="new")
    assert (refused.status, refused.headers["retry-after"], len(app.runs)) == (503, "2", 1)
    await redis.start()
    assert (await app.call(key="new")).status == 201


@one_store
async def test_requests_without_a_key_are_never_merged(new_app):
    app = new_app(required=lambda request: request.scope["path"] == "/payouts")

    assert [(await app.call(key=None)).json["run"] for _ in range(2)] == [1, 2]
    assert [(await app.call(line="GET /payouts")).json["run"] for _ in range(2)] == [3, 4]
    assert (await app.call(key=None, line="POST /payouts")).json["type"] == "urn:risiti:idempotency-key-required"


@one_store
async def test_a_malformed_key_is_refused(new_app):
    app = new_app()
    replies = [await app.call(key=key) for key in ("", '""', '"open', '"a\\b"', "a\tb", "clé", "k" * 256)]
    replies.append(await app.call(headers=[("idempotency-key", "k")]))

    assert {(reply.status, reply.json["type"]) for reply in replies} == {(400, "urn:risiti:idempotency-key-invalid")}
    assert (await app.call(key="k" * 255)).json == {"run": 1}


@one_store
async def test_a_key_cannot_be_left_unscoped(new_app):
    app = new_app()
    for wrong in ({}, {"caller": None}, {"caller": "everyone"}):
        with pytest.raises(TypeError, match="caller"):
            app.middleware(app, store=app.options["store"], **wrong)
    for name in (True, object()):
        with pytest.raises(TypeError, match="caller"):
            await app.call(via=app.node(caller=lambda request, name=name: name))

    assert [(await app.call(user=user)).status for user in (None, "")] == [401, 401]
    assert app.runs == []


@one_store
async def test_half_a_request_or_too_large_a_one_claims_nothing(new_app):
    app = new_app(max_body_bytes=10)

    unanswered = await app.call([b"half", None])
    assert unanswered is None or unanswered.status == 400  # WSGI must give a reply.
    assert (await app.call([b"123456", b"78901"])).status == 413
    assert (await app.call(b"1234567890")).json == {"run": 1}


@one_store
async def test_a_reply_too_large_to_keep_is_sent_whole_and_not_run_again(new_app):
    app = new_app(max_reply_bytes=3)

    assert (await app.call()).json == {"run": 1}
    assert ((await app.call()).status, len(app.runs)) == (410, 1)


@one_store
async def test_a_form_may_be_repeated_with_a_new_boundary(new_app):
    app = new_app()

    async def upload(boundary, text):
        body = f'--{boundary}\r\nContent-Disposition: form-data; name="a"\r\n\r\n{text}\r\n--{boundary}--\r\n'
        return await app.call(body.encode(), headers=[("content-type", f"multipart/form-data; boundary={boundary}")])

    assert (await upload("x1", "a")).json == (await upload("y22", "a")).json == {"run": 1}
    assert (await upload("x1", "b")).status == 422


@one_store
@pytest.mark.parametrize(
    ("hashing", "stored", "other_pin"),
    [
        (Hashing(), "53107a6e075349de9ffefb09d3fcdba658e81ce499b513c4c59ed52bff474611", 422),
        (Hashing(salted=True), "976a18986b481dbe5ff6430974f70a325207eda76fdeb466b2127e074abe5c2c", 422),
        (Hashing(only=["a"]), "015abd7f5cc57a2dd94b7590f04ad8084273905ee33ec5cebeae62276a97f862", 201),
    ],
    ids=["plain", "salted", "only"],
)
async def test_the_hashes_that_earlier_versions_stored_still_match(new_app, redis, hashing, stored, other_pin):
    app = new_app(hashing=lambda request: hashing)

    await app.call(b'{"pin": 1234, "a": 1}')

    slot = "e938e39b31ddc5aea0e259a17de8c80b93bb982583774479c026de33ae1372ca"
    assert await redis.call("HGET", f"risiti:idempotency:{slot}", "fingerprint") == stored.encode()
    assert ((await app.call(b'{"pin": 5678, "a": 1}')).status, len(app.runs)) == (other_pin, 1)


@one_store
async def test_the_options_that_decide_a_reply_are_asked(new_app):
    def check_replay(request, reply):
        raise Forbidden(f"{request.url.path} answered {reply.status}.")

    def refuse(refusal):
        return Reply.problem(418, "teapot", refusal.detail)

    app = new_app(check_replay=check_replay, refuse=refuse)
    first, again = await app.call(), await app.call()

    assert (first.status, again.status, again.json["detail"]) == (201, 418, "/charges answered 201.")


@one_store
async def test_an_upload_reaches_the_app_whole_and_is_not_copied(new_app):
    app, pieces = new_app(), [b"[", *[json.dumps("x" * 65533).encode() + b","] * 320, b"1]"]

    tracemalloc.start()
    first = await app.call(pieces)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < sum(map(len, pieces)) / 4
    assert app.digest.digest() == hashlib.sha256(b"".join(pieces)).digest()
    assert (await app.call(b"".join(pieces))).body == first.body
    assert (await app.call([*pieces[:-1], b"2]"])).status == 422


async def test_a_database_that_is_not_there_is_a_refusal(tmp_path):
    store = PostgresStore(f"postgresql:///absent?host={tmp_path}")
    with pytest.raises(Unavailable):
        await store.claim(Claim("s", "f", "1", 1, 2))
    await store.close()
