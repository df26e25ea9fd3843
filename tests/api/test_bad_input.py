"""Bad input gets a clear error, and nothing is lost."""

import asyncio
import json

import pytest

from risiti.books.rules import allocation
from tests.support import bodies
from tests.support.merchant import send


async def test_a_wrong_signature_or_url_gets_401_and_leaves_no_trace(merchant, mpesa, paystack):
    await mpesa.pay()
    body, own = bodies.confirmation("UAA1000001", 400, "AB102", mpesa.account), mpesa.charges[0].request["CallBackURL"]
    secret = mpesa.webhook_url.split("/")[-2]
    assert len(secret) == 32
    urls = [
        mpesa.webhook_url.replace(secret, "0" * 32),
        mpesa.webhook_url.replace(mpesa.id, paystack.id),
        mpesa.webhook_url.replace(mpesa.id, "con_0"),
        own.replace(own.split("/")[-3], secret),
        own.rpartition("/")[0],
    ]
    replies = [await mpesa.hook(body, url) for url in urls]
    for signature in ("", "0" * 128, "é"):
        replies.append(await paystack.hook(bodies.charge_success("r", 5), headers={"x-paystack-signature": signature}))

    assert [reply.status for reply in replies] == [401] * 8
    assert await merchant.all("notices") == []


async def test_a_body_over_one_mebibyte_gets_413(world, merchant, mpesa):
    async def chunks():
        for _ in range(17):
            yield b" " * 65536

    json_type = {"Content-Type": "application/json"}
    assert (await mpesa.hook(b" " * (2**20 + 1))).status == 413
    assert (await send(world.http, "POST", mpesa.webhook_url, data=chunks())).status == 413
    assert (await merchant.request("POST", "/v1/customers", data=chunks(), headers=json_type)).status == 413
    assert (await mpesa.hook(b" " * 2**20)).status == 200


async def test_an_invalid_request_names_its_field(merchant, mpesa):
    deep = {}
    for _ in range(20):
        deep = {"a": deep}
    cases = [
        *({"amount_minor": amount} for amount in (0, -100, 100.5, "100", True, 10**30, 1050, 25_000_100)),
        *({"currency": currency} for currency in ("XXY", "NGN", "\x00")),
        *({"phone": phone} for phone in ("12", "+2348031234567", "0202222222", None)),
        *({"metadata": metadata} for metadata in (deep, {"a": "\x00"}, {"a": "\ud800"}, {"a": "x" * 9000}, [])),
        *({"reference": reference} for reference in ("", "a\x00b", "\ud800", "x" * 101)),
        {"return_url": "javascript:alert(1)"},
        {"ammount": 5},
    ]
    for wrong in cases:
        reply = await merchant.request("POST", "/v1/payments", mpesa.form() | wrong)
        assert (reply.status, reply.headers["Content-Type"]) == (422, "application/problem+json"), wrong
        assert [error["field"] for error in reply.json["errors"]] == list(wrong), reply.body
    assert mpesa.charges == []
    assert await merchant.all("payments") == []


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff\x00", b"[" * 100_000, b'{"name": ' + b"9" * 5000 + b"}"], ids=range(6)
)
async def test_a_request_that_is_no_json_object_gets_a_problem(merchant, body):
    reply = await merchant.request("POST", "/v1/customers", data=body, headers={"Content-Type": "application/json"})

    assert reply.status in (400, 422)
    assert reply.json["status"] == reply.status


async def test_a_nul_in_a_url_is_refused(merchant):
    for path in ("/v1/orders/a%00b", "/v1/orders?reference=a%00b"):
        assert (await merchant.request("GET", path)).status == 400


async def test_credentials_are_never_echoed_or_stored_in_the_clear(world, merchant, mpesa):
    form = {"provider": "mpesa", "credentials": {**mpesa.credentials, "shortcode": "abc"}}
    refused = await merchant.request("POST", "/v1/connections", form)

    assert refused.json["errors"][0]["field"] == "credentials.shortcode"
    stored = repr([dict(row) for row in await world.db.fetch("SELECT * FROM connections, api_keys")])
    seen = refused.body.decode() + json.dumps(await mpesa.view()) + stored
    for secret in (
        *(mpesa.credentials[name] for name in ("consumer_key", "consumer_secret", "passkey")),
        merchant.api_key,
    ):
        assert secret not in seen


async def test_unreadable_bodies_are_kept_and_harm_no_neighbour(merchant, mpesa):
    customer = await merchant.customer("AB102")

    def confirmation(amount='"5.00"', code="UAA1999999"):
        body = bodies.confirmation(code, 5, "AB102", mpesa.account, TransAmount="?")
        return json.dumps(body).replace('"?"', amount).encode()

    unreadable = [
        b"",
        b"\x00\xff\x00",
        b"[" * 200_000,
        b"null",
        b"{}",
        confirmation(code="UAA\x00"),
        confirmation(code="UCE0000000"),
    ]
    unreadable += map(
        confirmation, ["1e999999999", "9" * 6000, '"1e30"', "NaN", "-5", "0", '"5.001"', "[5]", "true", "1e-99999999"]
    )
    good = [mpesa.confirm(f"UAA10000{number:02}", 10, "AB102", FirstName="A\x00\ud800") for number in range(20)]

    replies = await asyncio.gather(*map(mpesa.hook, unreadable), *good)

    assert [reply.status for reply in replies[: len(unreadable)]] == [200] * len(unreadable)
    assert await merchant.credit(customer) == 20_000
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unreadable"] * len(unreadable)
    kept = await merchant.world.db.fetch("SELECT body FROM notices WHERE outcome = 'unreadable'")
    assert sorted(row["body"] for row in kept) == sorted(unreadable)


async def test_a_notice_that_trips_a_bug_is_kept_and_can_be_run_again(merchant, mpesa, monkeypatch):
    customer, place = await merchant.customer("AB102"), allocation.place

    def buggy(unit, receipt, owner):
        if receipt.amount_minor == 1300:
            raise ZeroDivisionError
        place(unit, receipt, owner)

    with monkeypatch.context() as patch:
        patch.setattr(allocation, "place", buggy)
        await asyncio.gather(*(mpesa.confirm(f"UAA10000{each}", each, "AB102") for each in range(10, 20)))
    assert await merchant.credit(customer) == 13_200

    (review,) = await merchant.open_reviews()
    assert (await merchant.post(f"/v1/notices/{review['notice']}/rerun"))["outcome"] == "booked"
    assert await merchant.credit(customer) == 14_500
    assert await merchant.open_reviews() == []
