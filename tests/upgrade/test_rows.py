"""What the released version stored opens whole."""

from zoneinfo import ZoneInfo

from risiti.features.reports import tallies
from risiti.tenants import tenants


async def test_books_keys_and_callback_urls_outlive_the_upgrade(released):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    waiting, order = await mpesa.pay(customer="AB102"), await merchant.order("A-1")
    await mpesa.confirm("UAA1000003", 400, "A-1")

    await released.upgrade()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await mpesa.call_back(waiting, "UAA1000002")
    await mpesa.confirm("UAA1000004", 600, "A-1")

    parts = [each["id"] for each in await merchant.all("receipts", order="A-1")]
    assert len(parts) == 2 and (await merchant.fresh("orders", order))["receipts"] == parts
    assert await merchant.credit(customer) == 200_000
    assert (await merchant.fresh("payments", waiting))["status"] == "completed"


async def test_a_review_that_was_answered_stays_answered(released):
    merchant = await released.merchant()
    await merchant.customer("AB102")
    mpesa = await merchant.connect()
    for shillings in (1000, 1250):
        await mpesa.confirm("UAA1000001", shillings, "AB102")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})

    await released.upgrade()
    await mpesa.confirm("UAA1000001", 1250, "AB102")
    assert await merchant.open_reviews() == []
    await mpesa.confirm("UAA1000001", 1300, "AB102")
    assert [each["kind"] for each in await merchant.open_reviews()] == ["amount_differs"]


async def test_credit_periods_and_totals_carry_on_and_nobody_is_told_twice(released):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    await mpesa.confirm("UAA1000001", 300, "AB102")  # From before any subscription, so nobody is told of it.
    form = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P30D"}
    plan = await merchant.post("/v1/plans", form)
    subscription = await merchant.post("/v1/subscriptions", {"customer": customer["id"], "plan": plan["id"]})
    await mpesa.confirm("UAA1000002", 1100, "AB102")
    await merchant.becomes("subscriptions", subscription, "active")

    world = await released.upgrade()
    assert await merchant.credit(customer) == 40_000
    await mpesa.confirm("UAA1000003", 700, "AB102")
    await world.until_idle()

    told = [event["data"] for event in await merchant.all("events", type="receipt.settled")]
    assert [(each["number"], each["periods"], each["credit_minor"]) for each in told] == [
        ("UAA1000002", 1, 40_000),
        ("UAA1000003", 1, 10_000),
    ]
    tenant = await tenants.get(world.db, merchant.tenant.id)
    await world.engine.books.fold_tallies(tenant.id, ZoneInfo(tenant.time_zone))
    assert (await tallies.totals(world.db, tenant, world.clock.now(), 7)).collected_minor == 210_000


async def test_a_review_keeps_its_reason_when_the_amount_is_corrected(released):
    merchant = await released.merchant()
    mpesa = await merchant.connect()
    for shillings in (450, 540):
        await mpesa.confirm("UAA1000001", shillings, "NOBODY")

    await released.upgrade()
    reviews = {each["kind"]: each for each in await merchant.open_reviews()}
    said = 'of receipt UAA1000001 was left with no owner, because no customer or order has the reference "NOBODY".'
    assert reviews["unmatched"]["summary"] == f"KES 450.00 {said}"
    await merchant.post(f"/v1/reviews/{reviews['amount_differs']['id']}/resolve", {"action": "use_other_amount"})
    assert (await merchant.fresh("reviews", reviews["unmatched"]))["summary"] == f"KES 540.00 {said}"
