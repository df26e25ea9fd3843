"""The scenarios that every rail passes against its simulator."""

import pytest
from yarl import URL

from risiti.common.money import Money
from risiti.rails.registry import RAILS
from risiti.testing.sandbox.server import SIMULATORS
from risiti.testing.sandbox.simulator import Simulator
from tests.support.merchant import send
from tests.support.rails import COLLECTING, HOSTED

TAKING_DEPOSITS = [kind.provider for kind in SIMULATORS if kind.deposit is not Simulator.deposit]


@pytest.fixture(params=COLLECTING)
async def connection(request, merchant):
    return await merchant.connect(request.param)


def test_every_rail_has_a_simulator():
    assert {kind.provider for kind in SIMULATORS} == set(RAILS)


async def test_a_payment_reported_many_times_in_any_order_is_booked_once(world, merchant, connection):
    payment = await connection.pay(order="A-1")
    connection.simulator.plan.copies, connection.simulator.plan.reorder = 4, True

    connection.simulator.approve(connection.charges[0])
    await world.until_idle()

    (receipt,), (moved,), asked = await merchant.all("receipts"), connection.money, connection.simulator.amount_minor
    assert (receipt["number"], receipt["amount_minor"], receipt["payment"]) == (moved.number, asked, payment["id"])
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await merchant.event_types()).count("order.paid") == 1
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("provider", TAKING_DEPOSITS)
async def test_money_that_comes_unasked_is_booked_once(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.copies, paid = 3, connection.simulator.amount_minor * 5 // 2

    moved = await connection.simulator.deposit(connection.account, paid, "9900000001")
    await world.until_idle()

    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], receipt["amount_minor"], receipt["currency"]) == (moved.number, paid, moved.currency)


async def test_polling_finds_a_payment_whose_callback_was_dropped(world, merchant, connection):
    payment = await connection.pay(order="A-1")
    connection.simulator.plan.drop = 1
    await world.advance(seconds=6)
    assert (await merchant.fresh("payments", payment))["status"] == "processing"

    connection.simulator.approve(connection.charges[0])
    await world.advance(minutes=1)
    can_be_asked = connection.simulator.answers_queries
    assert (await merchant.fresh("payments", payment))["status"] == ("completed" if can_be_asked else "processing")

    for callback in connection.simulator.callbacks:  # They turn up after all.
        await connection.simulator.send(callback)
    await world.until_idle()
    assert [receipt["number"] for receipt in await merchant.all("receipts")] == [connection.money[0].number]
    assert (await merchant.event_types()).count("order.paid") == 1


async def test_a_decline_is_fit_to_show_and_a_late_success_still_wins(world, merchant, connection):
    payment = await connection.pay(order="A-1")

    connection.simulator.decline(connection.charges[0])
    await world.advance(minutes=1)
    declined = await merchant.fresh("payments", payment)
    # A hosted page stays open for another try.
    assert declined["status"] in (("failed", "processing") if payment["checkout_url"] else ("failed",))
    failure = declined["failure"]
    assert (failure["class"], failure["message"][0].isupper(), failure["message"][-1]) == ("decline", True, ".")
    assert (await connection.view())["last_failure"] is None

    await world.advance(hours=2)
    connection.simulator.approve(connection.charges[0])
    await world.until_idle()
    paid = await merchant.fresh("payments", payment)
    assert (paid["status"], paid["late"], paid["failure"]) == ("completed", True, None)
    assert [order["status"] for order in await merchant.all("orders")] == ["paid"]


async def test_a_lost_reply_causes_no_second_charge(world, merchant, connection):
    connection.simulator.plan.request = "cut"
    payment = await merchant.post("/v1/payments", connection.form(order="A-1"), key="k")
    connection.simulator.plan.request = "answer"

    assert (await merchant.post("/v1/payments", connection.form(order="A-1"), key="k"))["id"] == payment["id"]
    await world.advance(seconds=30)
    (charge,) = connection.charges
    if connection.simulator.provider in HOSTED:
        assert payment["status"] == "abandoned"
        assert (await connection.pay(order="A-1"))["checkout_url"]
    else:
        assert (payment["status"], payment["outcome_unknown"]) == ("processing", True)
        connection.simulator.approve(charge)
        assert not (await merchant.becomes("payments", payment, "completed"))["outcome_unknown"]


