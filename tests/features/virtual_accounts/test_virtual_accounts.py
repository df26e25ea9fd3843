"""A customer's own bank account, at each provider that gives one."""

import asyncio
import json
import logging
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

from risiti.features.operations import catalogue
from risiti.features.virtual_accounts import opening
from risiti.rails.calls import ProviderError, Refused, misconfigured
from risiti.rails.registry import RAILS
from risiti.rails.virtual_accounts import OpensAccounts
from risiti.testing.sandbox.virtual_accounts import REFUSED_IDENTITY
from tests.support.console import Visitor, signed_in
from tests.support.replay import replaying

PATH = "/v1/virtual-accounts"
BVN, NIN, OWN_ACCOUNT = "22212345678", "70198765432", "0691234509"
each_provider = pytest.mark.parametrize("provider", [name for name in RAILS if issubclass(RAILS[name], OpensAccounts)])


async def customer_of(merchant, account, **more):
    return await merchant.customer(account, **{"name": "Ada Obi", "email": f"{account.lower()}@example.com"} | more)


def ask(gateway, customer, key=None, **more):
    form = {"connection": gateway.id, "customer": customer["id"], **more}
    return gateway.merchant.request("POST", PATH, form, **({"key": key} if key else {}))


async def opened(gateway, customer, **more):
    reply = await ask(gateway, customer, **more)
    assert reply.status == 201, reply.body
    return reply.json


def open_at(gateway):
    return [each.number for each in gateway.simulator.virtual_accounts.of(gateway.account) if each.is_open]


async def deposit(gateway, minor, number):
    await gateway.simulator.deposit(gateway.account, minor, number)
    await gateway.merchant.world.until_idle()


async def pull(gateway):
    world = gateway.merchant.world
    world.clock.advance(timedelta(seconds=2))
    await gateway.merchant.post(f"/v1/connections/{gateway.id}/reconcile", {})


@each_provider
async def test_an_account_is_opened_once_and_its_deposits_follow_its_customer(world, merchant, provider):
    gateway, ada = await merchant.connect(provider), await customer_of(merchant, "A1")

    replies = await asyncio.gather(*(ask(gateway, ada) for _ in range(3)))

    account = replies[0].json
    number = account["account_number"]
    assert sorted(each.status for each in replies) == [200, 200, 201]
    assert [each.json for each in replies] == [account] * 3
    assert (open_at(gateway), account["status"]) == ([number], "active")
    assert account["bank_name"]
    assert await merchant.all("virtual-accounts", customer="A1") == [await merchant.fresh("virtual-accounts", account)]

    await merchant.patch(f"/v1/customers/{ada['id']}", {"account_number": "A2", "email": "new@example.com"})
    impostors = [await merchant.customer(each) for each in ("A1", number, account["reference"])]
    assert (await ask(gateway, ada)).json == account
    await deposit(gateway, 100_000, number)
    gateway.simulator.plan.drop = 1
    await deposit(gateway, 20_000, number)
    assert await merchant.credit(ada, "NGN") == 100_000
    await pull(gateway)
    assert [await merchant.credit(each, "NGN") for each in (ada, *impostors)] == [120_000, 0, 0, 0]

    for _ in range(2):
        assert (await merchant.post(f"{PATH}/{account['id']}/close"))["status"] == "closed"
    assert open_at(gateway) == []
    assert (await opened(gateway, ada))["id"] != account["id"]
    told = [each for each in await merchant.event_types() if each.startswith("virtual_account.")]
    assert told == ["virtual_account.opened", "virtual_account.closed", "virtual_account.opened"]
    assert await merchant.open_reviews() == []


