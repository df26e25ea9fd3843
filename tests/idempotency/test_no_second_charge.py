"""Repeats, rivals and crashes, whatever becomes of Redis midway."""

import asyncio
import json

import pytest

from tests.support.forking import python
from tests.support.helpers import eventually
from tests.support.processes import Process, environment


@pytest.fixture(params=["off", "on", "flush", "kill", "freeze"])
def fate(request):
    return request.param


@pytest.fixture
def more_settings(fate, redis):
    return {} if fate == "off" else {"redis_url": redis.url}


@pytest.fixture
def midway(fate, redis):
    async def strike():
        if fate not in ("off", "on"):
            await getattr(redis, fate)()

    return strike


def pay(merchant, form, key):
    return merchant.request("POST", "/v1/payments", form, key=key)


async def test_a_hundred_copies_over_two_processes_make_one_call(world, merchant, mpesa, paystack, midway):
    other = merchant.via((await world.process()).url)
    connections, copies = {"prompt": mpesa, "checkout": paystack}, {}
    for key, connection in connections.items():
        connection.simulator.plan.reply_seconds = 0.3
        copies[key] = asyncio.gather(*(pay(each, connection.form(order=key), key) for each in [merchant, other] * 50))
    await eventually(lambda: mpesa.charges or paystack.charges)
    await midway()

    for key, connection in connections.items():
        replies, form = await copies[key], connection.form(order=key)
        assert {(reply.status, reply.body) for reply in replies} == {(201, replies[0].body)}
        assert sum("Idempotent-Replayed" not in reply.headers for reply in replies) == 1
        assert (replies[0].json["status"], replies[0].json["outcome_unknown"]) == ("processing", False)

        connection.simulator.approve(connection.charges[0])
        await merchant.becomes("payments", replies[0].json, "completed")
        reordered = json.dumps(dict(reversed(form.items())), indent=2)
        as_json = {"Content-Type": "application/json"}
        again = await other.request("POST", "/v1/payments", data=reordered, key=f'"{key}"', headers=as_json)
        changed = await pay(other, form | {"amount_minor": 500}, key)
        assert (again.body, changed.status, len(connection.charges)) == (replies[0].body, 422, 1)


async def test_two_keys_for_one_order_make_one_payment_and_late_money_is_held(merchant, mpesa, midway):
    form = mpesa.form(order="A-1")

    replies = dict(zip("ab", await asyncio.gather(*(pay(merchant, form, key) for key in "ab")), strict=True))
    won, lost = sorted(replies, key=lambda key: replies[key].status)
    earlier = replies[won].json
    assert (replies[lost].status, replies[lost].json["payment"], len(mpesa.charges)) == (409, earlier["id"], 1)

    await midway()
    later = await merchant.post("/v1/payments", form | {"replace": True}, key=lost)
    await mpesa.call_back(later, "UAA1000001")
    await mpesa.call_back(earlier, "UAA1000002")

    assert [payment["status"] for payment in await merchant.all("payments")] == ["held", "completed"]
    assert [receipt["amount_minor"] for receipt in await merchant.all("receipts")] == [100_000] * 2
    assert (await merchant.event_types()).count("order.paid") == 1


async def test_a_cut_connection_causes_no_second_call(merchant, mpesa, paystack, midway):
    calls = [(mpesa.form(order="A-1"), "prompt"), (paystack.form(order="A-2"), "checkout")]
    mpesa.simulator.plan.request = paystack.simulator.plan.request = "cut"
    prompt, checkout = [(await pay(merchant, *call)).json for call in calls]
    mpesa.simulator.plan.request = paystack.simulator.plan.request = "answer"
    await midway()

    assert [(await pay(merchant, *call)).json for call in calls] == [prompt, checkout]
    assert (prompt["status"], prompt["outcome_unknown"], checkout["status"]) == ("processing", True, "abandoned")
    assert (len(mpesa.charges), len(paystack.charges)) == (1, 1)
    mpesa.simulator.approve(mpesa.charges[0])
    await merchant.becomes("payments", prompt, "completed")
    assert (await paystack.pay(order="A-2"))["checkout_url"]


# The real `risiti serve`. It stops a request at the commit just before, or just after, its call to the provider.
_STOPPING_SERVER = """
import asyncio, sys
from risiti.cli import main
from risiti.features.payments import payments

about_to_send, sent, orders = payments.about_to_send, payments.sent, {}

async def stop_if(moment, id):
    if orders[id].startswith(moment):
        print("stopped", flush=True)
        await asyncio.Event().wait()

async def before(batcher, actor, payment):
    orders[payment.id] = payment.order_reference
    await stop_if("before", payment.id)
    return await about_to_send(batcher, actor, payment)

async def after(batcher, actor, id, started):
    await stop_if("after", id)
    return await sent(batcher, actor, id, started)

payments.about_to_send, payments.sent = before, after
sys.argv[1:] = ["serve", "--port", "0", "--no-worker"]
main()
"""


@pytest.mark.parametrize("fate", ["off", "on", "kill"])
@pytest.mark.settings(worker=False)
async def test_a_process_killed_before_during_or_after_the_call(world, merchant, mpesa, paystack, midway):
    connections, moments = {"prompt": mpesa, "checkout": paystack}, ["before", "after", "during"]
    forms = {
        f"{moment} {style}": connection.form(100_000 + 100 * number, order=f"{moment} {style}")
        for number, moment in enumerate(moments)
        for style, connection in connections.items()
    }
    server = await python("-c", _STOPPING_SERVER, env=environment(**world.settings))
    process = Process(server, (await server.stdout.readline()).decode())
    world.stack.push_async_callback(process.kill)

    def begin(*keys):
        return asyncio.gather(
            *(pay(merchant.via(process.url), forms[key], key) for key in keys), return_exceptions=True
        )

    stopped = begin(*list(forms)[:4])
    for _ in range(4):
        assert await asyncio.wait_for(server.stdout.readline(), 30) == b"stopped\n"
    mpesa.simulator.plan.request = paystack.simulator.plan.request = "hang"
    hanging = begin(*list(forms)[4:])
    await eventually(lambda: mpesa.simulator.hanging and paystack.simulator.hanging)
    await process.kill()
    assert all(isinstance(reply, Exception) for reply in [*await stopped, *await hanging])
    assert (len(mpesa.charges), len(paystack.charges)) == (2, 2)
    mpesa.simulator.plan.request = paystack.simulator.plan.request = "answer"
    await midway()

    assert (await pay(merchant, mpesa.form(), "before prompt")).status == 422
    retries = await asyncio.gather(*(merchant.post("/v1/payments", form, key=key) for key, form in forms.items()))

    assert {payment["order"]: (payment["status"], payment["outcome_unknown"]) for payment in retries} == {
        "before prompt": ("processing", False),
        "before checkout": ("processing", False),
        "after prompt": ("processing", True),
        "after checkout": ("abandoned", True),
        "during prompt": ("processing", True),
        "during checkout": ("abandoned", True),
    }
    for connection in connections.values():
        assert sorted(charge.amount_minor for charge in connection.charges) == [100_000, 100_100, 100_200]
    for key in ("after checkout", "during checkout"):
        assert (await merchant.post("/v1/payments", forms[key]))["checkout_url"]
    for charge in [*mpesa.charges, *paystack.charges[2:]]:
        world.sandbox.simulators["mpesa" if charge in mpesa.charges else "paystack"].approve(charge)
    await world.until_idle()
    assert [order["status"] for order in await merchant.all("orders")] == ["paid"] * 6
    assert len(await merchant.all("receipts")) == 6
