import asyncio
import re

import pytest

from risiti.features.messages.gateways import GATEWAYS
from risiti.rails.registry import RAILS
from risiti.testing.sandbox.radius_tables import open_radius_tables
from risiti.testing.sandbox.router import open_router
from tests.support.console import PASSWORD, Visitor, signed_in
from tests.support.merchant import Merchant

SETUP = "/console/setup"


@pytest.fixture
async def owner(merchant):
    return await signed_in(merchant)


def under_credentials(credentials):
    return {f"credentials.{name}": value for name, value in credentials.items()}


def secret_on(page):
    return re.search(r'class="copy">([^<]+)', page.html)[1]


async def test_every_rail_is_connected_from_its_form_and_saved_again_unchanged(world, merchant, owner):
    for provider in RAILS:
        simulator, path = world.sandbox.simulators[provider], f"{SETUP}/connections/new/{provider}"
        credentials = simulator.new_credentials()
        form = (await owner.get(path, bank=credentials.pop("preset", ""))).form(path)
        unasked = {"credentials.public_key", "credentials.secret_key"} if provider == "bank" else set()
        assert under_credentials(credentials).keys() - unasked <= form.values.keys()
        page = await owner.send(form, under_credentials(credentials), base_url=simulator.url)
        made = (await merchant.all("connections"))[-1]
        assert made["provider"] == provider
        assert (made["webhook_url"] in page.text) == (RAILS[provider].registration != "not_needed")
        assert not [value for name, value in credentials.items() if name not in made["details"] and value in page.html]

        for named in ("/credentials", "/settings"):
            assert "You changed nothing" in (await owner.send(page.form(named))).text
        assert await merchant.fresh("connections", made) == made
        assert (await merchant.post(f"/v1/connections/{made['id']}/check"))["findings"][0]["ok"], provider


async def test_a_connection_is_checked_mended_registered_and_disabled(merchant, owner):
    connection = await merchant.connect("mpesa", webhooks=False, credentials={"consumer_secret": "wrong"})
    path = f"{SETUP}/connections/{connection.id}"
    assert "The check found a problem" in (await owner.submit(path, "/check")).text

    mended = {"credentials.consumer_secret": "right", "credentials.security_credential:remove": "true"}
    question = await owner.submit(path, "/credentials", mended)
    assert "Consumer secret, Security credential" in question.text
    assert "The check found a problem" in (await owner.submit(path, "/check")).text  # Nothing has changed yet.
    await owner.agree(question)
    await owner.submit(path, "/register")
    assert connection.simulator.webhook_urls[connection.account] == connection.webhook_url
    kept = (await merchant.world.engine.connections.get(merchant.tenant, connection.id)).rail.credentials
    assert (kept.passkey.get_secret_value(), kept.security_credential) == (connection.credentials["passkey"], None)

    await owner.submit(path, "/settings", name="Till", books_from="2026-01-01T03:00")
    await owner.confirm(path, "/switch")
    view = await connection.view()
    assert (view["name"], view["books_from"], view["enabled"]) == ("Till", "2026-01-01T00:00:00Z", False)


async def test_a_refused_form_keeps_what_was_typed_and_shows_no_secret(merchant, owner):
    path = f"{SETUP}/connections/new/mpesa"
    typed = {"consumer_key": "k3y-typed", "consumer_secret": "s", "passkey": "p", "shortcode": "12", "certificate": "x"}
    page = await owner.submit(path, path, under_credentials(typed))

    assert (page.status, page.form(path).values["credentials.shortcode"]) == (422, "12")
    assert [has["name"] for _, has in page.tags if "aria-invalid" in has] == [
        "credentials.shortcode",
        "credentials.certificate",
    ]
    assert ("details", {"open": None}) in page.tags
    assert "Shortcode must be 5 to 8 digits." in page.text
    assert ("k3y-typed" in page.html, await merchant.all("connections")) == (False, [])


