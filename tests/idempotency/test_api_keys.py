"""What is particular to keys on Risiti's own API."""

import asyncio
import re

import pytest
from starlette.responses import JSONResponse
from structlog.testing import capture_logs

from risiti.api import server
from risiti.api.admission import Admission
from risiti.api.app import create_api
from risiti.errors import SetupError
from risiti.idempotency.leases import Leases
from risiti.tenants import keys
from tests.support.helpers import eventually
from tests.support.merchant import Merchant
from tests.support.world import open_world

COUNT = "SELECT count(*) FROM risiti_idempotency_keys"


async def test_every_post_reads_the_key(merchant):
    posts = [path for path, methods in create_api().openapi()["paths"].items() if "post" in methods]
    paths = [re.sub(r"\{\w+\}", "x", path) for path in posts if path.startswith("/v1/")]

    found = {(await merchant.request("POST", path, key='"open')).json["type"] for path in paths}

    assert found == {"urn:risiti:idempotency-key-invalid"}


async def test_a_new_api_key_is_replayed_all_but_a_stronger_key(world, merchant, mpesa):
    calls = [
        ("/v1/payments", mpesa.form()),
        ("/v1/keys", {"manage": True}),
        ("/v1/keys", {"payouts": True, "manage": True}),
    ]
    first = [await merchant.post(path, form, key=str(number)) for number, (path, form) in enumerate(calls)]
    calls.append((f"/v1/keys/{first[2]['id']}/rotate", {}))
    first.append(await merchant.post(*calls[3], key="3"))

    async def repeats(api_key):
        other = Merchant(world, merchant.tenant, api_key, world.url)
        replies = [await other.request("POST", path, form, key=str(n)) for n, (path, form) in enumerate(calls)]
        return [reply.json if reply.status == 201 else reply.status for reply in replies]

    assert await repeats(first[1]["api_key"]) == [*first[:2], 403, 403]
    assert await repeats(first[3]["api_key"]) == first
    assert await repeats(first[2]["api_key"]) == [401] * 4


async def test_money_out_is_replayed_only_to_a_key_that_may_send_it(world, merchant):
    listener = server.bind("127.0.0.1", 0)
    strong = merchant.via(server.local_url(listener))
    weak = Merchant(world, merchant.tenant, (await merchant.post("/v1/keys"))["api_key"], strong.url)

    async with server.serving(Admission(JSONResponse({}, 201), world.engine, [], {}), listener):
        for path in ("/v1/payouts", "/v1/refunds"):
            replies = [await each.request("POST", path, key="k") for each in (strong, weak, strong)]
            assert [reply.status for reply in replies] == [201, 403, 201]


async def test_a_reply_that_is_no_json_is_replayed(merchant):
    assert [(await merchant.request("POST", "/v1/keys/", key="k")).status for _ in range(2)] == [307, 307]


async def test_a_refused_request_leaves_its_key_free(world, merchant, mpesa):
    async def status(form):
        return (await merchant.request("POST", "/v1/payments", form, key="k")).status

    assert await status(mpesa.form(1050)) == 422
    mpesa.simulator.plan.request = "outage"
    for _ in range(5):
        await mpesa.pay()
    assert await status(mpesa.form(500)) == 503
    mpesa.simulator.plan.request = "answer"
    await world.advance(seconds=61)

    assert await status(mpesa.form(700)) == 201
    assert [charge.amount_minor for charge in mpesa.charges] == [700]


async def test_a_request_that_tripped_a_bug_can_be_repeated(merchant, monkeypatch):
    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(keys, "create", None)
        assert (await merchant.request("POST", "/v1/keys", {}, key="k")).status == 500
        await eventually(lambda: "request_crashed" in [entry["event"] for entry in logs])

    assert (await merchant.request("POST", "/v1/keys", {}, key="k")).status == 201


