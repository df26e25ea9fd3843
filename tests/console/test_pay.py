import asyncio

import pytest
from yarl import URL

from risiti.features.payments.pay_page import limits
from risiti.infra.audit import Actor
from risiti.tenants import tenants, throttle
from tests.support.browser import browser, fill, press, sees
from tests.support.console import Visitor, signed_in
from tests.support.merchant import send

PRIVATE = {"name": "Baobab Bakery", "phone": "0700000999", "email": "stored@example.com"}
TYPED = {"account": "ac 1", "amount": "1,500", "phone": "0700 000 001"}


async def turn_on(merchant, *connections, **more):
    settings = {"enabled": True, "connections": [connection.id for connection in connections], **more}
    return URL((await merchant.patch("/v1/pay-page", settings))["url"]).path


async def link_of(merchant, order):
    return URL((await merchant.post(f"/v1/orders/{order['id']}/link"))["url"]).path


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AC-1", **PRIVATE)


@pytest.fixture
async def page(merchant, mpesa, paystack, customer):
    return await turn_on(merchant, mpesa, paystack)


@pytest.fixture
async def payer(world):
    return await Visitor.arrive(world)


async def test_it_is_off_until_turned_on_with_connections_that_can_collect(world, merchant, mpesa, payer):
    order, bank, monnify = (
        await merchant.order("O-1"),
        await merchant.connect("bank"),
        await merchant.connect("monnify"),
    )
    strangers = await (await world.merchant()).connect()
    assert await merchant.get("/v1/pay-page") == {
        "enabled": False, "connections": [], "currency": "KES", "by_account": True, "url": None,
    }  # fmt: skip
    assert (await merchant.request("POST", f"/v1/orders/{order['id']}/link")).status == 409
    for connections, status in (([], 422), ([bank.id], 422), ([mpesa.id, monnify.id], 422), ([strangers.id], 404)):
        reply = await merchant.request("PATCH", "/v1/pay-page", {"enabled": True, "connections": connections})
        assert reply.status == status
    assert (await payer.get("/pay/" + "0" * 32)).status == 404

    await merchant.customer("AC-1")
    path = await turn_on(merchant, mpesa)
    link = await link_of(merchant, order)
    forms = [(await payer.get(each)).form(each) for each in (path, link)]
    await merchant.patch("/v1/pay-page", {"enabled": False})
    for form in forms:
        closed = await payer.send(form, TYPED)
        assert (closed.status, closed.forms, "is not taking payments" in closed.text) == (409, [], True)
    assert mpesa.charges == []


async def test_a_connection_without_a_passkey_is_not_offered(merchant, mpesa, page, payer):
    assert "M-Pesa" in (await payer.get(page)).text

    await merchant.patch(f"/v1/connections/{mpesa.id}", {"credentials": {"passkey": None}})

    assert "M-Pesa" not in (await payer.get(page)).text
    refused = await merchant.request("PATCH", "/v1/pay-page", {"connections": [mpesa.id], "by_account": False})
    assert (refused.status, "needs passkey" in refused.json["detail"]) == (422, True)


async def test_a_payer_is_prompted_and_sees_the_result_and_nothing_of_the_customer(
    world, merchant, mpesa, customer, page, payer
):
    assert "M-Pesa phone number" in (await payer.get(page)).text
    waiting = await payer.submit(page, page, TYPED)
    assert "Check your phone" in waiting.text
    assert "Enter your M-Pesa PIN" in waiting.text
    (charge,) = mpesa.charges
    assert (charge.payer, charge.amount_minor) == ("254700000001", 150_000)

    mpesa.simulator.approve(charge)
    await world.until_idle()
    paid = await payer.get(waiting.path)
    assert "Payment received" in paid.text
    assert mpesa.money[0].number in paid.text
    assert await merchant.credit(customer) == 150_000
    for secret in ("Baobab", "700000999", "stored@", customer["id"], "700000001"):
        assert secret not in waiting.html + paid.html
    assert (await payer.get(f"{page}/{'0' * 32}")).status == 404


