"""Whole jobs, done in Chromium as a person would do them."""

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible, browser

expect.set_options(timeout=30_000)


@pytest.fixture
async def chromium(world):
    async with browser(world) as opened:
        yield opened


async def press(tab, name, role="button"):
    await tab.get_by_role(role, name=name, exact=True).first.click()


async def fill(tab, values):
    for label, value in values.items():
        await tab.get_by_label(label).fill(value)


async def sees(tab, text):
    await expect(tab.get_by_role("main")).to_contain_text(text)


async def upload(tab, label, data):
    await tab.get_by_label(label, exact=True).set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": data})
    await press(tab, "Preview")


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
    await world.settle()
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
    await world.settle()
    await clerk.goto("/console")
    await press(clerk, "To review", "link")
    await fill(clerk, {"Customer's account number": "AC-1"})
    await press(clerk, "Assign")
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
    await world.settle()
    (job,) = await merchant.all("jobs", status="dead")
    world.shop.status = 200
    await merchant.patch(f"/v1/endpoints/{endpoint['id']}", {"enabled": True})

    clerk = await chromium.tab(merchant, "clerk")
    await clerk.goto("/console")
    await press(clerk, "Health", "link")
    await press(clerk, "Retry")
    await sees(clerk, "No failed tasks")
    await merchant.becomes("jobs", job, "done")
    assert len(world.shop.events("receipt.recorded")) == 1


@pytest.mark.timeout(480)
@pytest.mark.parametrize("look", [{"width": 375}, {"width": 1280, "dark": True}], ids=["phone", "dark desktop"])
async def test_set_up_and_paying_are_accessible(world, merchant, mpesa, paystack, chromium, look):
    await merchant.customer("AC-1")
    pay = await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [mpesa.id, paystack.id]})
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    channel = await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    router = await merchant.post("/v1/routers", {"address": "127.0.0.1", "secret": "a secret"})
    await merchant.post("/v1/plans", {"name": "Home", "amount_minor": 150_000, "currency": "KES", "period": "P1M"})
    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 20_000, "AC-1")
    mpesa.simulator.plan.drop = 0
    tab = await chromium.tab(merchant, **look)

    async def visit(path):
        assert (await tab.goto(path)).ok, path
        await assert_accessible(tab)

    async def then(text):
        await sees(tab, text)
        await assert_accessible(tab)

    for path in (
        *("connections", "connections/new/bank", "endpoints", f"endpoints/{endpoint['id']}", "limits", "pay-page"),
        *("plans", "plans/new", "routers", f"routers/{router['id']}", "templates", "messages"),
        *("messages/channels/new/smtp", f"messages/channels/{channel['id']}", "staff"),
    ):
        await visit(f"/console/setup/{path}")
    await visit(await tab.locator("td a").get_attribute("href"))
    await visit(f"/console/setup/connections/{mpesa.id}")
    await press(tab, "Run the check")
    await then("Fine:")
    await visit("/console/setup/keys")
    await press(tab, "Make a key")
    await then("Copy it now")

    await visit("/console/statements/mappings/new")
    await visit("/console/statements")
    await upload(tab, "Statement", mpesa.simulator.statement(mpesa.account))
    await then("New, to be booked")
    await press(tab, "Import the statement")
    await then("New, and now booked")
    await visit("/console/reports")
    await visit("/console/files")
    await upload(tab, "Customers", b"Account,Name,Phone,Balance\nAC-2,Acacia Salon,0700000002,250\n")
    await then("Opening credit")

    await visit(pay["url"])
    await fill(tab, {"Account number": "AC-1", "Amount": "1500", "phone number": "07"})
    await tab.keyboard.press("Enter")
    await then("must be a Kenyan mobile number")
    await fill(tab, {"phone number": "0700000001"})
    await tab.keyboard.press("Enter")
    await then("Check your phone")
    mpesa.simulator.decline(mpesa.charges[0], "2001")
    await then("The M-Pesa PIN was wrong.")
    await visit("/docs")
