"""Money that looks alike is never booked twice, nor given to the wrong payment, without a review."""

import pytest

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from tests.support.money_out import pay_out


@pytest.fixture
async def till(merchant):
    await merchant.customer("AB102")
    await merchant.customer("AB103")
    connection = await merchant.connect(credentials={"till_number": "5550001"})
    connection.simulator.plan.drop = 1
    return connection


async def paid_and_queried(till, **more):
    payment = await till.pay(**more)
    till.simulator.approve(till.charges[-1])
    await till.merchant.post(f"/v1/payments/{payment['id']}/refresh")
    return payment


async def lookalikes(merchant):
    return await merchant.all("reviews", status="open", kind="lookalike")


@pytest.mark.settings(worker=False)
async def test_not_the_same_speaks_only_of_the_receipt_that_the_review_names(merchant, till):
    await paid_and_queried(till, customer="AB102")
    await till.confirm("UAA1000001", 1000, "")  # A walk-in.
    (review,) = await lookalikes(merchant)
    await till.confirm(till.money[0].number, 1000, "")  # The push's own money.

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "not_the_same"})  # True.

    push, own, _ = await merchant.all("receipts")
    assert (own["id"], push["id"]) in [(each["receipt"], each["lookalike"]) for each in await merchant.open_reviews()]


async def test_a_clerks_code_on_a_till_is_questioned_once_its_true_time_is_known(world, merchant, till):
    await paid_and_queried(till, customer="AB102")
    await world.advance(minutes=30)
    form = {"amount_minor": 100_000, "currency": "KES", "customer": "AB102", "mpesa_code": till.money[0].number}
    await merchant.request("POST", "/v1/receipts", form)

    await merchant.post(f"/v1/connections/{till.id}/reconcile")
    await world.advance(hours=3)

    seen = len(await merchant.all("receipts")), [each["summary"] for each in await merchant.open_reviews()]
    assert seen[0] == 1 or await lookalikes(merchant), seen


@pytest.mark.settings(worker=False)
async def test_a_callback_that_disproves_a_clerks_same_money_is_not_ignored(merchant, till):
    await paid_and_queried(till, customer="AB102", order="A")
    other = await till.pay(customer="AB103", order="B")
    await till.confirm("UAA1000002", 1000, "")  # B's money.
    (review,) = await lookalikes(merchant)
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})  # A natural mistake.

    await till.call_back(other, "UAA1000002")

    assert (await merchant.fresh("payments", other))["status"] == "completed" or await merchant.open_reviews()


@pytest.mark.parametrize("word", ["paid", "not_paid"])
async def test_a_statement_row_still_meets_a_payout_that_a_clerk_settled(world, merchant, mpesa, word):
    mpesa.simulator.plan.drop = 1
    payout, sent_at = await pay_out(mpesa, destination={"till": "5550009"}), world.clock.now()
    for _ in range(3):
        await world.advance(minutes=20)
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": word})
    code = mpesa.money[0].number
    row = Movement(
        leg="out",
        keys=(f"mpesa:{code}",),
        amount=Money(300_000, "KES"),
        number=code,
        network="mpesa",
        occurred_at=sent_at,
    )

    await world.engine.books.record(
        [
            ReceivedNotice(
                notice=Notice("row", b"row", row),
                actor=Actor.engine(merchant.tenant.id),
                route="file",
                connection_id=mpesa.id,
            )
        ]
    )

    seen = len(await merchant.all("receipts")), (await merchant.fresh("payouts", payout))["status"]
    assert seen == (1, "completed") or await merchant.open_reviews(), seen
