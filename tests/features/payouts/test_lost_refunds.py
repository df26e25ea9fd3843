"""A refund that meets an outage cannot be sent again, since the gateway would pay a repeat. It must still end."""

import pytest

from tests.support.gateways import resolve, review_kinds
from tests.support.money_out import assert_books_agree, paid_in


async def refund_in_outage(world, connection, receipt, **more):
    connection.simulator.plan.request = "outage"
    refund = await connection.merchant.post("/v1/refunds", {"receipt": receipt["id"], **more})
    await world.advance(minutes=1)
    assert (await connection.merchant.fresh("payouts", refund))["outcome_unknown"]
    return refund


async def wait_an_hour(world):
    for _ in range(3):
        await world.advance(minutes=20)


@pytest.mark.parametrize(
    ("provider", "afterwards"), [("paystack", "outage"), ("flutterwave", "outage"), ("flutterwave", "answer")]
)
async def test_it_comes_to_review_and_not_paid_frees_its_money(world, merchant, provider, afterwards):
    customer, connection = await merchant.customer("AB102"), await merchant.connect(provider)
    receipt = await paid_in(connection, 500_000, customer="AB102")
    refund = await refund_in_outage(world, connection, receipt)
    connection.simulator.plan.request = afterwards

    await wait_an_hour(world)
    (review,) = await merchant.all("reviews", kind="payout_unknown")
    assert await merchant.credit(customer, "NGN") == 0
    await resolve(merchant, review, "not_paid")

    assert (await merchant.fresh("payouts", refund))["status"] == "failed"
    assert (await merchant.credit(customer, "NGN"), connection.simulator.payouts) == (500_000, [])


async def test_paystacks_list_of_refunds_shows_that_it_was_never_made(world, merchant, paystack):
    receipt = await paid_in(paystack, 500_000)
    refund = await refund_in_outage(world, paystack, receipt)
    paystack.simulator.plan.request = "answer"

    await world.advance(minutes=20)
    assert (await merchant.fresh("payouts", refund))["status"] == "processing"  # The list may lag.
    await wait_an_hour(world)

    assert (await merchant.fresh("payouts", refund))["failure"]["code"] == "never_made"
    assert await merchant.all("reviews") == []
    await merchant.becomes("payouts", await merchant.post("/v1/refunds", {"receipt": receipt["id"]}), "completed")
    await assert_books_agree(paystack)


@pytest.mark.parametrize("doubt", ["its note is lost", "the key is another account's"])
async def test_a_list_that_may_hide_the_refund_fails_nothing(world, merchant, paystack, doubt):
    receipt = await paid_in(paystack, 500_000)
    plan, made = paystack.simulator.plan, paystack.simulator.outgoing.refunds[paystack.account]
    plan.request, plan.payout = "cut", "waits"
    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 100_000})
    await world.until_idle()
    if doubt == "its note is lost":
        next(iter(made.values()))["merchant_note"] = None
    else:
        await merchant.patch(f"/v1/connections/{paystack.id}", {"credentials": paystack.simulator.new_credentials()})

    await wait_an_hour(world)

    assert (await merchant.fresh("payouts", refund))["status"] == "processing"
    assert "payout_unknown" in await review_kinds(merchant)
