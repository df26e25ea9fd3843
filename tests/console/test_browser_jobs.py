"""Whole jobs, done in Chromium as a person would do them."""

import pytest
from playwright.async_api import expect

from tests.support.browser import browser, fill, press, sees, upload


@pytest.fixture
async def chromium(world):
    async with browser(world) as opened:
        yield opened


async def test_an_owner_sets_up_a_payer_pays_and_a_clerk_finds_the_payment(world, merchant, chromium):
    mpesa, owner = world.sandbox.simulators["mpesa"], await chromium.tab(merchant)
    credentials, customer = mpesa.new_credentials(), await merchant.customer("AC-1")
    await owner.goto("/console")
    await press(owner, "Connections", "link")
    await press(owner, "M-Pesa", "link")
    needed = ("consumer_key", "consumer_secret", "shortcode", "passkey")
    await fill(owner, {name.replace("_", " "): credentials[name] for name in needed})
    await owner.get_by_text("More settings").click()
    await fill(owner, {"Simulator's URL": mpesa.url})
    await press(owner, "Save")
    await press(owner, "Run the check")
    await sees(owner, "Fine:")
    await press(owner, "Go back", "link")
    await press(owner, "Register with M-Pesa")
    await expect(owner.get_by_role("status")).to_be_visible()
    assert list(mpesa.webhook_urls.values()) == [await owner.locator(".copy").inner_text()]

    await press(owner, "Pay page", "link")
    await owner.get_by_label("Take payments").check()
    await owner.get_by_label("M-Pesa").check()
    await press(owner, "Save")

    payer = await chromium.tab(width=375)
    await payer.goto(await owner.locator(".copy").inner_text())
    await fill(payer, {"Account number": "ac1", "Amount": "1500", "phone number": "0700 000 001"})
    await payer.get_by_role("button").dblclick()
    await sees(payer, "Check your phone")
    (charge,) = mpesa.charges.values()
    mpesa.approve(charge)
    code = mpesa.money[0].number
    await sees(payer, code)  # With no reload by hand.
    await world.until_idle()
    assert await merchant.credit(customer) == 150_000

    clerk = await chromium.tab(merchant, "clerk", width=375)
    await clerk.goto("/console")
    await clerk.get_by_role("searchbox").fill(code.lower())
    await clerk.keyboard.press("Enter")
    await sees(clerk, "2 reports, 1 duplicate stopped")
    await expect(clerk.locator(".timeline")).to_contain_text("KES 1,500.00")


async def test_a_payer_without_scripts_goes_to_the_checkout_and_comes_back(merchant, paystack, chromium):
    await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [paystack.id]})
    order, payer = await merchant.order("O-1"), await chromium.tab(width=375, java_script_enabled=False)
    await payer.goto((await merchant.post(f"/v1/orders/{order['id']}/link"))["url"])
    await fill(payer, {"Email": "payer@example.com"})
    await press(payer, "Continue to Paystack")
    await press(payer, "Pay")

    await sees(payer, "Payment received")
    assert (await merchant.fresh("orders", order))["status"] == "paid"


async def test_a_clerk_assigns_a_stray_payment_and_uploads_a_statement(world, merchant, mpesa, chromium):
    customer, clerk = await merchant.customer("AC-1"), await chromium.tab(merchant, "clerk")
    await mpesa.simulator.deposit(mpesa.account, 70_000, "WIFI")
    await world.until_idle()
    await clerk.goto("/console")
    await press(clerk, "To review", "link")
    await fill(clerk, {"Account number": "AC-1"})
    await press(clerk, "Assign")
    await press(clerk, "Confirm")
    await sees(clerk, "Nothing to review")
    assert await merchant.credit(customer) == 70_000

    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 20_000, "AC-1")
    await press(clerk, "Statements", "link")
    await upload(clerk, "Statement", mpesa.simulator.statement(mpesa.account))
    await sees(clerk, "New, to be booked")
    assert await merchant.credit(customer) == 70_000
    await press(clerk, "Import the statement")
    await sees(clerk, "The statement is imported.")
    assert await merchant.credit(customer) == 90_000


async def test_a_clerk_retries_a_dead_job(world, merchant, mpesa, chromium):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})
    world.shop.status = 410
    await mpesa.simulator.deposit(mpesa.account, 70_000, "WIFI")
    await world.until_idle()
    (job,) = await merchant.all("jobs", status="dead")
    world.shop.status = 200
    await merchant.patch(f"/v1/endpoints/{endpoint['id']}", {"enabled": True})

    clerk = await chromium.tab(merchant, "clerk")
    await clerk.goto("/console")
    await press(clerk, "Health", "link")
    await press(clerk, "Retry")
    await merchant.becomes("jobs", job, "done")
    await clerk.reload()
    await sees(clerk, "No failed tasks")
    assert len(world.shop.events("receipt.recorded")) == 1
