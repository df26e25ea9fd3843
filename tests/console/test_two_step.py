"""A stolen password alone sends no money out of a live business."""

import json
import re
from datetime import timedelta
from unittest.mock import AsyncMock
from zipfile import ZipFile

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from risiti.console import routing
from risiti.features.messages import announcements
from risiti.features.operations import export, key_reset
from risiti.tenants import second_factors
from risiti.tenants.keys import operator_of
from risiti.tenants.vault import Vault
from tests.console.test_looks import Tour
from tests.console.test_sign_in import sign_in
from tests.support.authenticator import Phone, set_up_app
from tests.support.browser import browser, fill, press, sees
from tests.support.console import PASSWORD, Form, invite, signed_in
from tests.support.helpers import every_row
from tests.support.money_out import pay_out

EMAIL, KEYS, ASKED = "owner@example.com", "/console/setup/keys", "Enter your code"


async def with_code(world, code):
    visitor, page = await sign_in(world, EMAIL)
    return visitor, await visitor.send(page.form("/console/code"), code=code)


async def told(merchant):
    return [each["data"]["did"] for each in await merchant.all("events", type="second_factor.changed")]


async def attention(merchant):
    return [each["kind"] for each in (await merchant.get("/v1/attention"))["data"] if "factor" in each["kind"]]


@pytest.fixture
async def live(world):
    return await world.merchant(live=True)


@pytest.fixture
async def owner(live):
    owner = await signed_in(live, email=EMAIL)
    owner.phone = await set_up_app(owner)
    return owner


def test_every_action_has_decided_whether_it_needs_a_code():
    actions = [each for each in routing.routes() if each.method == "POST" and each.role != "public"]
    decided = [*routing.NEEDS_CODE, *routing.NEEDS_CODE_IF, *routing.OWN_FACTOR, *routing.NEEDS_NO_CODE]
    assert set(decided) ^ {each.path for each in actions} == set(), "List each action in console/routing.py."
    assert len(decided) == len(actions)
    for route in actions:
        if route.path in routing.NEEDS_CODE:  # Only owners must have an app, and a held form keeps no file.
            assert (route.role, route.max_bytes) == ("owner", None), route.path


async def test_an_sms_to_many_needs_a_code_and_giving_them_days_does_not(world, live, owner, monkeypatch):
    plan = await live.post("/v1/plans", {"name": "Home", "amount_minor": 1000, "currency": "KES", "period": "P1M"})
    customer = await live.customer("TEXTED", phone="0700000001")
    await live.post("/v1/subscriptions", {"customer": customer["id"], "plan": plan["id"]})
    monkeypatch.setattr(announcements, "can_send", AsyncMock(return_value=True))  # No simulator serves a live tenant.
    await world.advance(minutes=11)
    world.worker.stop()

    asked = []
    for action in ({"kind": "send_sms", "text": "Pay elsewhere"}, {"kind": "give_days", "days": 1, "reason": "Rain"}):
        made = await live.post("/v1/bulk_actions", {"selection": {}, "action": action})
        asked.append(ASKED in (await owner.submit(f"/console/subscribers/actions/{made['id']}", "/confirm")).text)

    assert asked == [True, False]
    assert [each["status"] for each in await live.all("bulk_actions")] == ["preview", "running"]


async def test_no_listed_action_runs_without_a_recent_code_and_a_password_alone_opens_nothing(world, live, owner):
    thief, page = await sign_in(world, EMAIL)
    tokens = [each.form("/sign-out").values["_token"] for each in (page, await owner.get(KEYS))]
    await world.advance(minutes=11)
    before = await every_row(live)

    for route in routing.routes():
        path = re.sub(r"\{\w+\}", "x", route.path)
        if route.role != "public" and path not in ("/console/code", "/console/sign-out", "/console/switch"):
            page = await thief.request(route.method, path, data={"_token": tokens[0]}, follow=False)
            assert page.headers["Location"].startswith("/console/code"), path
        if route.method == "POST" and route.path in (*routing.NEEDS_CODE, *routing.OWN_FACTOR):
            assert ASKED in (await owner.send(Form(path, False, {"_token": tokens[1]}))).text, path
    assert await every_row(live) == before

    # A code that grows old while a question is open is asked for before the answer counts.
    page = await owner.submit(KEYS, "/rotate")
    question = await owner.send(page.form("Approve"), code=owner.phone.code())
    await world.advance(minutes=11)
    page = await owner.agree(question)
    assert len(await live.all("keys")) == 1
    assert "Copy it now" in (await owner.send(page.form("Approve"), code=owner.phone.code())).text