@pytest.mark.settings(worker=False)
async def test_keys_last_seven_days_unless_they_moved_money(world, merchant, mpesa):
    issued = await merchant.post("/v1/keys", {}, key="k")
    payment = await merchant.post("/v1/payments", mpesa.form(), key="k")
    await world.db.execute(
        """INSERT INTO risiti_idempotency_keys
           SELECT number, '', NULL, now(), '', now() + interval '7 days' FROM generate_series(1, 1200) AS number"""
    )

    await world.advance(days=6, hours=23)
    assert await merchant.post("/v1/keys", {}, key="k") == issued
    await world.advance(hours=2)

    assert (await merchant.request("POST", "/v1/payments", mpesa.form(500), key="k")).status == 422
    again = await merchant.request("POST", "/v1/payments", mpesa.form(), key="k")
    assert (again.status, again.json, again.headers.getall("Idempotent-Replayed")) == (201, payment, ["true"])
    assert (await merchant.post("/v1/keys", {}, key="k"))["id"] != issued["id"]
    assert (await world.db.fetchval(COUNT), len(mpesa.charges)) == (2, 1)


@pytest.mark.settings(database_pool=2)
async def test_running_and_waiting_requests_hold_no_connection(world, merchant, paystack, monkeypatch):
    waiting, wait = [], Leases._wait
    monkeypatch.setattr(Leases, "_wait", lambda *args: waiting.append(1) or wait(*args))
    paystack.simulator.plan.request = "hang"

    replies = asyncio.gather(*(merchant.post("/v1/payments", paystack.form(), key=str(n % 5)) for n in range(25)))
    await eventually(lambda: (paystack.simulator.hanging, len(waiting)) == (5, 20))
    async with world.db.transaction(), world.db.transaction():
        paystack.simulator.plan.request = "answer"

    assert len({payment["id"] for payment in await replies}) == len(paystack.charges) == 5


async def test_a_duplicate_of_a_hanging_request_is_told_to_retry_and_abandons_nothing(world, merchant, paystack):
    form = paystack.form(reference="R-1")
    paystack.simulator.plan.request = "hang"
    first = asyncio.create_task(merchant.post("/v1/payments", form, key="k"))
    await eventually(lambda: paystack.simulator.hanging)

    duplicates = await asyncio.gather(*(merchant.request("POST", "/v1/payments", form, key=key) for key in "kj"))

    assert [(reply.status, reply.headers["Retry-After"]) for reply in duplicates] == [(409, "1")] * 2
    assert [payment["status"] for payment in await merchant.all("payments")] == ["processing"]
    paystack.simulator.plan.request = "answer"
    assert await first == await merchant.post("/v1/payments", form, key="k")


@pytest.mark.usefixtures("patience")
class TestWithRedis:
    @pytest.fixture
    def more_settings(self, redis):
        return {"redis_url": redis.url}

    async def test_stored_replies_are_encrypted(self, world, merchant, redis):
        issued = await merchant.post("/v1/keys", {}, key="k")

        (name,) = await redis.call("KEYS", "*")
        stored = await world.db.fetchval("SELECT reply FROM risiti_idempotency_keys")
        assert (await redis.call("GET", name)).endswith(stored)
        assert issued["api_key"].encode() not in stored
        assert await merchant.post("/v1/keys", {}, key="k") == issued

    async def test_redis_is_used_again_when_it_comes_back(self, merchant, redis, monkeypatch):
        monkeypatch.setattr("risiti.idempotency.redis._REST_SECONDS", 0.1)
        await redis.kill()
        await merchant.post("/v1/keys")
        await redis.start()

        async def cached():
            await merchant.post("/v1/keys")
            return await redis.call("DBSIZE")

        await eventually(cached)


async def test_a_wrong_redis_url_is_named_and_not_quoted(database_url, tmp_path):
    with pytest.raises(SetupError, match="RISITI_REDIS_URL") as caught:
        async with open_world(database_url=database_url, data_dir=tmp_path, redis_url="hunter2@127.0.0.1"):
            pass
    assert "hunter2" not in str(caught.value)
