import asyncio
import json

import pytest
from yarl import URL

from risiti.errors import Conflict
from risiti.tenants import sessions, staff
from risiti.tenants.keys import operator_of
from tests.support.console import PASSWORD, Visitor, invite, signed_in

SIGN_IN = "/console/sign-in"


async def sign_in(world, email, password=PASSWORD, path=SIGN_IN, **options):
    visitor = await Visitor.arrive(world)
    return visitor, await visitor.submit(path, SIGN_IN, email=email, password=password, **options)


async def test_the_first_owner_comes_from_a_link_that_a_preview_does_not_spend(world, merchant):
    _, printed, _ = await world.command("console", "link", "--email", "Owner@Example.com", "--json")
    link = json.loads(printed)
    path, owner = URL(link["url"]).path, await Visitor.arrive(world)
    for method in ("HEAD", "GET"):
        assert (await (await Visitor.arrive(world)).request(method, path)).status == 200

    short = await owner.submit(path, path, password="short")
    assert (short.status, "New password must have 12 to 200 characters." in short.text) == (422, True)
    form = short.form(path)
    for page in await asyncio.gather(*(owner.send(form, password=PASSWORD) for _ in range(2))):
        assert (page.path, "owner@example.com · Owner" in page.text) == ("/console", True)
    assert (await owner.get(path)).status == 410


async def test_a_link_dies_with_age_or_with_a_newer_one(world, merchant):
    old, new = [await invite(merchant, email="a@example.com") for _ in range(2)]
    visitor = await Visitor.arrive(world)
    assert [(await visitor.get(each.url(""))).status for each in (old, new)] == [410, 200]
    world.clock.advance(staff.LINK_LASTS)
    assert (await visitor.get(new.url(""))).status == 410


async def test_recovery_replaces_the_password_and_signs_other_browsers_out(world, merchant):
    before = await signed_in(merchant, email="a@example.com")
    path = (await invite(merchant, None, "a@example.com")).url("")
    await (await Visitor.arrive(world)).submit(path, path, password="another long password")

    assert (await before.get("/console")).path.startswith(SIGN_IN)
    assert (await sign_in(world, "a@example.com"))[1].status == 400
    assert (await sign_in(world, " A@example.com", "another long password"))[1].path == "/console"


async def test_a_session_ends_on_signing_out_with_age_and_when_its_member_is_disabled(world, merchant):
    leaving, ageing = await signed_in(merchant), await signed_in(merchant)
    disabled = await signed_in(merchant, "clerk")
    token = next(each.value for each in leaving.http.cookie_jar)
    assert token not in str(await world.db.fetch("SELECT sessions::text FROM sessions"))

    assert "You are signed out." in (await leaving.submit("/console", "/sign-out")).text
    assert await sessions.resume(world.db, token, None, world.clock.now()) is None
    clerk = (await staff.every(world.db, merchant.tenant.id))[-1]
    off = staff.MemberChange(enabled=False)
    await staff.change(world.db, operator_of(merchant.tenant), clerk.id, off, world.clock.now())
    assert (await disabled.get("/console")).path.startswith(SIGN_IN)
    assert (await ageing.get("/console")).path == "/console"
    world.clock.advance(sessions.LASTS)
    assert (await ageing.get("/console")).path.startswith(SIGN_IN)


async def test_the_only_owner_stays(world, merchant):
    owner, caller = (await invite(merchant)).member, operator_of(merchant.tenant)
    for change in ({"enabled": False}, {"role": "clerk"}):
        with pytest.raises(Conflict):
            await staff.change(world.db, caller, owner.id, staff.MemberChange(**change), world.clock.now())


async def test_guesses_at_once_are_throttled_by_account_and_the_wait_ends(world, merchant):
    await signed_in(merchant, email="a@example.com")
    guesses = await asyncio.gather(*(sign_in(world, "a@example.com", f"guess {n}") for n in range(13)))
    assert sorted(page.status for _, page in guesses) == [400] * 10 + [429] * 3

    assert "Try again in 15 minutes." in (await sign_in(world, "a@example.com"))[1].text
    world.clock.advance(sessions.BY_ACCOUNT.per)
    assert (await sign_in(world, "a@example.com"))[1].path == "/console"


@pytest.mark.settings(trusted_proxies="127.0.0.1/32")
async def test_guesses_are_throttled_by_network(world, monkeypatch):
    monkeypatch.setattr(sessions, "BY_ADDRESS", sessions.throttle.Rule("address", 2, sessions.BY_ADDRESS.per))
    senders = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:1::1"]
    tries = [await sign_in(world, f"{each}@example.com", headers={"X-Forwarded-For": each}) for each in senders]
    assert [page.status for _, page in tries] == [400, 400, 429, 400]


@pytest.mark.parametrize("target", ["https://example.com/console", "//example.com", "/\\example.com"])
async def test_signing_in_never_leads_to_another_site(world, merchant, target):
    await signed_in(merchant, email="a@example.com")
    _, page = await sign_in(world, "a@example.com", path=str(URL(SIGN_IN).with_query(next=target)), follow=False)
    assert page.headers["Location"] == "/console"


async def test_one_password_opens_only_the_businesses_that_have_it(world, merchant):
    live, strangers = await world.merchant(live=True), await world.merchant()
    for each in (merchant, live):
        await signed_in(each, email="a@example.com")
    link = await invite(strangers, email="a@example.com")
    await sessions.accept(world.db, link.token, "somebody else's password", None, world.clock.now())

    visitor, page = await sign_in(world, "a@example.com")
    assert (await visitor.send(page.form("/switch"), tenant=strangers.tenant.id)).status == 404
    assert "Go to A business (test)" in (await visitor.send(page.form("/switch"))).text
    assert (await visitor.send(page.form("/sign-out"))).status == 403  # That tab was the test business's.


@pytest.mark.settings(worker=False)
async def test_cookies_are_secure_behind_https(world):
    object.__setattr__(world.engine.settings, "public_url", "https://pay.example.com")
    cookie = (await (await Visitor.arrive(world)).get(SIGN_IN)).headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))


async def test_opening_ones_own_account_buys_no_guesses_at_a_namesakes(world, merchant, monkeypatch):
    monkeypatch.setattr(sessions, "BY_ACCOUNT", sessions.throttle.Rule("account", 2, sessions.BY_ACCOUNT.per))
    await signed_in(merchant, email="a@example.com")
    assert [(await sign_in(world, "a@example.com"))[1].status for _ in range(3)] == [200] * 3

    link = await invite(await world.merchant(), email="a@example.com")
    await sessions.accept(world.db, link.token, "a guess at theirs", None, world.clock.now())
    assert [(await sign_in(world, "a@example.com", "a guess at theirs"))[1].status for _ in range(3)] == [200, 200, 429]