async def test_a_payout_waits_for_a_code_and_is_then_made_once(world, merchant, mpesa, monkeypatch):
    owner = await signed_in(merchant)
    phone = await set_up_app(owner)
    await world.advance(minutes=11)
    assert "Copy it now" in (await owner.submit(KEYS, KEYS, name="Shop")).text  # A test business asks for none.

    monkeypatch.setattr(routing, "_is_live", lambda request: True)  # A live one would call the real provider.
    page = await owner.submit("/console/payouts/new", "/payouts/new", {"destination.phone": "0700000004"}, amount="120")
    page = await owner.send(page.form(page.path))
    page = await owner.send(page.form("Approve"), code="000000")
    assert (page.status, await merchant.all("payouts")) == (422, [])
    for _ in range(2):
        assert (await owner.send(page.form("Approve"), code=phone.code())).path.startswith("/console/payouts/p")
    assert [each["amount_minor"] for each in await merchant.all("payouts")] == [12_000]


async def test_a_review_needs_a_code_only_if_it_is_about_a_payout(world, merchant, mpesa, monkeypatch):
    owner = await signed_in(merchant)
    await set_up_app(owner)
    await world.advance(minutes=11)
    await mpesa.confirm("UCE1AAA002", 450, "NOBODY")
    await world.until_idle()
    path = f"/console/reviews/{(await merchant.open_reviews())[0]['id']}"
    payout = await pay_out(mpesa)
    monkeypatch.setattr(routing, "_is_live", lambda request: True)
    assert ASKED not in (await owner.submit(path, "/resolve", customer="NOBODY")).text
    form = (await owner.get(path)).form("/resolve")
    await world.db.execute("UPDATE reviews SET payout_id = $1", payout["id"])
    assert ASKED in (await owner.send(form)).text


async def test_a_code_works_once_and_guesses_run_out_while_recovery_codes_still_work(world, live, owner):
    phone = owner.phone
    assert (await with_code(world, phone.code()))[1].status == 422  # It was used to set the app up.
    await world.advance(minutes=16)
    code = phone.code()
    assert (await with_code(world, f"{code[:3]} {code[3:]}"))[1].path == "/console"
    assert [(await with_code(world, each))[1].status for each in (code, "", "é", "1", "2")] == [422] * 5
    await world.advance(seconds=30)
    assert (await with_code(world, phone.code()))[1].status == 429

    assert [(await with_code(world, phone.recovery[0].upper()))[1].status for _ in range(2)] == [200, 422]
    page = await owner.submit("/console/two-step", "/recovery-codes")
    page = await owner.send(page.form("Approve"), code=phone.recovery[1])
    assert "Your recovery codes" in (await owner.agree(page)).text
    assert (await with_code(world, phone.recovery[2]))[1].status == 422
    used = "used a recovery code for"
    assert await told(live) == ["set up", "kept typing wrong codes for", used, used, "made new recovery codes for"]


async def test_an_app_set_up_with_only_a_password_waits_a_day_or_for_a_link(world, live):
    earlier = await signed_in(live, email=EMAIL)
    assert await attention(live) == ["second_factor.missing"]
    thief, page = await sign_in(world, EMAIL)
    phone = Phone(world, page.text)
    page = await thief.send(page.form("/set-up"), code=phone.code(), password="not the password")
    assert (page.status, Phone(world, page.text).key) == (422, phone.key)
    await thief.send(page.form("/set-up"), code=phone.code(), password=PASSWORD)
    assert phone.key not in (await thief.get(page.form("/set-up").values["_page"])).html

    assert (await earlier.get(KEYS)).path.startswith("/console/sign-in")
    page = await thief.submit(KEYS, KEYS, name="Mine", payouts="true")
    assert (page.status, "app is new" in page.text, len(await live.all("keys"))) == (403, True, 1)
    assert (await told(live), await attention(live)) == (["set up"], ["second_factor.new"])
    (factor,) = (await second_factors.every(world.db, live.tenant.id)).values()
    assert factor.waits_until - factor.created_at == timedelta(hours=24)

    await world.advance(seconds=30)
    by_link = await signed_in(live, email=EMAIL)
    await by_link.submit(KEYS, "/console/code", code=phone.code())
    assert "Copy it now" in (await by_link.submit(KEYS, KEYS, name="Shop")).text
    assert await attention(live) == []


async def test_a_code_for_one_business_opens_no_other(world, live, owner):
    other = await world.merchant(live=True)
    others_phone = await set_up_app(await signed_in(other, email=EMAIL))
    await world.advance(seconds=30)
    visitor, page = await with_code(world, owner.phone.code())
    page = await visitor.send(page.form("/switch"))
    assert (await visitor.send(page.form("/console/code"), code=owner.phone.recovery[0])).status == 422
    assert (await visitor.send(page.form("/console/code"), code=others_phone.code())).path == "/console"