async def test_a_decline_is_in_plain_words_and_can_be_tried_again(world, mpesa, page, payer):
    waiting = await payer.submit(page, page, TYPED)
    mpesa.simulator.decline(mpesa.charges[0], "1")
    await world.until_idle()

    declined = await payer.get(waiting.path)
    assert "Your M-Pesa balance is too low." in declined.text
    await payer.submit(declined.links[-1], page, phone=TYPED["phone"])
    assert [charge.amount_minor for charge in mpesa.charges] == [150_000] * 2


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"phone": ""}, "must be a Kenyan mobile number"),  # And not the stored one instead.
        ({"phone": "12345"}, "must be a Kenyan mobile number"),
        ({"account": "AC-2"}, "Account number is not one that we know."),
        ({"account": ""}, "Account number is not one that we know."),
        ({"amount": ""}, "Amount in KES is needed."),
        ({"amount": "-5"}, "must be a number"),
        ({"amount": "10.50"}, "M-Pesa takes whole shillings"),
    ],
)
async def test_a_mistake_is_named_and_prompts_nobody(mpesa, page, payer, typed, said):
    refused = await payer.submit(page, page, TYPED | typed)
    assert (refused.status, mpesa.charges) == (422, [])
    assert said in refused.text


async def test_only_the_chosen_connections_are_used(merchant, page, payer):
    other = await merchant.connect("mpesa")
    assert (await payer.submit(page, page, TYPED, connection=other.id)).status == 409
    assert other.charges == []


async def test_a_double_click_or_a_resubmitted_form_prompts_once(world, mpesa, page, payer):
    form = (await payer.get(page)).form(page)
    pages = await asyncio.gather(*(payer.send(form, TYPED) for _ in range(5)))
    await world.db.execute("DELETE FROM risiti_idempotency_keys")  # As when they expire: the payment bears the key.
    pages.append(await payer.send(form, TYPED))

    assert {(each.status, each.path) for each in pages} == {(200, pages[0].path)}
    assert (await payer.send(form, TYPED, amount="2000")).status == 409
    assert len(mpesa.charges) == 1


async def test_a_phone_cannot_be_flooded_from_any_number_of_browsers_and_processes(world, merchant, mpesa, page):
    process = await world.process()

    async def attempt(number):
        await merchant.customer(f"B-{number}")
        visitor, spelling = await Visitor.arrive(world), ("0700000001", "+254 700 000 001")[number % 2]
        form = (await visitor.get(page)).form(page)
        values = form.values | TYPED | {"account": f"B-{number}", "phone": spelling}
        server = process.url if number % 3 else world.url
        async with visitor.http.post(server + page, data=values, allow_redirects=False) as reply:
            return reply.status

    assert sorted(await asyncio.gather(*map(attempt, range(8)))) == [303] * 3 + [429] * 5
    assert len(mpesa.charges) == 3


@pytest.mark.settings(worker=False)
async def test_patience_does_not_get_round_the_daily_limit_of_a_phone(world, mpesa, page, payer):
    for _ in range(limits.BY_PHONE_DAILY.most + 1):
        last = await payer.submit(page, page, TYPED)
        world.clock.advance(limits.BY_PHONE.per)
    assert (last.status, len(mpesa.charges)) == (429, 12)
    assert "Try again in 23 hours." in last.text


async def test_answered_prompts_can_be_tried_again_at_once_and_cancelled_ones_cannot(world, mpesa, page, payer):
    for code in ("2001", "1", "1037", "2001", "2001", "2001", "2001", "1032", "1037", "1032"):
        assert (await payer.submit(page, page, TYPED)).status == 200
        mpesa.simulator.decline(mpesa.charges[-1], code)
        await world.until_idle()

    refused = await payer.submit(page, page, TYPED)

    assert (refused.status, "Try again in 5 minutes" in refused.text) == (429, True)
    assert len(mpesa.charges) == 10


async def test_wrong_pins_do_not_get_round_the_daily_limit_and_outages_use_none_of_it(world, mpesa, page, payer):
    mpesa.simulator.plan.request = "outage"
    assert [(await payer.submit(page, page, TYPED)).status for _ in range(4)] == [200] * 4
    mpesa.simulator.plan.request = "answer"
    for _ in range(limits.BY_PHONE_DAILY.most):
        assert (await payer.submit(page, page, TYPED)).status == 200
        mpesa.simulator.decline(mpesa.charges[-1], "2001")
        await world.until_idle()

    assert "Try again in 24 hours." in (await payer.submit(page, page, TYPED)).text


