"""An action with an effect says what it is, and does nothing until the person agrees."""

import os
from datetime import timedelta

import pytest

from tests.console.business import furnish
from tests.support.browser import browser, fill, press, sees, upload
from tests.support.console import signed_in
from tests.support.helpers import every_row
from tests.support.money_out import paid_in

SETUP = "/console/setup"
NEW_PAYOUT = "/console/payouts/new"
TO_PHONE = {"destination.phone": "0700000004"}


@pytest.fixture
async def owner(merchant):
    return await signed_in(merchant)


async def plan_of(merchant, currency="KES"):
    terms = {"name": "Home", "amount_minor": 100_000, "currency": currency, "period": "P1M"}
    return await merchant.post("/v1/plans", terms)


async def test_each_tap_with_an_effect_names_it_and_changes_nothing(world, merchant, cluster, owner):
    ids = await furnish(merchant, cluster)
    await merchant.patch(f"/v1/endpoints/{ids['endpoints']}", {"enabled": True})
    world.worker.stop()
    before = await every_row(merchant)
    for path, named, said in (
        ("setup/plans/{plans}", "/switch", "It has 1 subscription."),
        ("setup/connections/{connections}", "/switch", "It had 3 payment requests in the last 7 days."),
        ("setup/endpoints/{endpoints}", "/switch", f"The program at {world.shop.url} is no longer told"),
        ("setup/endpoints/{endpoints}", "/rotate", "The old secret works for one more day."),
        ("setup/messages/channels/{channels}", "/switch", "You have no other SMS channel"),
        ("setup/routers/{routers}", "/switch", "Disable Main tower?"),
        ("setup/radius-databases/{radius-databases}", "/switch", "1 working login will not be renewed"),
        ("setup/keys", "/revoke", "Key Shop Ends in"),
        ("setup/keys", "/rotate", "Key Shop Ends in"),
        ("setup/staff/{staff}", "/switch", "Role Clerk They are signed out at once"),
        ("statements/mappings/{mappings}", "/switch", "Disable the mapping Bank?"),
        ("orders/{orders}", "/cancel", "It will be cancelled."),
        ("payouts/{payouts}", "/cancel", "is no longer held to be sent."),
        ("reviews", "Not ours", "KES 450.00 is set aside as another system's"),
    ):
        page = await owner.submit("/console/" + path.format(**ids), named)
        assert said in page.text, page.text
    assert await every_row(merchant) == before


async def test_a_decision_whose_effect_has_changed_is_asked_about_again(merchant, mpesa, owner):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UCE1AAA001", 450, "AB1O2")
    asked = await owner.submit("/console/reviews", "Give to AB102")
    assert "Their credit goes from KES 0.00 to KES 450.00." in asked.text
    await mpesa.confirm("UCE1AAA002", 100, "AB102")

    again = await owner.agree(asked)
    assert "The effect has changed" in again.text and "from KES 100.00 to KES 550.00" in again.text
    assert await merchant.credit(customer) == 10_000
    await owner.agree(again)
    assert await merchant.credit(customer) == 55_000


async def test_an_answer_is_good_only_for_the_question_that_was_asked(merchant, owner):
    key = await merchant.post("/v1/keys", {"name": "Shop"})
    answer = (await owner.submit(f"{SETUP}/keys", "/rotate")).form("Yes, replace it")
    answer.action = answer.action.replace("/rotate", "/revoke")
    assert (await owner.send(answer)).status == 403
    assert [each["revoked_at"] for each in await merchant.all("keys") if each["id"] == key["id"]] == [None]


async def test_a_payout_is_checked_before_its_confirmation_and_again_on_it(merchant, mpesa, owner):
    page = await owner.submit(NEW_PAYOUT, "Continue", TO_PHONE, amount="1,200")
    assert "This would be another one." not in page.text
    await owner.send(page.form("Send KES"))
    second = await owner.submit(NEW_PAYOUT, "Continue", TO_PHONE, amount="1,200")
    assert "A payout of KES 1,200.00 to the same recipient was made on" in second.text

    await merchant.post("/v1/limits", {"currency": "KES", "daily_minor": 200_000})
    for late in (await owner.get(second.path), await owner.send(second.form("Send KES"))):
        assert ("Only KES 800.00 is left" in late.text, "Send KES" in late.text) == (True, False)
    for amount, refusal in (("900", "Only KES 800.00 is left"), ("10.50", "whole")):
        refused = await owner.submit(NEW_PAYOUT, "Continue", TO_PHONE, amount=amount)
        assert refusal in refused.form("Continue").text
    assert len(await merchant.all("payouts")) == 1


async def test_a_connection_says_which_payouts_it_holds_back_and_lets_go(world, merchant, mpesa, owner):
    world.worker.stop()
    await owner.send((await owner.submit(NEW_PAYOUT, "Continue", TO_PHONE, amount="1,200")).form("Send KES"))
    for fate in ("will wait unsent", "will be sent now"):
        asked = await owner.submit(f"{SETUP}/connections/{mpesa.id}", "/switch")
        assert f"1 waiting payout of KES 1,200.00 {fate}" in asked.text
        await owner.agree(asked)


async def test_a_refund_shows_the_time_that_it_takes_back_and_can_be_edited(world, merchant, paystack, owner):
    customer, plan = await merchant.customer("AB102"), await plan_of(merchant, "NGN")
    await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
    receipt = await paid_in(paystack, 100_000, customer="AB102")
    await world.until_idle()

    page = await owner.submit(f"/console/receipts/{receipt['id']}/refund", "Continue", reason="Moved away")
    assert "It is active, and will be expired." in page.text
    (edit,) = [each for each in page.links if "edit=" in each]
    assert (await owner.get(edit)).form("Continue").values["reason"] == "Moved away"
    assert (await merchant.all("refunds"), await merchant.credit(customer, "NGN")) == ([], 0)

    await owner.send(page.form("Refund NGN"))
    await merchant.becomes("payouts", (await merchant.all("refunds"))[0], "completed")
    await world.until_idle()
    assert [each["status"] for each in await merchant.all("subscriptions")] == ["expired"]