async def test_the_operator_resets_a_lost_factor_with_its_password_and_the_owners_hear(world, merchant):
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    owner = await signed_in(merchant, email=EMAIL)
    await owner.submit("/console/setup/messages", "/alerts", phones="0700000009")
    await set_up_app(owner)

    status, printed, errors = await world.command("console", "reset-two-step", "--email", EMAIL, "--json")
    assert status == 0, errors
    assert (await sign_in(world, EMAIL))[1].status == 400
    page = await owner.submit(json.loads(printed)["url"].removeprefix(world.url), "Save", password=PASSWORD)
    assert page.path == "/console"
    assert await world.db.fetchval("SELECT actor FROM audit WHERE note = 'reset'") == "operator"
    await world.advance(seconds=30)
    texts = [each["text"] for each in await merchant.all("messages", kind="alert")]
    assert [sum(f"{did} the two-step" in text for text in texts) for did in ("set up", "operator reset")] == [1, 1]


async def test_an_owner_resets_a_clerks_factor_and_only_a_clerk_may_turn_theirs_off(world, live, owner):
    clerk = await signed_in(live, "clerk")
    await set_up_app(clerk)
    assert "It is off" in (await clerk.confirm("/console/two-step", "/off")).text
    token = (await owner.get(KEYS)).form("/sign-out").values["_token"]
    assert (await owner.agree(await owner.send(Form("/console/two-step/off", False, {"_token": token})))).status == 403

    await set_up_app(clerk)
    id = await world.db.fetchval("SELECT id FROM staff WHERE role = 'clerk' AND tenant_id = $1", live.tenant.id)
    assert "/console/welcome/" in (await owner.confirm(f"/console/setup/staff/{id}", "/reset-two-step")).text
    assert (await clerk.get("/console")).path.startswith("/console/sign-in")


async def test_no_secret_is_stored_plain_or_exported_and_recovery_codes_outlive_the_key(world, live, owner, tmp_path):
    await export.export(world.engine, operator_of(live.tenant).actor, tmp_path / "all.zip")
    row = json.loads(ZipFile(tmp_path / "all.zip").read("second_factors.jsonl"))
    assert set(row) == {"tenant_id", "id", "last_step", "wrong_codes", "waits_until", "created_at"}
    stored = str(await world.db.fetch("SELECT sealed, recovery_digests FROM second_factors"))
    assert owner.phone.key not in stored and owner.phone.recovery[0].replace("-", "") not in stored

    async with world.db.transaction() as tx:  # As `risiti secret-key reset` does, which needs the server stopped.
        await key_reset._set_aside(tx, Vault("another key"), "second_factors", world.clock.now())
    assert "Use a recovery code" in (await with_code(world, owner.phone.code()))[1].text
    visitor, page = await with_code(world, owner.phone.recovery[0])
    assert "Set up the app again" in page.text
    phone = await set_up_app(visitor)
    await world.advance(seconds=30)
    assert (await with_code(world, phone.code()))[1].path == "/console"


async def test_an_invited_owner_sets_up_an_app_and_loses_no_form_to_a_code(world, live):
    async with browser(world) as chromium:
        tab = await chromium.tab()
        await tab.add_init_script(AXE_SCRIPT)
        tour, link = Tour(tab), await invite(live, email=EMAIL)
        await tab.goto(link.url(""))
        await fill(tab, {"New password": PASSWORD})
        await press(tab, "Save and sign in")
        await tour.then("Scan this")
        phone = Phone(world, await tab.inner_text("main"))
        await fill(tab, {"Code that the app shows": phone.code(), "Your password": PASSWORD})
        await press(tab, "Turn it on")
        await tour.then("not shown again")
        await tour.visit("/console/two-step")
        await tour.visit("/console/setup/staff")
        await tour.visit(f"/console/setup/staff/{link.member.id}")

        await world.advance(minutes=11)
        await tab.goto(KEYS)
        await fill(tab, {"Name": "Payroll"})
        await tab.get_by_label("It may send money out").check()
        await press(tab, "Make a key")
        await tab.get_by_label("Code", exact=True).fill("000000")
        await press(tab, "Approve and go on")
        await tour.then("is wrong")
        await tab.get_by_label("Code", exact=True).fill(phone.code())
        await press(tab, "Approve and go on")
        await sees(tab, "Copy it now")

        await tab.context.clear_cookies()
        await tab.goto(KEYS)
        await fill(tab, {"Email": EMAIL, "Password": PASSWORD})
        await press(tab, "Sign in")
        await tour.then("Lost your phone?")
        await world.advance(seconds=30)
        await tab.get_by_label("Code", exact=True).fill(phone.code())
        await press(tab, "Sign in")
        await sees(tab, "Payroll")
    assert [each["payouts"] for each in await live.all("keys") if each["name"] == "Payroll"] == [True]