async def test_an_outage_opens_the_breaker_and_recovery_closes_it(world, merchant, connection):
    connection.simulator.plan.request = "outage"
    replies = [await merchant.request("POST", "/v1/payments", connection.form()) for _ in range(6)]
    assert [reply.status for reply in replies] == [201] * 5 + [503]
    assert (await connection.view())["last_failure"]["class"] in ("provider", "unknown")

    connection.simulator.plan.request = "answer"
    await world.advance(seconds=61)
    assert ((await connection.pay())["status"], (await connection.view())["breaker"]) == ("processing", "closed")


async def test_wrong_credentials_fail_the_payment_and_the_check(merchant, connection):
    assert (await merchant.post(f"/v1/connections/{connection.id}/check"))["ok"]
    assert connection.charges == []
    shown = (await connection.view())["details"]
    spoilt = {name: f"{value}wrong" for name, value in connection.credentials.items() if name not in shown}
    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": spoilt})

    assert not (await merchant.post(f"/v1/connections/{connection.id}/check"))["ok"]
    payment = await connection.pay()
    assert (payment["status"], payment["failure"]["class"], connection.simulator.charges) == ("failed", "config", {})
    assert not [secret for secret in spoilt.values() if secret in str(payment)]
    assert "connection.misconfigured" in await merchant.event_types()


@pytest.mark.settings(worker=False)
async def test_a_wrong_url_or_signature_books_nothing(world, merchant, connection):
    await connection.pay()
    connection.simulator.plan.drop = 1
    connection.simulator.approve(connection.charges[0])
    assert connection.simulator.callbacks

    for callback in connection.simulator.callbacks:
        secret = URL(callback.url).parts[3]
        forgeries = [(callback.url.replace(secret, "0" * 32), callback.headers)]
        if signatures := callback.headers.keys() - {"Content-Type"}:
            forgeries.append((callback.url, dict.fromkeys(signatures, "0" * 64)))
            if not connection.simulator.may_omit_signature:
                forgeries.append((callback.url, {}))
        for url, headers in forgeries:
            assert (await send(world.http, "POST", url, data=callback.body, headers=headers)).status == 401

    assert (await merchant.all("notices"), (await connection.view())["last_failure"]) == ([], None)


async def test_amounts_are_exact_or_refused_clearly(world, merchant, connection):
    simulator = connection.simulator
    own = [(simulator.amount_minor, simulator.currency), (simulator.amount_minor + 1, simulator.currency)]
    for minor, currency in [*own, (6999, "NGN"), (5001, "XOF"), (5001, "RWF"), (1100, "KES"), (1050, "KES")]:
        form = connection.form(minor, currency=currency, phone=simulator.payer_in(currency))
        reply, units = await merchant.request("POST", "/v1/payments", form), simulator.whole_units_in(currency)
        if currency not in (simulator.currency, *simulator.other_currencies):
            assert (reply.status, reply.json["errors"][0]["field"]) == (422, "currency")
        elif units and Money(minor, currency).major % 1:
            assert (reply.status, f"whole {units}" in reply.json["detail"]) == (422, True)
        else:
            charge = connection.charges[-1]
            assert (charge.amount_minor, charge.currency) == (minor, currency)
            connection.simulator.approve(charge)
            await merchant.becomes("payments", reply.json, "completed")

    booked = [(receipt["amount_minor"], receipt["currency"]) for receipt in await merchant.all("receipts")]
    assert booked == [(moved.amount_minor, moved.currency) for moved in connection.money] != []


@pytest.mark.parametrize("provider", HOSTED)
async def test_a_fee_borne_by_the_payer_is_no_overpayment(world, merchant, provider):
    connection, customer = await merchant.connect(provider), await merchant.customer("AB102")
    connection.simulator.plan.payer_bears_fee = True
    payment = await connection.pay(order="A-1", customer="AB102")

    connection.simulator.approve(connection.charges[0])
    await merchant.becomes("payments", payment, "completed")

    (receipt,), (moved,), (order,) = await merchant.all("receipts"), connection.money, await merchant.all("orders")
    asked = connection.simulator.amount_minor
    assert receipt["amount_minor"] == moved.amount_minor == asked + receipt["surcharge_minor"] > asked
    assert (order["paid_minor"], await merchant.credit(customer, moved.currency)) == (asked, 0)
    assert await merchant.open_reviews() == []