async def test_a_key_is_made_once_replaced_and_revoked(world, merchant, owner):
    async def works(api_key):
        return (await Merchant(world, merchant.tenant, api_key, world.url).request("GET", "/v1/keys")).status == 200

    path = f"{SETUP}/keys"
    form = (await owner.get(path)).form("Make a key")
    (first,) = {secret_on(each) for each in await asyncio.gather(*(owner.send(form, name="Shop") for _ in range(2)))}
    assert [(each["name"], each["payouts"]) for each in await merchant.all("keys")][1:] == [("Shop", False)]
    assert first not in (await owner.get(path)).html

    second = secret_on(await owner.confirm(path, "/rotate"))
    await owner.confirm(path, "/revoke")
    assert [await works(first), await works(second)] == [True, False]


async def test_an_endpoint_is_added_changed_and_disabled(world, merchant, owner):
    path = f"{SETUP}/endpoints"
    first = secret_on(
        await owner.submit(
            path, path, url=world.shop.url, **{"types:order.paid": "true", "types:payment.failed": "true"}
        )
    )
    (made,) = await merchant.all("endpoints")
    assert made["types"] == ["order.paid", "payment.failed"]

    path += f"/{made['id']}"
    assert secret_on(await owner.confirm(path, "/rotate")) != first
    await owner.submit(path, path, {"types:order.paid": None, "types:payment.failed": None})
    await owner.confirm(path, "/switch")
    assert await merchant.fresh("endpoints", made) == made | {"types": None, "enabled": False}


async def test_a_limit_is_typed_in_shillings_and_lifted_by_a_blank(merchant, owner):
    path = f"{SETUP}/limits"
    await owner.submit(path, path, currency="kes", per_payout="1,500.50", daily="10000")
    page = await owner.submit(f"{path}?currency=KES", path, daily="")
    assert "KES 1,500.50 No limit" in page.text


async def test_staff_are_invited_changed_and_disabled_but_never_the_last_owner(world, owner):
    path, clerk = f"{SETUP}/staff", await Visitor.arrive(world)
    link = secret_on(await owner.submit(path, path, email="clerk@example.com")).removeprefix(world.url)
    await clerk.submit(link, link, password=PASSWORD)
    own, theirs = [each for each in (await owner.get(path)).links if each.startswith(f"{path}/")]

    for act, named, values in ((owner.submit, own, {"role": "clerk"}), (owner.confirm, "/switch", {})):
        assert "That is the only owner." in (await act(own, named, values)).text
    assert (await clerk.get(path)).status == 403
    await owner.submit(theirs, theirs, role="owner")
    assert (await clerk.get(path)).status == 200
    assert "/console/welcome/" in secret_on(await owner.submit(theirs, "/link"))
    await owner.confirm(theirs, "/switch")
    assert (await clerk.get(path)).path.startswith("/console/sign-in")


async def test_a_plan_is_made_and_an_edit_keeps_terms_that_only_the_api_offers(merchant, owner):
    path = f"{SETUP}/plans/new"
    speeds = {"download_kbps": "10,000", "upload_kbps": "5000"}
    await owner.submit(path, path, {"reminders:P3D": "true"} | speeds, name="Home", amount="1,500", currency="KES")
    (plan,) = await merchant.all("plans")
    terms = {"amount_minor": 150_000, "period": "P1M", "grace": None, "reminders": ["P3D"], "download_kbps": 10_000}
    assert terms.items() <= plan.items()

    plan = await merchant.patch(f"/v1/plans/{plan['id']}", {"grace": "PT90M", "reminders": ["P2W"]})
    path = f"{SETUP}/plans/{plan['id']}"
    await owner.submit(path, path, amount="2000")
    await owner.confirm(path, "/switch")
    assert await merchant.fresh("plans", plan) == plan | {"amount_minor": 200_000, "enabled": False, "version": 4}