@each_provider
async def test_lost_replies_and_crashes_leave_one_account_that_anyone_was_shown(world, merchant, provider, monkeypatch):
    gateway = await merchant.connect(provider)
    ada, ben, chi = [await customer_of(merchant, each) for each in ("A1", "B2", "C3")]
    plan, can_be_found = gateway.simulator.plan, provider != "flutterwave"

    plan.request = "outage"
    assert (await ask(gateway, ada, "one")).status == (503 if can_be_found else 502)
    plan.request = "cut"
    assert (await ask(gateway, ada, "one")).status == (201 if can_be_found else 502)
    plan.request = "answer"
    first = (await ask(gateway, ada, "one")).json

    with monkeypatch.context() as patch:
        patch.setattr(opening, "activate", None)  # It dies with the provider's answer in hand.
        assert [(await ask(gateway, each)).status for each in (ben, chi)] == [500, 500]
    assert len(await merchant.all("virtual-accounts", status="pending")) == 2
    await merchant.patch(f"/v1/customers/{ben['id']}", {"email": "changed@example.com"})
    second = await opened(gateway, ben)
    await world.advance(minutes=3)  # Nobody asks again for the third.
    (third,) = await merchant.all("virtual-accounts", customer="C3")
    assert third["status"] == ("active" if can_be_found else "pending")
    assert len(await merchant.all("virtual-accounts")) == 3
    if can_be_found:
        assert open_at(gateway) == [each["account_number"] for each in (first, second, third)]

    for number in open_at(gateway):  # At Flutterwave, also those that nobody was shown.
        await deposit(gateway, 10_000, number)
    assert sum([await merchant.credit(each, "NGN") for each in (ada, ben, chi)]) == 10_000 * len(open_at(gateway))

    plan.request = "outage"
    assert (await merchant.post(f"{PATH}/{first['id']}/close"))["status"] == "closing"
    assert (await ask(gateway, ada)).json["type"] == "urn:risiti:still-closing"
    plan.request = "answer"
    await world.advance(minutes=3)
    assert (await merchant.fresh("virtual-accounts", first))["status"] == "closed"
    assert first["account_number"] not in open_at(gateway)


async def test_only_the_providers_own_refusal_to_close_makes_an_account_active_again(merchant, paystack, monkeypatch):
    account = await opened(paystack, await customer_of(merchant, "A1"))
    failure = misconfigured("http_400", "HTTP 400").failure

    for error, status in [(ProviderError(failure), "active"), (Refused(failure), "closing")]:
        monkeypatch.setattr(RAILS["paystack"], "close_account", AsyncMock(side_effect=error))
        await merchant.request("POST", f"{PATH}/{account['id']}/close")
        assert (await merchant.fresh("virtual-accounts", account))["status"] == status


@each_provider
async def test_a_refusal_to_close_is_final_only_in_the_providers_own_words(world, provider):
    own = {"status": "error" if provider == "flutterwave" else False, "requestSuccessful": False, "message": "No"}
    assigned = {"status": True, "data": [{"id": 7, "assigned": True, "customer": {"id": 1}}]}
    async with replaying(provider, **world.sandbox.simulators[provider].new_credentials()) as replay:
        for body, is_final in [(own, True), (b"<html>Error</html>", False)]:
            replay.replies = {"/dedicated_account": assigned, "*": (400, body)}
            with pytest.raises(ProviderError) as raised:
                await replay.rail.close_account("1:7")
            assert (raised.value.failure.kind, isinstance(raised.value, Refused)) == ("config", not is_final)


async def test_a_number_that_changes_hands_never_pays_its_former_holder(world, merchant, paystack):
    ada, ben = await customer_of(merchant, "A1"), await customer_of(merchant, "B2")
    account = await opened(paystack, ada)
    number = account["account_number"]
    await merchant.patch(f"/v1/customers/{ada['id']}", {"account_number": number})
    paystack.simulator.plan.drop = 1
    await deposit(paystack, 1000, number)  # It is hers, though we hear of it only at the end.

    paystack.simulator.plan.drop, paystack.simulator.plan.request = 0, "cut"
    assert (await merchant.post(f"{PATH}/{account['id']}/close"))["status"] in ("closing", "closed")
    paystack.simulator.plan.request = "answer"
    await deposit(paystack, 20_000, number)
    assert (await opened(paystack, ben))["account_number"] == number
    await world.advance(minutes=3)  # Closing hers again must not close his.
    await deposit(paystack, 300_000, number)
    await pull(paystack)

    assert (open_at(paystack), (await merchant.fresh("virtual-accounts", account))["status"]) == ([number], "closed")
    assert [await merchant.credit(each, "NGN") for each in (ada, ben)] == [1000, 300_000]
    (review,) = await merchant.open_reviews()
    assert (review["amount_minor"], "may be someone else's now" in review["summary"]) == (20_000, True)