async def test_a_second_prompt_waits_for_a_warning_in_any_browser(world, mpesa, page, payer):
    other_tab, stranger = (await payer.get(page)).form(page), await Visitor.arrive(world)
    await payer.submit(page, page, TYPED)
    assert "001" not in (await stranger.get(page)).text

    for visitor, warned in (
        (payer, await payer.send(other_tab, TYPED, phone="0700000002")),
        (stranger, await stranger.submit(page, page, TYPED)),
    ):
        before = len(mpesa.charges)
        assert (warned.status, "you pay twice" in warned.text) == (409, True)
        await visitor.send(warned.form("Send another request anyway"))
        assert len(mpesa.charges) == before + 1
    assert len(mpesa.charges) == 3


@pytest.mark.settings(worker=False)
async def test_no_pin_is_asked_for_when_no_prompt_is_known_to_be_on_the_phone(world, mpesa, page, payer):
    sent = await payer.submit(page, page, TYPED)
    mpesa.simulator.plan.request = "cut"
    unsure = await payer.submit(page, page, TYPED)
    world.clock.advance(limits.BY_PHONE.per)
    gone = await payer.get(sent.path)

    assert ("could not confirm" in unsure.text, "has run out" in gone.text) == (True, True)
    assert ["PIN" in each.text for each in (sent, unsure, gone)] == [True, False, False]
    world.clock.advance(limits.BY_PHONE_DAILY.per)
    assert (await payer.get(page)).form(page).values["phone"] == ""


async def test_a_payer_mends_a_wrong_phone_and_a_wrong_pin_and_is_told_of_a_reversal(world, merchant, mpesa, page):
    link = await link_of(merchant, await merchant.order("O-1", 70_000))
    async with browser(world) as chromium:
        tab = await chromium.tab(width=375)
        await tab.goto(link)
        await fill(tab, {"phone number": "0700000009"})
        await press(tab, "Send the request to my phone")
        await press(tab, "Nothing came? Start again", "link")
        await sees(tab, "ending in 009 is still open")
        await fill(tab, {"phone number": "0700000001"})
        await press(tab, "Send another request anyway")
        await sees(tab, "Check your phone")
        mpesa.simulator.decline(mpesa.charges[1], "2001")
        await press(tab, "Try again", "link")
        await press(tab, "Send the request to my phone")
        await sees(tab, "Check your phone")
        mpesa.simulator.approve(mpesa.charges[2])
        await sees(tab, "has your payment")
        assert [each.payer[-3:] for each in mpesa.charges] == ["009", "001", "001"]

        (receipt,) = await merchant.all("receipts")
        await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
        await world.until_idle()
        await tab.reload()
        await sees(tab, "This payment was reversed or refunded")
        assert "has your payment" not in await tab.content()


async def test_an_account_is_limited_whatever_the_phone(mpesa, page, payer):
    pages = [
        await payer.submit(page, page, TYPED, phone=f"070000010{n}", account=("AC-1", "ac1")[n % 2]) for n in range(7)
    ]
    assert [each.status for each in pages] == [200] * 6 + [429]
    assert len(mpesa.charges) == 6


@pytest.mark.settings(trusted_proxies="127.0.0.1/32")
async def test_an_address_cannot_try_account_numbers_in_bulk(page, payer, monkeypatch):
    monkeypatch.setattr(limits, "BY_ADDRESS", throttle.Rule("address", 2, limits.BY_ADDRESS.per))
    senders = ["192.0.2.1"] * 3 + ["192.0.2.2"]
    tries = [await payer.submit(page, page, TYPED, account="X", headers={"X-Forwarded-For": each}) for each in senders]
    assert [each.status for each in tries] == [422, 422, 429, 422]


async def test_an_orders_link_fixes_the_amount_and_closes_once_paid(world, merchant, mpesa, customer, payer):
    path = await turn_on(merchant, mpesa, by_account=False)
    order = await merchant.order("O-1", 70_000, customer="AC-1")
    link = await link_of(merchant, order)
    assert link == await link_of(merchant, order) != await link_of(merchant, await merchant.order("O-2"))
    assert (await payer.get(path)).forms == []

    waiting = await payer.submit(link, link, TYPED)
    second = await (await Visitor.arrive(world)).submit(link, link, phone="0700000002", anyway="true")
    assert "is waiting on a phone" in second.text
    (charge,) = mpesa.charges
    assert charge.amount_minor == 70_000
    assert "AC-1" not in waiting.text + second.text

    mpesa.simulator.approve(charge)
    await merchant.becomes("orders", order, "paid")
    assert "This order is paid" in (await payer.get(link)).text


