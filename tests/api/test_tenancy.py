"""Tenants see nothing of each other, and only the right senders are believed."""

import re

import pytest

from risiti.api.app import create_api
from tests.support import bodies


async def _fill(world, merchant):
    """The same key, references and codes for everyone."""
    connection = await merchant.connect("mpesa", credentials={"shortcode": "600100"}, webhooks=False)
    await merchant.post("/v1/endpoints", {"url": world.shop.url}, key="the-same")
    customer = await merchant.customer("AB102")
    payment = await merchant.post("/v1/payments", connection.form(order="A-1", reference="R-1"), key="the-same")
    await connection.call_back(payment, "UAA1000001")
    await connection.confirm("UAA1000002", 300, "AB102")
    await connection.confirm("UAA1000003", 50, "NOBODY")
    await world.until_idle()
    return connection, customer


async def test_two_tenants_use_the_same_names_and_see_nothing_of_each_other(world):
    ours, theirs = await world.merchant(), await world.merchant()
    (_, our_customer), (their_connection, their_customer) = await _fill(world, ours), await _fill(world, theirs)
    paths = create_api().openapi()["paths"]
    lists = [path[4:] for path, methods in paths.items() if re.fullmatch(r"/v1/\w+", path) and "get" in methods]

    lists.remove("limits")  # They have no ids.
    lists.remove("walled_garden")
    lists.remove("attention")
    mine, others = [{row["subject"] for row in (await each.get("/v1/attention"))["data"]} for each in (ours, theirs)]
    assert len(mine) == len(others) > 0
    assert not mine & others
    their_ids = {}
    for resource in lists:
        mine, others = [{row["id"] for row in await each.all(resource)} for each in (ours, theirs)]
        assert len(mine) == len(others), resource
        assert not mine & others, resource
        their_ids[resource] = min(others, default=None)
    assert (await ours.credit(our_customer), await theirs.credit(their_customer)) == (30_000, 30_000)
    assert len(await ours.all("receipts")) == 3

    tried = 0
    for path, methods in paths.items():
        if (match := re.fullmatch(r"/v1/(\w+)/\{id\}[\w/-]*", path)) and their_ids.get(match[1]):
            for method, operation in methods.items():
                body = {"customer": "AB102"} if path.endswith(("resolve", "assign")) else {}
                body = body if "requestBody" in operation else None
                real, invented = [
                    await ours.request(method.upper(), path.format(id=id), body) for id in (their_ids[match[1]], "x_0")
                ]
                # A route that wants a fuller body refuses both alike, before it looks at the id.
                assert real.status == invented.status in (404, 422), (method, path, real.body)
                tried += real.status == 404
    assert tried >= 25

    their_payment = their_connection.form(customer=our_customer["id"])
    assert (await ours.request("POST", "/v1/payments", their_payment)).status == 404
    assert (await theirs.request("POST", "/v1/payments", their_payment)).status == 404


async def test_every_route_under_v1_needs_a_key(world, merchant):
    merchant.api_key = "rsk_test_" + "0" * 48
    for path, methods in create_api().openapi()["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            assert (await merchant.request(method.upper(), re.sub(r"\{\w+\}", "x", path))).status == 401, path


async def test_knowing_a_consumer_key_does_not_yield_its_token(world, mpesa):
    await mpesa.pay()
    stranger = await world.merchant()
    borrowed = await stranger.connect("mpesa", credentials={**mpesa.credentials, "consumer_secret": "wrong"})

    payment = await borrowed.pay()

    assert (payment["status"], payment["failure"]["class"]) == ("failed", "config")
    assert len(mpesa.charges) == 1


SAFARICOM = "196.201.214.200"


@pytest.mark.settings(trusted_proxies="127.0.0.1/32")
@pytest.mark.parametrize(
    ("forwarded_for", "believed"),
    [(SAFARICOM, True), (f"203.0.113.9, {SAFARICOM}", True), (f"{SAFARICOM}, 203.0.113.9", False), ("nonsense", False)],
)
async def test_a_live_connection_believes_the_address_that_its_proxy_saw(world, forwarded_for, believed):
    merchant = await world.merchant(live=True)
    connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")

    await connection.confirm("UAA1000001", 400, "AB102", headers={"X-Forwarded-For": forwarded_for})

    assert await merchant.credit(customer) == (40_000 if believed else 0)
    assert [review["kind"] for review in await merchant.open_reviews()] == ([] if believed else ["unverified_sender"])


async def test_without_a_trusted_proxy_a_forged_header_waits_until_a_person_confirms(world):
    merchant = await world.merchant(live=True)
    connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")
    for _ in range(3):
        await connection.confirm("UAA1000001", 400, "AB102", headers={"X-Forwarded-For": SAFARICOM})

    (review,) = await merchant.open_reviews()
    assert "RISITI_TRUSTED_PROXIES" in review["summary"]
    assert await merchant.all("receipts") == []
    for _ in range(2):
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})
    assert await merchant.credit(customer) == 40_000


@pytest.mark.settings(trusted_proxies="127.0.0.1/32")
async def test_an_unverified_notice_claims_no_key(world):
    merchant = await world.merchant(live=True)
    connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")

    await connection.confirm("UAA1000001", 9000, "AB102", headers={"X-Forwarded-For": "203.0.113.9"})
    await connection.confirm("UAA1000001", 400, "AB102", headers={"X-Forwarded-For": SAFARICOM})

    assert await merchant.credit(customer) == 40_000
    assert await merchant.open_reviews() == []


async def test_another_shortcodes_money_is_not_credited(merchant, mpesa):
    await merchant.customer("AB102")

    await mpesa.hook(bodies.confirmation("UAA1000001", 400, "AB102", "11111"))

    assert [review["kind"] for review in await merchant.open_reviews()] == ["foreign_account"]
    assert await merchant.all("receipts") == []


async def test_test_money_never_reaches_a_live_tenant(world):
    merchant = await world.merchant(live=True)
    form = {"provider": "paystack", "credentials": {"secret_key": "sk_live_1"}}
    for wrong in ({"credentials": {"secret_key": "sk_test_1"}}, {"base_url": world.sandbox.url}):
        refused = await merchant.request("POST", "/v1/connections", form | wrong)
        assert (refused.status, refused.json["errors"][0]["field"]) == (422, *wrong)
    connection = await merchant.connect("paystack", credentials=form["credentials"])

    await connection.hook(bodies.charge_success("ref-1", 5000))

    (review,) = await merchant.open_reviews()
    assert (await merchant.request("POST", f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})).status == 422
    assert await merchant.all("receipts") == []
