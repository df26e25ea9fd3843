"""A key that a web shop holds takes payments and reads. Set-up and money out need more."""

import json
import re

import pytest

from risiti.api.app import create_api
from tests.support.merchant import Merchant

A_SHOP_MAY = {
    "POST /v1/payments",
    "POST /v1/payments/{id}/cancel",
    "POST /v1/payments/{id}/refresh",
    "POST /v1/orders",
    "PATCH /v1/orders/{id}",
    "POST /v1/orders/{id}/cancel",
    "POST /v1/orders/{id}/link",
    "POST /v1/bills",
    "POST /v1/bills/{id}/cancel",
    "POST /v1/customers",
    "PATCH /v1/customers/{id}",
    "POST /v1/virtual-accounts",
    "POST /v1/subscriptions",
    "POST /v1/lookups",
    "POST /v1/connections/{id}/check",
    "POST /v1/connections/{id}/reconcile",
    "POST /v1/payouts/{id}/refresh",
    "POST /v1/refunds/{id}/refresh",
    "POST /v1/message-templates/{name}/preview",
}
MONEY_OUT = {
    "POST /v1/payouts",
    "POST /v1/payouts/{id}/otp",
    "POST /v1/payouts/{id}/resend-otp",
    "POST /v1/payouts/{id}/cancel",
    "POST /v1/refunds",
    "POST /v1/refunds/{id}/otp",
    "POST /v1/refunds/{id}/resend-otp",
    "POST /v1/refunds/{id}/cancel",
    "POST /v1/limits",
    "POST /v1/account-names",
}


async def holder_of(merchant, **permissions):
    key = await merchant.post("/v1/keys", permissions)
    holder = Merchant(merchant.world, merchant.tenant, key["api_key"], merchant.url)
    holder.key_id = key["id"]
    return holder


async def changes_open_to(holder):
    admitted = set()
    for path, methods in create_api().openapi()["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            reply = await holder.request(method.upper(), re.sub(r"\{\w+\}", "x", path))
            assert method != "get" or reply.status != 403, path
            if method != "get" and reply.status != 403:
                admitted.add(f"{method.upper()} {path}")
    return admitted


async def test_each_permission_opens_exactly_its_own_changes(merchant):
    shop, sender, manager = [await holder_of(merchant, **each) for each in ({}, {"payouts": True}, {"manage": True})]

    assert await changes_open_to(shop) == A_SHOP_MAY
    assert await changes_open_to(sender) == A_SHOP_MAY | MONEY_OUT
    assert await changes_open_to(manager) == await changes_open_to(merchant) - MONEY_OUT


async def test_a_call_that_nobody_has_listed_needs_manage(merchant):
    shop = await holder_of(merchant)

    for method, path in (("POST", "/v1/orders/x/write-off"), ("DELETE", "/v1/customers/x"), ("POST", "/v1/gifts")):
        assert (await shop.request(method, path)).status == 403


async def test_a_shops_key_gives_no_time_and_credits_no_earlier_money(merchant, mpesa):
    shop, customer = await holder_of(merchant), await merchant.customer("AB102")
    plan = await merchant.post("/v1/plans", {"name": "Home", "amount_minor": 1000, "currency": "KES", "period": "P30D"})
    line, long_ago = {"customer": customer["id"], "plan": plan["id"]}, {"since": "2020-01-01T00:00:00Z"}
    calls = [
        ("/v1/subscriptions", line, {"paid_until": "2099-01-01T00:00:00Z"}),
        ("/v1/subscriptions", line, {"login": "someone-else"}),
        ("/v1/lookups", {"connection": mpesa.id, "code": "UCE1AAA001"}, long_ago),
        (f"/v1/connections/{mpesa.id}/reconcile", {}, long_ago),
    ]

    for path, form, more in calls:
        refused = await shop.request("POST", path, form | more)
        assert (refused.status, f"`{next(iter(more))}`" in refused.json["detail"]) == (403, True)
    assert await merchant.all("subscriptions") == await merchant.all("lookups") == []
    for path, form, _ in calls[1:]:
        await shop.post(path, form)


@pytest.mark.parametrize("provider", ["mpesa", "kopokopo", "tuma"])
async def test_nothing_that_a_shops_key_reads_holds_a_callback_secret(world, merchant, provider):
    connection, shop = await merchant.connect(provider), await holder_of(merchant)
    await connection.pay()
    connection.simulator.approve(connection.charges[0])
    await world.until_idle()
    secrets = re.findall(
        r"/([0-9a-f]{32})/", " ".join([connection.webhook_url, *(each.url for each in connection.simulator.callbacks)])
    )

    seen = [await shop.all(each) for each in ("connections", "notices", "payments", "events", "jobs", "audit")]
    seen += [
        await shop.get(f"/v1/connections/{connection.id}"),
        await shop.post(f"/v1/connections/{connection.id}/check"),
    ]

    assert len(set(secrets)) == 2
    assert [secret for secret in secrets if secret in json.dumps(seen)] == []


async def test_a_replay_gives_a_weaker_key_nothing(merchant):
    shop, manager = await holder_of(merchant), await holder_of(merchant, manage=True)
    calls = [(shop, "/v1/endpoints", {"url": merchant.world.shop.url}), (manager, "/v1/keys", {"payouts": True})]

    for weaker, path, form in calls:
        await merchant.post(path, form, key="known")
        assert (await weaker.request("POST", path, form, key="known")).status == 403


async def test_no_key_makes_changes_or_revokes_a_stronger_one(merchant):
    manager, sender = await holder_of(merchant, manage=True), await holder_of(merchant, payouts=True)

    refused = [
        await manager.request("POST", "/v1/keys", {"payouts": True}),
        await manager.request("POST", f"/v1/keys/{sender.key_id}/rotate"),
        await manager.request("POST", f"/v1/keys/{sender.key_id}/revoke"),
        await sender.request("POST", f"/v1/keys/{manager.key_id}/revoke"),
    ]

    assert [reply.status for reply in refused] == [403] * 4
    assert (await merchant.post(f"/v1/keys/{manager.key_id}/rotate"))["manage"]


async def test_the_upgrade_leaves_manage_with_the_first_key_and_the_payouts_keys(released):
    merchant = await released.merchant()
    await merchant.post("/v1/keys", {"name": "shop"})
    assert (await released.command("key", "create", "--name", "sender", "--payouts"))[0] == 0
    for _ in range(2):
        first = next(key for key in await merchant.all("keys") if key["name"] == "API key" and not key["revoked_at"])
        merchant.api_key = (await merchant.post(f"/v1/keys/{first['id']}/rotate"))["api_key"]

    await released.upgrade()

    in_use = {key["name"]: key["manage"] for key in await merchant.all("keys") if not key["revoked_at"]}
    assert in_use == {"API key": True, "shop": False, "sender": True}


async def test_a_change_to_where_money_goes_tells_the_owners(world, merchant, mpesa, paystack):
    sms = world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", sms.channel())
    await merchant.patch("/v1/alert-contacts", {"phones": ["0711000999"]})
    await merchant.patch(f"/v1/connections/{mpesa.id}", {"name": "Shop"})
    await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [mpesa.id]})

    for till in ("5550001", "5550002"):
        await merchant.patch(f"/v1/connections/{mpesa.id}", {"credentials": {"till_number": till}})
    await merchant.patch("/v1/pay-page", {"connections": [(await merchant.connect()).id]})
    await world.until_idle()

    told = sorted(each.text for each in world.sandbox.sms.sent)
    assert ["till_number" in text for text in told].count(True) == 2
    assert ["pay page" in text for text in told].count(True) == 1
    assert len(told) == 3
