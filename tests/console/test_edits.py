"""An edit changes only what the person changed, and loses nothing that they typed."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.features.access.isp import Isp
from tests.support.browser import browser, fill, press, sees
from tests.support.console import invite, signed_in

SETUP = "/console/setup"


@pytest.fixture
async def owner(merchant):
    return await signed_in(merchant)


async def credentials_of(merchant, id):
    return (await merchant.world.engine.connections.get(merchant.tenant, id)).rail.credentials


async def test_in_a_browser_two_clerks_keep_each_others_edits_and_a_refusal_keeps_a_secret(world, merchant):
    customer, mpesa = await merchant.customer("A1"), await merchant.connect("mpesa")
    path = f"/v1/customers/{customer['id']}"
    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, width=375)
        await tab.goto(f"/console/customers/{customer['id']}/edit")
        await merchant.patch(path, {"enabled": False, "email": "new@example.com", "name": "Theirs"})
        await fill(tab, {"Name": "Mine", "Phone": "0700 000 001"})
        await press(tab, "Save")
        await sees(tab, "Name was changed by someone else while you had this page open, and is now “Theirs”.")
        assert (await merchant.get(path))["name"] == "Theirs"
        await press(tab, "Save")
        await sees(tab, "Saved.")
        expected = {"name": "Mine", "phone": "+254700000001", "enabled": False, "email": "new@example.com"}
        assert expected.items() <= (await merchant.get(path)).items()

        await merchant.patch(f"/v1/connections/{mpesa.id}", {"books_from": "2026-01-01T00:00:00Z"})
        await tab.goto(f"{SETUP}/connections/{mpesa.id}")
        await press(tab, "Save")  # A browser drops the seconds of a time, which is no change.
        await sees(tab, "You changed nothing")
        await fill(tab, {"Consumer secret": "n3w-secret", "Till number": "12"})
        await press(tab, "Save credentials")
        await sees(tab, "What you typed is kept")
        assert "n3w-secret" not in await tab.content()
        await fill(tab, {"Till number": ""})
        await press(tab, "Save credentials")
        await press(tab, "Yes, change them")
        await expect(tab.get_by_role("status")).to_have_text("Saved.")
    assert (await credentials_of(merchant, mpesa.id)).consumer_secret.get_secret_value() == "n3w-secret"


async def test_a_secret_outlasts_two_refusals_but_serves_no_other_session(merchant, owner):
    path = f"{SETUP}/connections/new/mpesa"
    typed = {f"credentials.{name}": f"typed-{name}" for name in ("consumer_key", "consumer_secret", "passkey")}
    page = await owner.submit(path, path, typed)
    page = await owner.send(page.form(path), {"credentials.shortcode": "1"})
    assert (page.status, "typed-" in page.html) == (422, False)

    other, form = await signed_in(merchant), page.form(path)
    token = (await other.get(path)).form(path).values["_token"]
    assert (await other.send(form, {"credentials.shortcode": "600100"}, _token=token)).status == 403
    await owner.send(form, {"credentials.shortcode": "600100", "credentials.passkey:remove": "true"})
    (made,) = await merchant.all("connections")
    kept = await credentials_of(merchant, made["id"])
    assert (kept.consumer_secret.get_secret_value(), kept.passkey) == ("typed-consumer_secret", None)


async def test_saving_one_limit_keeps_the_other(merchant, owner):
    path = f"{SETUP}/limits"
    await owner.submit(path, path, currency="KES", per_payout="1,500")
    stale = (await owner.get(path, currency="KES")).form(path)
    await owner.submit(path, path, currency="KES", daily="9000")
    assert "KES 1,500.00 KES 9,000.00" in (await owner.get(path)).text
    assert "KES 2,000.00 KES 9,000.00" in (await owner.send(stale, per_payout="2000")).text


async def test_inviting_a_member_again_changes_nothing(merchant, owner):
    other, path = (await invite(merchant, "owner", "boss@example.com")).member, f"{SETUP}/staff"
    page = await owner.submit(path, path, email="Boss@example.com", role="viewer")
    assert "Email belongs to a member of staff already." in page.text
    assert (await owner.get(f"{path}/{other.id}")).form(other.id).values["role"] == "owner"


async def test_a_change_of_plan_keeps_a_suspension_made_meanwhile(merchant, owner):
    terms = {"amount_minor": 100, "currency": "KES", "period": "P1M"}
    old, new = [await merchant.post("/v1/plans", terms | {"name": name}) for name in "AB"]
    await merchant.customer("A1")
    made = await merchant.post("/v1/subscriptions", {"customer": "A1", "plan": old["id"]})
    stale = (await owner.get(f"/console/subscriptions/{made['id']}/plan")).form("/plan")
    await merchant.patch(f"/v1/subscriptions/{made['id']}", {"suspended": True})
    page = await owner.send(stale, plan=new["id"], when="now", reason="Asked")
    await owner.send(page.form(page.path))
    now = await merchant.fresh("subscriptions", made)
    assert (now["plan"], now["status"]) == (new["id"], "suspended")


async def test_one_column_of_a_mapping_is_changed_and_the_others_stay_as_they_now_are(merchant, owner):
    columns = {"date": "Date", "id": "Ref", "details": "Details", "amount": "Amount"}
    made = await merchant.post("/v1/mappings", {"name": "Bank", "currency": "KES", "columns": columns})
    stale = (await owner.get(f"/console/statements/mappings/{made['id']}")).form(made["id"])
    await merchant.patch(f"/v1/mappings/{made['id']}", {"columns": columns | {"date": "Day"}})
    await owner.send(stale, {"columns.id": "Code"})
    assert (await merchant.fresh("mappings", made))["columns"] == made["columns"] | {"date": "Day", "id": "Code"}


async def test_the_bank_form_asks_for_just_what_the_bank_needs(owner):
    path = f"{SETUP}/connections/new/bank"
    needs = {
        "equity": {"username", "password"},
        "coop": {"username", "password", "token"},
        "kcb": {"public_key", "next_public_key"},
        "ncba": {"username", "password", "secret_key"},
    }
    for bank, names in needs.items():
        assert f"{path}?bank={bank}" in (await owner.get(path)).links
        asked = {has["name"] for _, has in (await owner.get(path, bank=bank)).tags if "." in has.get("name", "")}
        asked = {name.removeprefix("credentials.") for name in asked} - {"reject_unknown_accounts"}
        assert asked == names | {"account_number", "other_numbers"}, bank


async def test_of_two_changes_at_once_neither_undoes_the_other(merchant, cluster):
    isp = await Isp.open(merchant, cluster)
    pairs = {
        "/v1/alert-contacts": ({"phones": ["+254700000001"]}, {"emails": ["a@example.com"]}),
        "/v1/message-templates/receipt": ({"text": "Asante"}, {"enabled": False}),
        "/v1/pay-page": ({"connections": [isp.mpesa.id]}, {"by_account": False}),
        f"/v1/radius_databases/{isp.database['id']}": ({"tls": isp.database["tls"]}, {"enabled": False}),
    }
    for path, changes in pairs.items():
        replies = await asyncio.gather(*(merchant.request("PATCH", path, change) for change in changes))
        now = await merchant.get(path)
        assert {reply.status for reply in replies} in ({200}, {200, 409}), path
        for change, reply in zip(changes, replies, strict=True):
            assert reply.status == 409 or change.items() <= now.items(), path


async def test_a_new_account_number_and_a_disabled_account_are_asked_about_and_told(merchant, owner):
    customer = await merchant.customer("AB102")
    path = f"/console/customers/{customer['id']}"

    question = await owner.submit(f"{path}/edit", "Save", account_number="ZZ9", enabled="")

    assert "Money paid to AB102 will no longer reach them" in question.text
    assert "no longer use the pay page" in question.text
    assert await merchant.fresh("customers", customer) == customer
    assert "Details changed" in (await owner.agree(question)).text
    assert (await merchant.fresh("customers", customer))["account_number"] == "ZZ9"
