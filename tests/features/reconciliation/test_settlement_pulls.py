"""Settlements and top-ups that no webhook brings: the pull that finds them, and what it costs."""

import pytest

from risiti.rails.calls import misconfigured
from risiti.rails.monnify import settlements as monnify_settlements
from risiti.rails.paystack import own_money as paystack_own_money
from tests.support.gateways import pull

GATEWAYS = ["paystack", "flutterwave", "monnify"]


async def deposits(connection, count):
    made = [await connection.simulator.deposit(connection.account, 100_000 + 700 * n, "AB1") for n in range(count)]
    await connection.merchant.world.until_idle()
    return made


async def statuses(merchant):
    await merchant.world.until_idle()
    return [(each["amount_minor"], each["status"]) for each in await merchant.all("settlements")]


def counting(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or real(*args))
    return calls


@pytest.mark.parametrize("provider", GATEWAYS)
@pytest.mark.parametrize("how", ["leave_out", "short_by"])
async def test_a_pulled_settlement_that_is_short_names_the_payment(merchant, provider, how):
    connection = await merchant.connect(provider)
    unpaid = (await deposits(connection, 21 if how == "short_by" else 3))[1]  # More than a page of them.
    connection.simulator.plan.drop = 1
    settled = connection.simulator.settle(connection.account, **{how: [unpaid.number]})

    await pull(connection)

    assert await statuses(merchant) == [(settled.amount_minor, "short")]
    (item,) = [each for each in (await merchant.get("/v1/attention"))["data"] if each["kind"] == "settlement.short"]
    assert unpaid.number in item["summary"]


async def test_one_that_is_withheld_for_longer_than_a_pull_looks_back_is_booked_when_released(world, merchant):
    connection = await merchant.connect("flutterwave")
    await deposits(connection, 1)
    settled = connection.simulator.settle(connection.account, withhold=True)
    await pull(connection)
    assert await statuses(merchant) == [(settled.amount_minor, "withheld")]

    await world.db.execute("UPDATE pull_cursors SET pulled_until = now() + interval '40 days'")
    await world.advance(days=40)
    connection.simulator.release(settled)
    await pull(connection)

    assert await statuses(merchant) == [(settled.amount_minor, "in_transit")]


async def test_monnifys_lost_webhooks_are_found_behind_an_unsettled_payment_in_few_calls(merchant, monkeypatch):
    connection = await merchant.connect("monnify")
    simulator, asked = connection.simulator, counting(monkeypatch, monnify_settlements, "_detail")
    simulator.plan.drop = 1
    slow, _ = await deposits(connection, 2)
    first = simulator.settle(connection.account, leave_out=[slow.number])
    await deposits(connection, 3)
    second = simulator.settle(connection.account, leave_out=[slow.number])
    await deposits(connection, 16)

    await pull(connection)

    assert [amount for amount, _ in await statuses(merchant)] == [first.amount_minor, second.amount_minor]
    assert len(asked) <= 10


async def test_a_refusal_stops_no_payment_needs_attention_and_is_made_up_for(world, merchant, paystack, monkeypatch):
    async def refuse(*_):
        raise misconfigured("forbidden", "Not for this account.")
        yield

    async def kinds():
        return [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]

    paystack.simulator.plan.drop = 1
    await deposits(paystack, 1)
    settled = paystack.simulator.settle(paystack.account)
    paystack.simulator.top_up(paystack.account, 700_000)
    with monkeypatch.context() as patch:
        patch.setattr(paystack_own_money, "listing", refuse)
        await world.advance(days=4)
        assert (len(await merchant.all("receipts")), await statuses(merchant)) == (1, [])
        assert "reconciliation.settlements" in await kinds()
    listed = counting(monkeypatch, paystack_own_money, "_covered")

    for _ in range(2):
        await world.advance(hours=1)

    assert await statuses(merchant) == [(settled.amount_minor, "in_transit"), (700_000, "in_transit")]
    assert ("reconciliation.settlements" in await kinds(), len(listed)) == (False, 1)


async def test_a_refund_that_paystack_deducts_before_it_pays_it_is_deducted_once(world, merchant, paystack):
    await deposits(paystack, 2)
    paystack.simulator.plan.payout = "waits"
    await merchant.post("/v1/refunds", {"receipt": (await merchant.all("receipts"))[0]["id"], "amount_minor": 30_000})
    await world.until_idle()
    settled = paystack.simulator.settle(paystack.account)
    await pull(paystack)

    paystack.simulator.end_payout(paystack.simulator.payouts[0], "paid")
    await world.advance(hours=1)

    assert (settled.netted_minor, await statuses(merchant)) == (30_000, [(settled.amount_minor, "in_transit")])
    books = (await merchant.get(f"/v1/connections/{paystack.id}/balance"))["books"]
    assert books.get("NGN", 0) == paystack.simulator.balance(paystack.account)["NGN"] == 0


async def test_kopo_kopo_is_subscribed_to_settlements_once_it_is_seen_to_report_here(world, merchant):
    reporting, silent = await merchant.connect("kopokopo"), await merchant.connect("kopokopo", webhooks=False)
    await deposits(reporting, 1)

    await world.advance(hours=1)

    assert silent.simulator.subscriptions == {
        (reporting.account, "settlement_transfer_completed"): reporting.webhook_url
    }
    reporting.simulator.subscriptions.clear()
    await world.advance(hours=1)
    assert reporting.simulator.subscriptions == {}


async def test_a_webhook_that_proves_nothing_is_followed_up_with_no_pull(world, merchant):
    flutterwave, monnify = await merchant.connect("flutterwave"), await merchant.connect("monnify")
    await deposits(monnify, 1)
    monnify.simulator.webhook_style = "unsigned"

    flutterwave.simulator.top_up(flutterwave.account, 300_000)
    monnify.simulator.top_up(monnify.account, 400_000)
    monnify.simulator.settle(monnify.account)

    assert sorted(amount for amount, _ in await statuses(merchant)) == [98_500, 300_000, 400_000]
    assert len(await merchant.all("receipts")) == 1
