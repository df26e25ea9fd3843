"""Manual receipts, and suggestions for money in suspense."""

import asyncio
import hashlib

import pytest

FORM = {"amount_minor": 100_000, "currency": "KES", "customer": "AB102"}


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102", phone="0700000001")


async def test_cash_is_booked_once_per_key_for_ever(world, merchant, customer):
    first = await asyncio.gather(*(merchant.post("/v1/receipts", FORM, key="k") for _ in range(5)))
    await world.advance(days=30)

    again = await merchant.post("/v1/receipts", FORM, key="k")
    changed = await merchant.request("POST", "/v1/receipts", FORM | {"amount_minor": 5}, key="k")

    assert len({receipt["id"] for receipt in [*first, again]}) == 1
    assert (changed.status, (await merchant.request("POST", "/v1/receipts", FORM, key=None)).status) == (422, 400)
    assert await merchant.credit(customer) == 100_000
    assert [entry["debit"] for entry in await merchant.all("entries")] == ["cash"]


async def test_a_code_that_a_clerk_entered_is_not_booked_again_by_a_pull(world, merchant, mpesa, customer):
    mpesa.simulator.plan.drop = 1
    moved = await mpesa.simulator.deposit(mpesa.account, 100_000, "ab102")

    receipt = await merchant.post("/v1/receipts", FORM | {"mpesa_code": moved.number.lower()})
    await world.advance(hours=1, minutes=5)

    assert [notice["route"] for notice in await merchant.all("notices", receipt=receipt["id"])] == ["staff", "listing"]
    assert await merchant.credit(customer) == 100_000
    assert await merchant.open_reviews() == []


async def test_entering_a_known_code_claims_it_from_suspense_or_says_what_differs(merchant, mpesa, customer):
    await merchant.customer("AB103")
    await mpesa.confirm("UAA1000001", 1000, "NOBODY")
    form = FORM | {"mpesa_code": "UAA1000001"}

    replies = [
        await merchant.request("POST", "/v1/receipts", form | change)
        for change in ({"amount_minor": 5000}, {}, {"customer": "AB103"})
    ]

    assert [reply.status for reply in replies] == [409, 200, 409]
    assert await merchant.credit(customer) == 100_000
    assert await merchant.open_reviews() == []


async def test_a_clerks_receipt_that_proves_to_be_a_queried_push_is_merged(world, merchant, mpesa, customer):
    mpesa.simulator.plan.drop = 1
    payment = await mpesa.pay(customer="AB102")
    mpesa.simulator.approve(mpesa.charges[0])
    await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    form = FORM | {"mpesa_code": mpesa.money[0].number}
    assert (await merchant.request("POST", "/v1/receipts", form)).status == 409
    await world.advance(minutes=30)
    await merchant.post("/v1/receipts", form | {"occurred_at": world.clock.now().isoformat()})
    assert await merchant.credit(customer) == 200_000

    await merchant.post(f"/v1/connections/{mpesa.id}/reconcile")

    assert await merchant.credit(customer) == 100_000
    assert [receipt["number"] for receipt in await merchant.all("receipts")] == [mpesa.money[0].number]


@pytest.mark.parametrize(
    ("typed", "msisdn"),
    [
        ("AB1O2", ""),
        ("BA102", ""),
        ("AB12", ""),
        ("acc AB102", ""),
        ("0700000001", ""),
        ("", "254700000001"),
        ("", "2547 ***** 001"),
        ("", hashlib.sha256(b"254700000001").hexdigest()),
    ],
)
async def test_the_customer_who_meant_it_is_suggested(merchant, mpesa, customer, typed, msisdn):
    await merchant.customer("ZZ999", phone="0700000002")
    await mpesa.confirm("UAA1000001", 1000, typed, MSISDN=msisdn)
    (review,) = await merchant.open_reviews()

    suggested = (await merchant.get(f"/v1/reviews/{review['id']}/suggestions"))["data"]

    assert [each["customer"] for each in suggested] == [customer["id"]]


async def test_a_mistaken_entry_is_voided_and_frees_its_code_but_a_providers_receipt_is_not(merchant, mpesa, customer):
    mistake = await merchant.post("/v1/receipts", FORM | {"mpesa_code": "UAA1000001"})

    for _ in range(2):
        await merchant.post(f"/v1/receipts/{mistake['id']}/void", {"note": "Wrong amount"})
    await mpesa.confirm("UAA1000001", 100, "AB102")

    (real,) = await merchant.all("receipts")
    assert (await merchant.request("POST", f"/v1/receipts/{real['id']}/void", {"note": "No"})).status == 409
    assert await merchant.credit(customer) == 10_000