async def test_the_same_account_is_connected_again_only_after_a_question(merchant, mpesa, paystack, owner):
    for provider, connection in (("mpesa", mpesa), ("paystack", paystack)):
        path, count = f"{SETUP}/connections/new/{provider}", len(await merchant.all("connections"))
        typed = {f"credentials.{name}": value for name, value in connection.credentials.items()}
        asked = await owner.submit(path, path, typed)
        assert "You have connected this account already" in asked.text
        assert (connection.credentials.get("passkey") or connection.credentials["secret_key"]) not in asked.html
        assert len(await merchant.all("connections")) == count
        await owner.agree(asked)
        assert len(await merchant.all("connections")) == count + 1


async def test_a_receipt_that_its_provider_has_confirmed_offers_no_correction_of_its_amount(merchant, mpesa, owner):
    await merchant.customer("AB102")
    entry = {"amount": "900", "code": "UCE1AAA001", "connection": mpesa.id}
    page = await owner.submit("/console/receipts/new?customer=AB102", "Record it", entry)
    assert {f"{page.path}/correct", f"{page.path}/void"} <= set(page.links)

    await mpesa.confirm("UCE1AAA001", 900, "AB102")
    offered = {each.rpartition("/")[2] for each in (await owner.get(page.path)).links if page.path in each}
    assert offered == {"assign", "reverse", "refund", "print"}


async def test_a_statement_is_told_when_it_was_exported(world, mpesa, owner):
    await mpesa.simulator.deposit(mpesa.account, 20_000, "AB102")
    file, tomorrow = mpesa.simulator.statement(mpesa.account), world.clock.now() + timedelta(days=1)
    refused = await owner.submit("/console/statements", "Preview", file=file, exported_at=f"{tomorrow:%Y-%m-%dT%H:%M}")
    assert "When it was exported lies in the future." in refused.text
    page = await owner.submit("/console/statements", "Preview", file=file, exported_at="2020-01-01T09:00")
    assert page.form("Import the statement").values["exported_at"] == "2020-01-01T09:00"


async def test_an_owner_on_a_phone_sees_each_effect_first(world, merchant, mpesa):
    customer, plan = await merchant.customer("AB102"), await plan_of(merchant)
    await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
    await mpesa.confirm("UCE1AAA001", 1450, "AB1O2")
    mpesa.simulator.plan.drop = 1
    mpesa.simulator.take_back(await mpesa.simulator.deposit(mpesa.account, 20_000, "AB102"))
    mpesa.simulator.plan.drop = 0

    async def shows(name, text):
        await sees(tab, text)
        for width in (1280, 375) if (folder := os.environ.get("SCREENSHOTS")) else ():
            await tab.set_viewport_size({"width": width, "height": 800})
            await tab.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
        assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, width=375)
        await tab.goto("/console/reviews")
        await press(tab, "Give to AB102")
        await shows("review", "Their credit goes from KES 0.00 to KES 450.00.")
        await press(tab, "Confirm")
        await sees(tab, "is assigned to")

        await tab.goto(f"/console/customers/{customer['id']}")
        await tab.get_by_text("Add a subscription").click()
        await press(tab, "Subscribe")
        await shows("subscribe", "has a subscription to Home already")
        await press(tab, "Yes, add it")
        await sees(tab, "The subscription is added.")

        await tab.goto(f"{SETUP}/templates")
        await tab.locator("main summary").first.click()
        await tab.get_by_label("Text").first.fill("Asante, {name}!")
        await press(tab, "Preview")
        await shows("template", "Asante, A customer!")
        await press(tab, "Edit")
        assert await tab.get_by_label("Text").first.input_value() == "Asante, {name}!"
        assert await tab.get_by_role("alert").count() == 0
        assert "Asante" not in (await merchant.get("/v1/message-templates/receipt"))["text"]
        await press(tab, "Preview")
        await press(tab, "Save")
        await sees(tab, "Saved.")

        await tab.goto(NEW_PAYOUT)
        await fill(tab, {"Phone": "0700000004", "Amount": "300", "Customer's account": "AB102"})
        await press(tab, "Continue")
        await press(tab, "Edit", "link")
        await fill(tab, {"Amount": "200"})
        await press(tab, "Continue")
        await shows("payout", "Their credit goes from KES 450.00 to KES 250.00.")

        await tab.goto("/console/files")
        await upload(tab, "Customers", b"Account,Name,Balance,Plan,Expiry\nAC-2,Acacia Salon,2500,Home,2099-01-31\n")
        await shows("customers", "KES 2,000.00 renews it to 1 Apr 2099")
        await sees(tab, "Paid until 1 Feb 2099")

        await tab.goto("/console/statements")
        await upload(tab, "Statement", mpesa.simulator.statement(mpesa.account))
        await shows("statement", "Reversal")
        assert "\N{MINUS SIGN}200.00" in await tab.get_by_role("row").filter(has_text="Reversal").inner_text()

        await tab.goto(f"{SETUP}/connections/{mpesa.id}")
        await press(tab, "Disable")
        await shows("disable", "No payout or refund can be sent through it.")
        await press(tab, "Go back")
        await press(tab, "Disable")
        await press(tab, "Yes, disable it")
        await sees(tab, "Saved.")
    assert ((await mpesa.view())["enabled"], len(await merchant.all("subscriptions"))) == (False, 2)