async def test_two_customers_with_one_address_never_share_an_account(world, merchant, paystack):
    ada = await customer_of(merchant, "A1", email="home@example.com")
    ben = await customer_of(merchant, "B2", email="Home@example.com")
    await paystack.pay(email="home@example.com")  # So Paystack knows the address, and no name.

    replies = await asyncio.gather(ask(paystack, ada), ask(paystack, ben))
    assert sorted(each.status for each in replies) == [201, 409]
    refused = ben if replies[1].status == 409 else ada
    await opened(paystack, refused, email="other@example.com")
    assert len(set(open_at(paystack))) == 2

    paystack.simulator.dedicated.customer(paystack.account, "old@example.com")
    by_hand = paystack.simulator.virtual_accounts.open(paystack.account, "old@example.com", {}).number
    owner, kin = [await customer_of(merchant, each, email="old@example.com") for each in (by_hand, "K4")]
    await deposit(paystack, 1000, by_hand)
    assert (await ask(paystack, kin)).json["customer"] == owner["id"]
    assert (await opened(paystack, owner))["account_number"] == by_hand
    await deposit(paystack, 20_000, by_hand)
    assert [await merchant.credit(each, "NGN") for each in (owner, kin)] == [21_000, 0]


async def test_a_late_deposit_is_its_customers_and_no_other_provider_can_name_the_account(world, merchant, mpesa):
    monnify, ada = await merchant.connect("monnify"), await customer_of(merchant, "A1")
    account = await opened(monnify, ada)
    twin = await ask(monnify, await customer_of(merchant, "B2", email=ada["email"]))
    assert (twin.status, "one reserved account" in twin.json["detail"]) == (409, True)
    await merchant.post(f"{PATH}/{account['id']}/close")

    await deposit(monnify, 50_000, account["account_number"])
    await mpesa.confirm("UAA1000001", 70, account["reference"])

    assert (await merchant.fresh("customers", ada))["balances"] == {"NGN": 50_000}
    assert len(await merchant.all("virtual-accounts")) == 1


async def test_what_cannot_work_is_refused_before_anything_is_saved(world, merchant, mpesa, paystack):
    ada, live = await customer_of(merchant, "A1"), await world.merchant(live=True)
    monnify = await live.connect("monnify", credentials={"api_key": "MK_PROD_0123456789"})
    for reply, field in (
        (await ask(mpesa, ada), "connection"),
        (await ask(paystack, await merchant.customer("B2")), "email"),
        (await ask(paystack, ada, bvn=BVN, bvn_account=OWN_ACCOUNT), "bvn_bank_code"),
        (await ask(monnify, await customer_of(live, "L1")), "bvn"),
    ):
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, field)
    assert await world.db.fetchval("SELECT count(*) FROM virtual_accounts") == 0


