"""A customer's history, and what a timeline says of take-backs, messages and payers who are still off."""

import re

from risiti.console import request
from tests.features.access.isp import Isp as Network
from tests.features.subscriptions.isp import Isp
from tests.support.browser import browser, fill, press, sees
from tests.support.console import signed_in
from tests.support.corrections import enter, void


async def timeline(visitor, merchant, code):
    (receipt,) = await merchant.all("receipts", number=code)
    return (await visitor.get(f"/console/receipts/{receipt['id']}")).text


async def test_a_timeline_says_why_nothing_happened_and_shows_only_its_own_take_back(world, merchant, mpesa):
    isp, clerk = Isp(world, merchant, mpesa), await signed_in(merchant, "clerk")
    subscription = await isp.subscriber()
    little = await isp.pay(400)
    text = await timeline(clerk, merchant, little)
    assert "Home has run out. KES 600.00 more is needed" in text and "No SMS or email service was turned on" in text
    await isp.reverse(little, 400)

    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    enough = await isp.pay(1000)
    text = await timeline(clerk, merchant, enough)
    assert "No message was sent The customer had no phone number" in text and "As things stand" not in text
    await isp.reverse(enough, 1000)
    assert re.search("renewed .* time taken back KES 1,000.00 returned", await timeline(clerk, merchant, enough))
    assert "time taken back" not in await timeline(clerk, merchant, little)

    await isp.change(subscription, suspended=True)
    text = await timeline(clerk, merchant, await isp.pay(1000))
    assert "Home is suspended" in text and "Not renewed The subscription was suspended" in text
    await merchant.customer("AB103")
    assert "has no subscription" in await timeline(clerk, merchant, await isp.pay(1000, "AB103"))
    assert "has no owner yet, so it has renewed nobody" in await timeline(clerk, merchant, await isp.pay(5, "TYPO"))


async def test_one_history_tells_all_and_its_pages_miss_nothing(world, merchant, cluster, monkeypatch):
    isp, gateway = await Network.open(merchant, cluster), world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", gateway.channel())
    clerk = await signed_in(merchant, "clerk")
    subscription = await isp.subscriber("AB102", days_left=-1, phone="0700000001")
    await isp.tables.pool.execute("ALTER TABLE radcheck RENAME TO away")
    await isp.mpesa.confirm("UAA1000001", 1000, "AB102")
    await world.until_idle()
    assert "the RADIUS database does not answer" in await timeline(clerk, merchant, "UAA1000001")
    await merchant.patch(f"/v1/radius_databases/{isp.database['id']}", {"enabled": False})
    assert "the RADIUS database is disabled" in await timeline(clerk, merchant, "UAA1000001")
    gateway.plan.blacklist = {"254700000001", "+254700000001"}
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P1D", "reason": "An outage"})
    await isp.change(subscription, suspended=True, reason="Abuse")
    cash = await enter(merchant, 50, customer="AB102")
    await world.until_idle()
    await void(merchant, cash)
    await world.until_idle()

    path = f"/console/customers/{subscription['customer']}"
    whole = (await clerk.get(path)).text
    story = (
        "Receipt voided A slip by your system.* Failed To .*The last try failed.* Paid KES 50.00 Void .*"
        "Suspended Abuse by your system.* Time given An outage .* Sent To .* Cut-off lifted .* Subscription renewed .*"
        "Paid KES 1,000.00 UAA1000001 through .* Marked for cut-off .* Subscription added"
    )
    assert re.search(story, whole), whole
    assert not re.search(r"[a-z]{3}_[0-9a-f]{9}", whole)

    steps = [has for _, has in (await clerk.get(path)).tags if "data-tone" in has]
    monkeypatch.setattr(request, "_ROWS_A_PAGE", 4)
    paged = []
    while path:
        page = await clerk.get(path)
        paged += [has for _, has in page.tags if "data-tone" in has]
        path = next((has["href"] for _, has in page.tags if has.get("rel") == "next"), None)
    assert paged == steps


async def test_a_clerk_follows_the_story_on_a_phone(world, merchant, mpesa):
    isp = Isp(world, merchant, mpesa)
    subscription = await isp.subscriber()
    await isp.reverse(await isp.pay(1000), 1000)
    await void(merchant, await enter(merchant, 70, customer="AB102", mpesa_code="UAC1000001"))
    await isp.pay(300, "TYPO")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss", "reason": "The landlord's"})

    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, "clerk", width=375)
        await tab.goto(f"/console/customers/{subscription['customer']}")
        await press(tab, "Paid KES 1,000.00", "link")
        await sees(tab, "Subscription time taken back")
        await tab.goto(f"/console/reviews/{review['id']}")
        await sees(tab, re.compile(r"Set aside as another system's money\s*Why\s*The landlord's\s*By\s*your system"))
        await tab.goto("/console/search?q=UAC1000001")
        await sees(tab, "This was entered by mistake")
        await tab.goto("/console")
        await press(tab, "This month", "link")
        await sees(tab, re.compile(r"Collected in \w+ \d{4}\s*KES 1,000.00"))
        await tab.goto("/console/receipts")
        await sees(tab, re.compile(r"Another system's\s*KES 300.00"))
        await fill(tab, {re.compile("^To$"): "2020-01-01"})
        await press(tab, "Show")
        await sees(tab, "No receipts here")
