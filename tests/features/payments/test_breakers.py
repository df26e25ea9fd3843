import asyncio
from datetime import timedelta

import pytest

from tests.support import bodies
from tests.support.helpers import eventually

pytestmark = pytest.mark.settings(worker=False)


async def breaker(connection):
    return (await connection.view())["breaker"]


async def try_to_pay(connection, via=None, **options):
    return await (via or connection.merchant).request("POST", "/v1/payments", connection.form(), **options)


async def break_it(connection):
    connection.simulator.plan.request = "outage"
    for _ in range(5):
        assert await breaker(connection) == "closed"
        await connection.pay()
    assert await breaker(connection) == "open"


async def test_wrong_pins_and_slow_payers_leave_it_closed(world, merchant, mpesa):
    slow = await mpesa.pay()
    mpesa.simulator.plan.payer, mpesa.simulator.plan.decline_code = "declines", "2001"
    await asyncio.gather(*(mpesa.pay() for _ in range(50)))
    await world.until_idle()
    assert len(await merchant.all("payments", status="failed")) == 50
    assert await breaker(mpesa) == "closed"

    for _ in range(20):
        assert (await merchant.post(f"/v1/payments/{slow['id']}/refresh"))["status"] == "processing"

    view = await mpesa.view()
    assert (view["breaker"], view["last_failure"]) == ("closed", None)


async def test_an_outage_opens_it_for_one_connection_in_every_process_until_a_probe_passes(world, merchant, mpesa):
    elsewhere = merchant.via((await world.process("serve", "--port", 0, "--no-worker")).url)
    others = [await merchant.connect("mpesa"), await (await world.merchant()).connect("mpesa")]
    earlier = await mpesa.pay()
    await break_it(mpesa)
    mpesa.simulator.plan.request = "answer"

    for caller in (merchant, elsewhere):
        refused = await try_to_pay(mpesa, caller, key="kept")
        assert (refused.status, 0 < int(refused.headers["Retry-After"]) <= 60) == (503, True)
    assert [(await connection.pay())["status"] for connection in others] == ["processing"] * 2
    await mpesa.call_back(earlier, "UAA1000001")
    assert (await merchant.fresh("payments", earlier))["status"] == "completed"
    assert (await breaker(mpesa), len(mpesa.charges)) == ("open", 1)

    await world.advance(seconds=61)
    assert await breaker(mpesa) == "half_open"
    assert (await try_to_pay(mpesa, key="kept")).status == 201
    assert (await try_to_pay(mpesa, elsewhere)).status == 201
    assert await breaker(mpesa) == "closed"
    assert (await merchant.event_types()).count("connection.breaker_opened") == 1


async def test_attention_says_that_payments_are_refused_only_while_they_are(world, merchant):
    async def said():
        items = (await merchant.get("/v1/attention"))["data"]
        return " ".join(each["summary"] for each in items if each["kind"] != "connection.no_notice")

    connection = await merchant.connect("flutterwave")
    await break_it(connection)
    assert "are refused" in await said()
    world.clock.advance(timedelta(seconds=61))
    assert "The next payment on it will be tried" in await said()

    connection.simulator.plan.request = "answer"
    await merchant.post(f"/v1/connections/{connection.id}/reconcile", {})
    assert "Flutterwave" not in await said()


async def test_one_probe_gets_through_and_its_failure_opens_it_again(world, mpesa):
    await break_it(mpesa)
    await world.advance(seconds=61)
    mpesa.simulator.plan.request = "hang"

    tries = [asyncio.create_task(try_to_pay(mpesa)) for _ in range(8)]
    await eventually(lambda: mpesa.simulator.hanging and sum(each.done() for each in tries) == 7)
    mpesa.simulator.plan.request = "answer"

    assert sorted(reply.status for reply in await asyncio.gather(*tries)) == [201] + [503] * 7
    assert (await breaker(mpesa), len(mpesa.charges)) == ("open", 1)


async def test_failing_queries_do_not_keep_the_probe_out(world, merchant, mpesa):
    earlier = await mpesa.pay()
    await break_it(mpesa)
    await world.advance(seconds=61)

    assert (await merchant.request("POST", f"/v1/payments/{earlier['id']}/refresh")).status == 502
    mpesa.simulator.plan.request = "answer"

    assert (await try_to_pay(mpesa)).status == 201


@pytest.mark.settings(worker=True)
async def test_polling_closes_it_with_no_new_payment(world, mpesa):
    await mpesa.pay()
    mpesa.simulator.plan.request = "outage"
    for _ in range(5):
        await world.advance(seconds=61)
    assert await breaker(mpesa) == "open"

    mpesa.simulator.plan.request = "answer"
    await world.advance(seconds=61)

    assert await breaker(mpesa) == "closed"


async def test_accepted_prompts_that_all_fail_open_it_with_one_alert(world, merchant, mpesa):
    plan = mpesa.simulator.plan
    plan.payer, plan.decline_code, plan.copies = "declines", "2002", 3
    for _ in range(5):
        assert await breaker(mpesa) == "closed"
        await mpesa.pay()
        await world.until_idle()

    assert await breaker(mpesa) == "open"
    assert (await merchant.event_types()).count("connection.misconfigured") == 1
    mended = await merchant.patch(f"/v1/connections/{mpesa.id}", {"credentials": {"till_number": "5500100"}})
    assert (mended["breaker"], mended["last_failure"]) == ("closed", None)


async def test_malformed_callbacks_count_only_when_authentic(paystack):
    for number in range(5):
        body = bodies.charge_success(f"ref-{number}", "lots")
        assert (await paystack.hook(body, headers={"x-paystack-signature": "00"})).status == 401
    assert await breaker(paystack) == "closed"

    for number in range(5):
        assert (await paystack.hook(bodies.charge_success(f"ref-{number}", "lots"))).status == 200
    assert await breaker(paystack) == "open"


async def test_a_malformed_confirmation_at_a_paybill_says_nothing_of_its_prompts(merchant, mpesa):
    for number in range(5):
        assert (await mpesa.hook({"TransID": f"UAA100000{number}"})).status == 200

    assert [each["kind"] for each in await merchant.all("reviews")] == ["unreadable"] * 5
    assert ((view := await mpesa.view())["breaker"], view["last_failure"]) == ("closed", None)
