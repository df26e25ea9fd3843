"""A 4xx to the first send, which a proxy or the provider itself can give for a payout that was made."""

from datetime import timedelta

import pytest

from risiti.app import working
from tests.support.money_out import SENDING, assert_books_agree, paid_in, pay_out, wait_out

every_rail = pytest.mark.parametrize("provider", SENDING)


def refuse_every_payout(connection, monkeypatch):
    """The simulator answers 400, and makes nothing."""

    def refuse(**fields):
        raise ValueError("not today")

    monkeypatch.setattr(connection.simulator, "open_payout", refuse)


async def sends_of(merchant, payout):
    return [change["after"] for change in await merchant.all("audit", subject=payout["id"])].count("about to send")


@every_rail
async def test_a_payout_that_was_paid_despite_a_4xx_never_fails(world, merchant, provider):
    connection = await merchant.connect(provider)
    plan = connection.simulator.plan
    plan.request, plan.drop = "deny", 1
    payout = await pay_out(connection)
    await world.until_idle()

    plan.request, plan.drop = "answer", 0
    await wait_out(world, rounds=2)

    assert await merchant.event_types() == ["receipt.recorded", "payout.completed"]
    assert (len(connection.money), await sends_of(merchant, payout)) == (1, 1)
    await assert_books_agree(connection)


@pytest.mark.parametrize("provider", ["paystack", "flutterwave", "monnify"])
async def test_a_refund_that_was_paid_despite_a_4xx_never_fails(world, merchant, provider):
    connection = await merchant.connect(provider)
    receipt = await paid_in(connection)
    connection.simulator.plan.request, connection.simulator.plan.drop = "deny", 1

    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await wait_out(world, rounds=2)

    assert (await merchant.fresh("refunds", refund))["status"] == "completed"
    assert "payout.failed" not in await merchant.event_types()
    await assert_books_agree(connection)


@every_rail
@pytest.mark.settings(worker=False)
async def test_another_worker_confirms_a_refusal_and_does_not_resend(world, merchant, provider, monkeypatch):
    connection = await merchant.connect(provider)
    refuse_every_payout(connection, monkeypatch)
    payout = await pay_out(connection)
    async with working(world.engine) as world.worker:
        await world.until_idle()
    world.worker = None
    monkeypatch.undo()  # A resend would now be paid.

    world.clock.advance(timedelta(seconds=6))
    await merchant.post(f"/v1/payouts/{payout['id']}/refresh")  # Too soon to prove anything.
    await world.until_idle()
    assert (await merchant.fresh("payouts", payout))["status"] == "processing"
    async with working(world.engine) as world.worker:
        await wait_out(world, rounds=2)
    world.worker = None

    failed = await merchant.fresh("payouts", payout)
    assert (failed["status"], failed["failure"]["code"]) == ("failed", "http_400")
    assert (connection.money, await sends_of(merchant, payout)) == ([], 1)
    assert [entry["memo"] for entry in await merchant.all("entries")] == ["reserved", "released"]


@every_rail
async def test_a_refusal_that_cannot_be_confirmed_goes_to_a_person(world, merchant, provider, monkeypatch):
    connection = await merchant.connect(provider)
    refuse_every_payout(connection, monkeypatch)
    payout = await pay_out(connection)
    await world.until_idle()

    connection.simulator.plan.request = "outage"
    await wait_out(world, rounds=2)
    await wait_out(world, rounds=2, seconds=1000)

    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["payout"]) == ("payout_unknown", payout["id"])
    assert "refused" in review["summary"]
    assert await sends_of(merchant, payout) == 1


async def test_a_refusal_that_daraja_documents_fails_the_payout_at_once(world, merchant):
    connection = await merchant.connect("mpesa", credentials={"max_shillings": 2_000_000})

    payout = await pay_out(connection, 100_000_000)  # More digits than Daraja takes.
    await world.until_idle()

    failed = await merchant.fresh("payouts", payout)
    assert (failed["status"], failed["failure"]["code"]) == ("failed", "400.002.02")
