"""An endpoint's page, a connection's registration, search, and the two scripts: Copy, and pages that update."""

from playwright.async_api import expect

from tests.support.browser import browser, fill, press, sees
from tests.support.console import signed_in
from tests.support.money_out import pay_out


async def test_an_owner_sets_up_an_endpoint_and_a_paybill_and_watches_a_payout(world, merchant):
    mpesa = await merchant.connect(webhooks=False)
    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, width=375, permissions=["clipboard-read", "clipboard-write"])
        await tab.goto(f"/console/setup/connections/{mpesa.id}")
        await sees(tab, "Not registered")
        await press(tab, "Copy")
        await sees(tab, "Copied")
        assert await tab.evaluate("navigator.clipboard.readText()") == mpesa.webhook_url
        await press(tab, "Register with M-Pesa")
        await sees(tab, "M-Pesa accepted this URL on")
        await press(tab, "Register again")
        await sees(tab, "nothing needs to change")

        await tab.goto("/console/setup/endpoints")
        await fill(tab, {"URL": world.shop.url})
        await tab.get_by_text("Choose its events").click()
        await tab.get_by_label("Receipt recorded").check()
        await press(tab, "Add the endpoint")
        await sees(tab, "Copy it now")
        (endpoint,) = await merchant.all("endpoints")
        assert endpoint["types"] == ["receipt.recorded"]
        world.shop.status = 503
        await mpesa.confirm("UCE6AAA001", 70, "A1")
        await world.until_idle()
        await tab.goto(f"/console/setup/endpoints/{endpoint['id']}")
        await expect(tab.get_by_role("row").nth(1)).to_contain_text("HTTP 503")
        await press(tab, "Send a test event")
        await sees(tab, "did not accept the test event")
        world.shop.status = 200
        await press(tab, "Resend")
        await sees(tab, "Delivered")

        await tab.get_by_role("searchbox").fill("Kshs. 70.00 was credited, your ref A1, Tran Ref UCE6AAA001. Asante")
        await press(tab, "Search")
        await tab.wait_for_url("**/console/receipts/*")

        mpesa.simulator.plan.payout = "waits"
        payout = await pay_out(mpesa)
        await world.until_idle()
        await tab.goto(f"/console/payouts/{payout['id']}")
        await sees(tab, "Ask the provider")
        listing, plain = await chromium.tab(merchant), await chromium.tab(merchant, java_script_enabled=False)
        await listing.goto("/console/payouts")
        await plain.goto(tab.url)
        await expect(plain.locator("meta[http-equiv=refresh]")).to_have_count(1)
        await plain.goto(f"/console/setup/connections/{mpesa.id}")
        await expect(plain.locator(".copyable button")).to_be_hidden()
        mpesa.simulator.end_payout(mpesa.simulator.payouts[0], "paid")
        await sees(tab, "The money that left")
        await expect(listing.get_by_role("table")).to_contain_text("Paid")


async def test_a_delivered_event_is_resent_to_that_endpoint_alone(world, merchant, mpesa):
    form = {"url": world.shop.url, "types": ["receipt.recorded"]}
    first, second = [await merchant.post("/v1/endpoints", form) for _ in range(2)]
    await mpesa.confirm("UCE6AAA001", 70, "A1")
    await world.until_idle()
    owner, path = await signed_in(merchant), f"/console/setup/endpoints/{first['id']}"

    async def deliveries(endpoint):
        return (await merchant.get(f"/v1/endpoints/{endpoint['id']}/deliveries"))["data"]

    (others,) = await deliveries(second)
    assert (await owner.submit(path, "/resend", delivery=others["id"])).status == 404
    stale = (await owner.submit(path, "/resend")).form("/resend")
    await world.until_idle()
    await merchant.patch(f"/v1/endpoints/{first['id']}", {"enabled": False})

    assert "Enable it first." in (await owner.send(stale)).text
    assert [len(await deliveries(each)) for each in (first, second)] == [2, 1]
    assert [each["id"] for each in world.shop.events()] == [others["subject"]] * 3


async def test_registering_only_pull_is_not_shown_as_success(world, merchant):
    theirs = await (await world.merchant()).connect(webhooks=False)
    await theirs.merchant.post(f"/v1/connections/{theirs.id}/register")
    ours = await merchant.connect(webhooks=False, credentials=theirs.credentials | {"nominated_number": "0700000009"})

    page = await (await signed_in(merchant)).submit(f"/console/setup/connections/{ours.id}", "/register")

    assert (page.status, "Pull is registered" in page.text, "Not registered" in page.text) == (409, True, True)
