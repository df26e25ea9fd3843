"""What is particular to money that leaves a Flutterwave account."""

import pytest

from tests.support.money_out import paid_in, pay_out, payout_form


@pytest.fixture
async def connection(merchant):
    return await merchant.connect("flutterwave")


@pytest.fixture
async def receipt(connection):
    return await paid_in(connection, order="A-1")


async def gone(merchant):
    return [each["amount_minor"] for each in await merchant.all("receipts") if each["direction"] == "out"]


async def pull(merchant, connection):
    await merchant.post(f"/v1/connections/{connection.id}/reconcile", {})


async def test_what_flutterwave_would_round_or_refuse_is_refused_first(merchant, connection, receipt):
    replies = [
        await merchant.request("POST", "/v1/payouts", payout_form(connection, amount_minor=500_050)),
        await merchant.request("POST", "/v1/payouts", payout_form(connection, destination={"till": "600200"})),
        await merchant.request("POST", "/v1/refunds", {"receipt": receipt["id"], "amount_minor": 9999}),
    ]

    for reply, words in zip(
        replies, (b"whole NGN", b"only to a bank account", b"no less than NGN 100.00"), strict=True
    ):
        assert (reply.status, words in reply.body) == (422, True)


async def test_an_address_that_is_not_allow_listed_fails_the_payout_with_the_remedy(merchant, connection):
    connection.simulator.outgoing.allow_listed = False

    failed = await merchant.becomes("payouts", await pay_out(connection), "failed")

    assert (failed["failure"]["class"], "IP whitelist" in failed["failure"]["detail"]) == ("config", True)


async def test_a_retry_in_the_dashboard_completes_the_payout_and_the_old_failure_undoes_nothing(
    world, merchant, connection
):
    connection.simulator.plan.payout = "fails"
    payout = await merchant.becomes("payouts", await pay_out(connection), "failed")
    connection.simulator.plan.payout = "pays"

    connection.simulator.outgoing.retry_in_dashboard(connection.simulator.payouts[0])
    await world.until_idle()
    await connection.simulator.send(connection.simulator.callbacks[0])
    await pull(merchant, connection)
    await world.until_idle()

    paid = await merchant.post(f"/v1/payouts/{payout['id']}/refresh")
    assert (paid["status"], paid["late"], len(await merchant.all("receipts"))) == ("completed", True, 1)


async def test_a_transfer_that_fails_after_success_has_come_back(world, merchant, connection):
    payout = await merchant.becomes("payouts", await pay_out(connection), "completed")

    connection.simulator.end_payout(connection.simulator.payouts[0], "returned")
    await world.until_idle()
    await pull(merchant, connection)

    assert (await merchant.fresh("payouts", payout))["status"] == "reversed"
    assert [each["direction"] for each in await merchant.all("receipts")] == ["out", "in"]


async def test_a_refund_whose_reply_was_lost_is_found_by_its_comment(world, merchant, connection, receipt):
    connection.simulator.plan.request, connection.simulator.plan.drop = "cut", 1

    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_050})
    await world.advance(minutes=1)

    assert (await merchant.fresh("refunds", refund))["status"] == "completed"
    assert (await gone(merchant), len(connection.simulator.payouts)) == ([30_050], 1)


@pytest.mark.parametrize(("end", "lost", "order"), [("lost", [100_000], "reversed"), ("won", [], "paid")])
async def test_a_chargeback_is_a_review_until_it_is_lost(world, merchant, connection, receipt, end, lost, order):
    chargeback = connection.simulator.outgoing.open_chargeback(connection.money[0], 100_000)
    await world.until_idle()
    assert ([each["kind"] for each in await merchant.open_reviews()], await gone(merchant)) == (["concern"], [])

    connection.simulator.outgoing.move_chargeback(connection.money[0], chargeback, end)
    await world.until_idle()
    await pull(merchant, connection)

    assert (await gone(merchant), (await merchant.all("orders"))[0]["status"]) == (lost, order)


@pytest.mark.parametrize("provider", ["flutterwave", "paystack"])
async def test_a_dispute_lost_before_the_books_began_is_not_booked(world, merchant, provider):
    simulator = world.sandbox.simulators[provider]
    credentials, outgoing = simulator.new_credentials(), simulator.outgoing
    paid = await simulator.deposit(simulator.account_of(credentials), 100_000, "9900000001")
    if provider == "paystack":
        outgoing.resolve_dispute(paid, outgoing.open_dispute(paid, 100_000), "merchant-accepted")
    else:
        outgoing.move_chargeback(paid, outgoing.open_chargeback(paid, 100_000), "lost")
    await world.advance(days=20)

    await pull(merchant, await merchant.connect(provider, credentials=credentials))

    assert (await merchant.all("receipts"), await merchant.open_reviews()) == ([], [])