async def test_cutoffs_take_no_more_people_than_the_owner_was_shown(merchant, owner):
    path = f"{SETUP}/plans"
    plan = await merchant.post("/v1/plans", {"name": "P", "amount_minor": 100, "currency": "KES", "period": "P1M"})
    stale = (await owner.get(path)).form("/confirm")
    await merchant.customer("A1")
    await merchant.post("/v1/subscriptions", {"customer": "A1", "plan": plan["id"], "login": "a1"})

    refused = await owner.agree(await owner.send(stale))
    assert (refused.status, "1 person would be cut off at once" in refused.text) == (409, True)
    for named, state in (("/confirm", "on"), ("/pause", "paused")):
        await owner.confirm(path, named)
        assert (await merchant.get("/v1/subscriptions/cutoffs"))["state"] == state


async def test_the_radius_database_and_a_router_are_added_checked_and_saved_again(world, cluster, merchant, owner):
    saved = {}
    async with open_radius_tables(cluster, world.clock) as tables, open_router(tables) as router:
        for resource, form in (("radius_databases", tables.form), ("routers", router.form)):
            action = f"{SETUP}/{resource.replace('_', '-')}"
            await owner.submit(f"{SETUP}/routers", action, form)
            (made,) = await merchant.all(resource)
            path = f"{action}/{made['id']}"
            assert "You changed nothing" in (await owner.submit(path, path)).text
            assert "The check passed" in (await owner.submit(path, "/check")).text
            assert (form.get("secret") or form["password"]) not in (await owner.get(path)).html
            saved[resource] = path, made
        await world.until_idle()
    for resource, (path, made) in saved.items():
        await owner.confirm(path, "/switch")
        assert await merchant.fresh(resource, made) == made | {"enabled": False}


async def test_a_channel_is_added_tried_and_saved_again(world, merchant, owner):
    for name in GATEWAYS:
        assert (await owner.get(f"{SETUP}/messages/channels/new/{name}")).status == 200
    gateway, path = world.sandbox.sms["africastalking"], f"{SETUP}/messages/channels/new/africastalking"
    page = await owner.submit(path, path, under_credentials(gateway.channel()["credentials"]), base_url=gateway.url)
    assert gateway.key not in page.html

    assert "Saved." in (await owner.submit(page.path, page.path, priority="2")).text
    await owner.submit(page.path, "/test", to="0700000001")
    assert [text.to for text in gateway.sent] == ["+254700000001"]
    gateway.plan.credit = 0
    assert "The account has no credit." in (await owner.submit(page.path, "/test", to="0700000001")).text
    await owner.confirm(page.path, "/switch")
    assert [(each["priority"], each["enabled"]) for each in await merchant.all("channels")] == [(2, False)]


async def test_alerts_and_templates_are_changed(merchant, owner):
    await owner.submit(f"{SETUP}/messages", "/alerts", phones="0700000001\r\n0700000002")
    assert await merchant.get("/v1/alert-contacts") == {"phones": ["+254700000001", "+254700000002"], "emails": []}

    path, stock = f"{SETUP}/templates", await merchant.get("/v1/message-templates/receipt")
    assert "has no blank {balance}" in (await owner.submit(path, "/receipt", text="{balance}")).text
    assert "TEST Asante, A customer!" in (await owner.confirm(path, "/receipt", text="Asante,\r\n{name}!")).text
    await owner.confirm(path, "/receipt", text="")
    assert await merchant.get("/v1/message-templates/receipt") == stock


async def test_a_mistyped_field_is_told_in_words_at_both_doors(merchant, owner):
    path = f"{SETUP}/staff"
    assert "Email must be an email address" in (await owner.submit(path, path, email="clerk@example")).text
    assert "Email is needed." in (await owner.submit(path, path)).text
    reply = await merchant.request("POST", "/v1/routers", {"address": "a b", "secret": "a\nb"})
    assert [each["detail"] for each in reply.json["errors"]] == [
        "is not in the right form. Look for a stray or missing character.",
        "must be one line of plain text.",
    ]


async def test_the_overview_leads_to_the_switch_of_paused_cutoffs(merchant, owner):
    for named in ("/confirm", "/pause"):
        await owner.confirm(f"{SETUP}/plans", named)
    link = re.search(r'href="([^"]+)"><span>Cut-offs are paused', (await owner.get("/console")).html)[1]
    assert "Cut-offs are on." in (await owner.confirm(link, "Turn cut-offs on")).text