async def test_a_checkout_leads_to_the_provider_and_gives_way_to_a_prompt(merchant, mpesa, paystack, page, payer):
    link = await link_of(merchant, await merchant.order("O-1", customer="AC-1"))
    by_card = f"{link}?by={paystack.id}"
    assert "Email is needed." in (await payer.submit(by_card, link)).text  # And not the stored one instead.

    sent = await payer.submit(by_card, link, email="payer@example.com")
    assert sent.headers["Location"] == paystack.simulator.checkout_url(paystack.charges[0])
    await payer.submit(link, link, phone="0700000001")
    assert [each["status"] for each in await merchant.all("payments")] == ["cancelled", "processing"]


async def test_a_payer_who_comes_back_declined_is_told_why_until_another_try_goes_through(paystack, page, payer):
    await payer.submit(f"{page}?by={paystack.id}", page, account="AC-1", amount="1500", email="payer@example.com")
    (charge,) = paystack.charges

    async def come_back():
        back = await send(paystack.merchant.world.http, "GET", charge.return_url)
        return (await payer.get(URL(back.headers["Location"]).path_qs)).text

    paystack.simulator.decline(charge, "Insufficient Funds")
    declined = await come_back()
    paystack.simulator.transactions[charge.account, charge.request["reference"]]["status"] = "processing"

    assert ("There is not enough money in that account." in declined, "Try again" in declined) == (True, True)
    assert "not enough money" not in await come_back()


@pytest.mark.settings(breaker_failures=1)
async def test_an_outage_is_told_without_the_merchants_words(mpesa, page, payer):
    mpesa.simulator.plan.request = "outage"
    failed, paused = [await payer.submit(page, page, TYPED) for _ in range(2)]
    assert (failed.status, paused.status) == (200, 503)
    assert all("The payment service is not available." in each.text for each in (failed, paused))


async def test_the_owner_turns_it_on_in_the_console(merchant, mpesa):
    owner, path = await signed_in(merchant), "/console/setup/pay-page"
    assert "Ways to pay needs at least one" in (await owner.submit(path, path, enabled="true")).text

    saved = await owner.submit(path, path, {f"connections:{mpesa.id}": "true"}, enabled="true")
    settings = await merchant.get("/v1/pay-page")
    assert (settings["enabled"], settings["connections"], settings["url"] in saved.links) == (True, [mpesa.id], True)


async def test_a_clerk_gets_an_orders_link(merchant, page):
    order, clerk = await merchant.order("O-1"), await signed_in(merchant, "clerk")
    shown = await clerk.submit(f"/console/orders/{order['id']}", "/link")
    assert await link_of(merchant, order) in shown.text


async def test_a_suspended_business_takes_no_payment(world, merchant, mpesa, page, payer):
    form = (await payer.get(page)).form(page)
    suspension = tenants.Suspension(suspended=True)
    await tenants.set_suspended(world.db, Actor.engine(merchant.tenant.id), suspension, world.clock.now())
    assert ("Payments are closed" in (await payer.send(form, TYPED)).text, mpesa.charges) == (True, [])


async def test_a_link_that_gained_a_slash_still_names_a_mistake_beside_its_form(page, payer):
    refused = await payer.submit(f"{page}/", page, TYPED, account="AC-2")
    assert "Account number is not one that we know." in refused.form(page).text


@pytest.mark.settings(worker=False)
async def test_reloading_the_way_back_from_a_checkout_stops_asking_the_provider(world, merchant, paystack):
    payment = await paystack.pay()
    (charge,) = paystack.charges
    for _ in range(10):
        await send(world.http, "GET", charge.return_url)
    paystack.simulator.plan.drop = 1
    paystack.simulator.approve(charge)

    assert (await send(world.http, "GET", charge.return_url)).body == b"Your payment has not been confirmed yet."
    assert (await merchant.post(f"/v1/payments/{payment['id']}/refresh"))["status"] == "completed"