async def test_identity_numbers_reach_the_provider_and_are_kept_nowhere(world, merchant, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    owner, shown = await signed_in(merchant), []
    papers = {"bvn": BVN, "nin": NIN, "bvn_account": OWN_ACCOUNT, "bvn_bank_code": "058"}
    ada, ben = await customer_of(merchant, "A1"), await customer_of(merchant, "B2")
    world.sandbox.simulators["paystack"].dedicated.needs_identity = True
    for provider in ("paystack", "flutterwave", "monnify"):
        gateway = await merchant.connect(provider)
        await merchant.post("/v1/trials", {"connection": gateway.id, "email": "me@example.com"})  # It records calls.
        replies = [
            await ask(gateway, ada, **papers | {"bvn": REFUSED_IDENTITY}),
            await ask(gateway, ada, **papers | {"bvn": BVN + "9"}),
            await ask(gateway, ada, BVN=BVN),
            await ask(gateway, ada, provider, **papers),
            # It is replayed, so no stored hash tells a right guess from a wrong one.
            await ask(gateway, ada, provider, **papers | {"bvn": "99999999999", "nin": None}),
        ]
        assert [each.status for each in replies] == [409, 422, 422, 201, 201], replies
        assert (await ask(gateway, ben, provider, **papers)).status == 422
        page, typed = f"/console/customers/{ben['id']}/bank-account", papers | {"connection": gateway.id}
        refused = await owner.submit(page, "/bank-account", typed | {"bvn": REFUSED_IDENTITY})
        assert (refused.status, ":kept" in refused.html) == (409, False)
        assert "can pay into" in (await owner.send(refused.form("/bank-account"), typed)).text
        shown += [refused.html, *(each.body.decode() for each in replies)]
    sent = [
        each.request for name in ("flutterwave", "monnify") for each in world.sandbox.simulators[name].virtual_accounts
    ]
    assert [(each["bvn"], each["nin"]) for each in sent] == [(BVN, NIN)] * 4
    gateway.simulator.notify(gateway.account, "RESERVED_ACCOUNT", {"customer": {"bvn": BVN, "nin": NIN}})
    await world.until_idle()

    kinds = {each["kind"] for each in await merchant.all("notices")}
    assert kinds == {"customeridentification.success", "RESERVED_ACCOUNT"}
    stored = [
        row["it"]
        for table in await catalogue.tables(world.db)
        for row in await world.db.fetch(f"SELECT it::text FROM {table} AS it")
    ]
    for row in await world.db.fetch("SELECT slot, reply FROM risiti_idempotency_keys WHERE reply IS NOT NULL"):
        stored.append(world.engine.vault.unseal(row["reply"], row["slot"]).decode())
    everything = json.dumps(
        [*stored, *shown, caplog.text, [vars(each) for each in caplog.records], *capfd.readouterr()], default=repr
    )
    assert "a1@example.com" in everything
    for number in (BVN, NIN, OWN_ACCOUNT):
        assert number not in everything
        assert number.encode().hex() not in everything  # As a column of bytes shows it.
    assert REFUSED_IDENTITY not in " ".join(shown)


async def test_staff_and_payers_are_told_of_an_account_only_while_it_is_open(world, merchant, paystack):
    ada, owner = await customer_of(merchant, "A1", phone="+2348030000001"), await signed_in(merchant)
    home = f"/console/customers/{ada['id']}"
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    plan = await merchant.post(
        "/v1/plans", {"name": "Home", "amount_minor": 900_000, "currency": "NGN", "period": "P1M"}
    )
    await merchant.post("/v1/subscriptions", {"customer": "A1", "plan": plan["id"]})
    settings = await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [paystack.id], "currency": "NGN"})
    pay_page = settings["url"].removeprefix(world.url)

    async def declined(email):
        payer = await Visitor.arrive(world)
        await payer.submit(pay_page, pay_page, account="A1", amount="100", email=email)
        paystack.simulator.decline(paystack.charges[-1])
        payment = (await merchant.all("payments"))[-1]
        await merchant.post(f"/v1/payments/{payment['id']}/refresh")
        return (await payer.get(payment["return_url"].removeprefix(world.url))).text

    async def told():
        await merchant.post("/v1/receipts", {"amount_minor": 1000, "currency": "NGN", "customer": "A1"})
        await world.until_idle()
        sms = (await merchant.all("messages"))[-1]["text"]
        return [sms, (await owner.get(f"{home}/statement")).text, await declined(ada["email"])]

    page = await owner.submit(f"{home}/bank-account", "/bank-account")
    (number,) = open_at(paystack)
    assert f"Account number {number} Bank Test Bank" in page.text
    assert [f"Test Bank account {number}" in each for each in await told()] == [True] * 3
    assert number not in await declined("stranger@example.com")

    assert f"{number} at Test Bank was closed" in (await owner.confirm(home, "/close")).text
    assert [number in each for each in await told()] == [False] * 3
