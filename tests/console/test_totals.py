"""The overview's figures, and the dates and totals of the lists."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from risiti.features.reports import sums, tallies
from risiti.infra.db import Paging
from risiti.tenants import tenants
from tests.support.console import signed_in
from tests.support.corrections import enter, reverse, void


async def share_a_paybill(merchant):
    """1,000 is ours, 90,000 is filed as another system's, and 300 is set aside by a clerk."""
    await merchant.customer("AB102")
    shared, own = await merchant.connect(shared=True), await merchant.connect()
    await shared.confirm("UAA1000001", 1000, "AB102")
    await shared.confirm("UAA1000002", 90_000, "THEIRS")
    await own.confirm("UAA1000003", 300, "TYPO")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})
    return shared


async def look_up_lost_money(connection):
    connection.simulator.plan.drop = 1
    moved = await connection.simulator.deposit(connection.account, 40_000, "AB102")
    connection.simulator.plan.drop = 0
    lookup = await connection.merchant.post("/v1/lookups", {"connection": connection.id, "code": moved.number})
    await connection.merchant.becomes("lookups", lookup, "booked")


async def figures(world, merchant):
    tenant = await tenants.get(world.db, merchant.tenant.id)
    totals = await tallies.totals(world.db, tenant, world.clock.now(), 7)
    listed = await sums.of_receipts(world.db, tenant.id, Paging(), None)
    return totals.collected_minor // 100, totals.recovered_minor // 100, {x.of: x.amount_minor // 100 for x in listed}


async def test_collected_follows_money_to_and_from_another_system(world, merchant):
    await look_up_lost_money(await share_a_paybill(merchant))
    assert await figures(world, merchant) == (1400, 400, {"collected": 1400, "others": 90_300})

    (theirs,), (aside,) = [await merchant.all("receipts", number=code) for code in ("UAA1000002", "UAA1000003")]
    await reverse(merchant, theirs, 50_000)
    await merchant.post(f"/v1/receipts/{aside['id']}/assign", {"customer": "AB102"})
    assert await figures(world, merchant) == (1700, 400, {"collected": 1700, "others": 90_000, "out": 50_000})


async def test_figures_that_the_released_version_stored_are_put_right(released):
    merchant = await released.merchant()
    await look_up_lost_money(await share_a_paybill(merchant))
    await merchant.order("INV-1")
    (aside,) = await merchant.all("receipts", number="UAA1000003")

    world = await released.upgrade()
    await world.until_idle()  # That version filed the looked-up money as another system's, and a job takes it back.
    assert await figures(world, merchant) == (1400, 400, {"collected": 1400, "others": 90_300})
    await merchant.post(f"/v1/receipts/{aside['id']}/assign", {"order": "INV-1"})
    assert await figures(world, merchant) == (1700, 400, {"collected": 1700, "others": 90_000})
    assert await sums.by_status(world.db, merchant.tenant.id, Paging(), "order", None) == [
        ("pending", "KES", 1, 100_000)
    ]


async def test_lists_and_months_keep_to_the_tenants_days_and_total_every_page(world):
    merchant, zone = await world.merchant(time_zone="Asia/Kathmandu"), ZoneInfo("Asia/Kathmandu")
    mpesa, owner = await merchant.connect(), await signed_in(merchant)
    customer = await merchant.customer("AB102")
    first = (world.clock.now().astimezone(zone).date().replace(day=1) - timedelta(1)).replace(day=1)
    midnight, eve = datetime.combine(first, time(), zone), first - timedelta(1)
    for shillings, seconds in ((7, -1), (20, 0), (300, 86_399), (4000, 86_400)):
        await enter(merchant, shillings, customer="AB102", occurred_at=(midnight + timedelta(0, seconds)).isoformat())
    await void(merchant, await enter(merchant, 50_000, customer="AB102", occurred_at=midnight.isoformat()))
    await enter(merchant, 9, currency="USD", customer="AB102", occurred_at=midnight.isoformat())
    await mpesa.call_back(await mpesa.pay(), result=1032)
    await mpesa.pay(25_000)
    await merchant.order("INV-1")

    day = {"from": str(first), "to": str(first)}
    for more in ({}, {"customer": customer["id"]}, {"direction": "in"}):
        text = (await owner.get("/console/receipts", **day, **more)).text
        assert "Collected KES 320.00 2 receipts Collected USD 9.00 1 receipt Receipt" in text
        assert "KES 50,000.00 Void" in text and "4,000" not in text and "7.00" not in text
        await world.engine.books.fold_tallies(merchant.tenant.id, zone)
    assert "Collected" not in (await owner.get("/console/receipts", direction="void")).text
    assert "Failed KES 1,000.00 1 request In progress KES 250.00" in (await owner.get("/console/payments")).text
    assert "1,000.00" not in (await owner.get("/console/payments", status="processing")).text
    assert "KES 1,000.00 1 order" in (await owner.get("/console/orders")).text
    assert "1,000.00" not in (await owner.get("/console/orders", **day)).text
    for month, total in ((first, "4,320.00 3 payments"), (eve, "7.00 1 payment")):
        text = (await owner.get("/console", month=f"{month:%Y-%m}")).text
        assert f"Collected in {month:%B %Y} KES {total}" in text and "Today" not in text

    for bad in ({"from": "31/12"}, {"to": "9999-12-31"}, {"from": str(first), "to": str(eve)}):
        assert "Go back, and choose" in (await owner.get("/console/payouts", **bad)).text
    for bad in ("2026-13", "9000-01"):
        assert "Go back, and choose" in (await owner.get("/console", month=bad)).text
