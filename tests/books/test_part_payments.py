"""Part payments add up, and a review that asked about too little closes once the rest has come."""

import asyncio

import pytest

from tests.support import bodies
from tests.support.gateways import resolve, review_kinds


@pytest.fixture
async def flutterwave(merchant):
    return await merchant.connect("flutterwave")


async def deposit(connection, *amounts_minor):
    """Transfers to the account that the first checkout shows."""
    for minor in amounts_minor:
        await connection.simulator.deposit(connection.account, minor, connection.charges[0].request["tx_ref"])
        await connection.merchant.world.until_idle()


async def pay_too_little(paystack, **more):
    payment = await paystack.pay(500_000, order="A-1", **more)
    await paystack.hook(bodies.charge_success(paystack.charges[0].request["reference"], 300_000))
    assert await review_kinds(paystack.merchant) == ["payment_held"]
    return payment


async def resting(merchant):
    """What each kind of account holds, leaving out the provider's side."""
    sums = {}
    for entry in await merchant.all("entries"):
        for account, sign in ((entry["credit"], 1), (entry["debit"], -1)):
            kind = account.partition(":")[0]
            sums[kind] = sums.get(kind, 0) + sign * entry["amount_minor"]
    return {kind: minor for kind, minor in sums.items() if minor and kind not in ("provider", "fees", "cash")}


@pytest.mark.parametrize("parts", [(300_000, 200_000), (100_000, 100_000, 300_000)])
@pytest.mark.parametrize(
    ("owner", "account"), [({"order": "A-1"}, "order"), ({"customer": "AB102"}, "customer"), ({}, "sales")]
)
async def test_deposits_that_add_up_complete_their_payment(merchant, flutterwave, owner, account, parts):
    await merchant.customer("AB102")
    payment = await flutterwave.pay(500_000, **owner)

    await deposit(flutterwave, *parts[:-1])
    assert (await merchant.fresh("payments", payment))["status"] == "held"
    await deposit(flutterwave, parts[-1])

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await resting(merchant), await merchant.open_reviews()) == ({account: 500_000}, [])
    assert len(await merchant.all("reviews")) == len(parts) - 1


async def test_deposits_that_come_at_once_add_up_too(world, merchant, flutterwave):
    payment = await flutterwave.pay(500_000)
    reference = flutterwave.charges[0].request["tx_ref"]

    await asyncio.gather(*(flutterwave.simulator.deposit(flutterwave.account, 100_000, reference) for _ in range(5)))

    await merchant.becomes("payments", payment, "completed")
    assert (await resting(merchant), await merchant.open_reviews()) == ({"sales": 500_000}, [])


@pytest.mark.parametrize(("owner", "account"), [({"order": "A-1"}, "order"), ({}, "sales")])
async def test_only_a_surplus_is_left_to_review(merchant, flutterwave, owner, account):
    await flutterwave.pay(500_000, **owner)

    await deposit(flutterwave, 300_000, 300_000)

    assert await resting(merchant) == {account: 500_000, "suspense": 100_000}
    assert await review_kinds(merchant) == ["unmatched"]


@pytest.mark.parametrize("fate", ["taken back", "dismissed", "assigned"])
async def test_a_part_that_has_gone_elsewhere_does_not_count(world, merchant, flutterwave, fate):
    payment, other = await flutterwave.pay(500_000), await merchant.customer("AB102")
    await deposit(flutterwave, 300_000)
    (review,) = await merchant.open_reviews()
    if fate == "taken back":
        flutterwave.simulator.take_back(flutterwave.money[0])
        await world.until_idle()
    elif fate == "dismissed":
        await resolve(merchant, review, "dismiss")
    else:
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": other["id"]})

    await deposit(flutterwave, 200_000)

    assert (await merchant.fresh("payments", payment))["status"] == "held"
    assert (await resting(merchant))["suspense"] == 200_000


@pytest.mark.parametrize("rest", ["checkout", "cash"])
async def test_the_review_closes_however_the_rest_of_the_order_is_paid(world, merchant, paystack, rest):
    short = await pay_too_little(paystack)

    if rest == "cash":
        await merchant.post("/v1/receipts", {"amount_minor": 200_000, "currency": "NGN", "order": "A-1"})
    else:
        await paystack.pay(200_000, order="A-1")
        paystack.simulator.approve(paystack.charges[1])
    await world.until_idle()

    assert (await resting(merchant), await merchant.open_reviews()) == ({"order": 500_000}, [])
    assert (await merchant.fresh("payments", short))["status"] == "held"


async def test_a_short_payment_that_pays_off_its_order_needs_no_review(merchant, flutterwave):
    await flutterwave.pay(500_000, order="A-1")
    await merchant.post("/v1/receipts", {"amount_minor": 100_000, "currency": "NGN", "order": "A-1"})

    await deposit(flutterwave, 400_000)

    assert (await resting(merchant), await merchant.all("reviews")) == ({"order": 500_000}, [])


@pytest.mark.parametrize(("owner", "left"), [({"customer": "AB102"}, []), ({}, ["unmatched"])])
async def test_cancelling_the_order_ends_the_question_of_too_little(merchant, paystack, owner, left):
    await merchant.customer("AB102")
    await pay_too_little(paystack, **owner)
    (order,) = await merchant.all("orders")

    await merchant.post(f"/v1/orders/{order['id']}/cancel")

    assert await review_kinds(merchant) == left


async def test_the_upgrade_closes_the_reviews_of_orders_that_were_paid_since(released):
    merchant = await released.merchant()
    await pay_too_little(await merchant.connect("paystack"))
    await merchant.post("/v1/receipts", {"amount_minor": 200_000, "currency": "NGN", "order": "A-1"})
    assert await review_kinds(merchant) == ["payment_held"]

    await (await released.upgrade()).until_idle()

    assert await merchant.open_reviews() == []
