"""Tuma: a push that cannot be asked about, and a callback that may disagree with itself."""

import json

import pytest

from tests.support.helpers import sample


@pytest.fixture
async def tuma(merchant):
    return await merchant.connect("tuma")


async def call_back(tuma, **fields):
    (charge,) = tuma.charges
    reply = await tuma.hook({"checkout_request_id": charge.id, **fields}, charge.request["callback_url"])
    assert reply.status == 200


async def hear_sample(merchant, tuma, name):
    tuma.simulator.plan.request = "cut"  # So that the sample's own request id is the first that we hear.
    payment = await tuma.pay(250_000)
    assert payment["outcome_unknown"]
    reply = await tuma.hook(sample(f"tuma/{name}.json"), tuma.charges[0].request["callback_url"])
    assert (reply.status, reply.json) == (200, {"success": True, "message": "Callback received"})
    return await merchant.fresh("payments", payment)


async def test_the_completed_sample_settles_a_push_whose_reply_was_lost(merchant, tuma):
    payment = await hear_sample(merchant, tuma, "callback_completed")

    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], receipt["amount_minor"]) == ("UCE2BB0001", 250_000)
    assert (receipt["occurred_at"], receipt["payment"]) == ("2026-03-14T07:15:30Z", payment["id"])
    assert (payment["status"], len(tuma.charges)) == ("completed", 1)


async def test_the_failed_sample_fails_its_payment(merchant, tuma):
    payment = await hear_sample(merchant, tuma, "callback_failed")

    assert (payment["status"], payment["outcome_unknown"]) == ("failed", False)
    assert (payment["failure"]["code"], payment["failure"]["detail"]) == ("2001", "Wrong PIN")


async def test_a_push_has_the_fields_of_the_sample(tuma):
    expected = json.loads(sample("tuma/stk_request.json"))

    await tuma.pay(250_000, phone="0700000002")

    sent = tuma.charges[0].request
    assert sent.keys() - {"merchant_request_id"} == expected.keys()
    assert (sent["amount"], sent["phone"]) == (expected["amount"], expected["phone"])


async def test_pushes_share_a_token_and_renew_one_that_is_refused(tuma):
    await tuma.pay()
    await tuma.pay()
    assert len(tuma.simulator.tokens) == 1

    tuma.simulator.tokens.clear()

    assert (await tuma.pay())["status"] == "processing"
    assert len({charge.request["callback_url"] for charge in tuma.charges}) == len(tuma.charges) == 3


@pytest.mark.parametrize(("api_key", "words"), [("wrong", "email and API key"), ("unverified", "identity")])
async def test_refused_credentials_say_what_to_do(merchant, api_key, words):
    tuma = await merchant.connect("tuma", credentials={"api_key": api_key})

    payment = await tuma.pay()

    assert (payment["status"], payment["failure"]["class"]) == ("failed", "config")
    assert words in payment["failure"]["detail"]


async def test_a_test_tenant_never_calls_tuma_itself(merchant, monkeypatch):
    simulator = merchant.world.sandbox.simulators["tuma"]
    monkeypatch.setattr("risiti.rails.tuma.api._LIVE", simulator.url)  # It stands in, should the guard fail.
    tuma = await merchant.connect("tuma", base_url=None)

    refused = await merchant.request("POST", "/v1/payments", tuma.form())
    checkup = await merchant.post(f"/v1/connections/{tuma.id}/check")

    assert (refused.status, b"no sandbox" in refused.body) == (422, True)
    assert (checkup["ok"], "no sandbox" in checkup["findings"][0]["message"]) == (False, True)
    assert simulator.tokens == {}


async def test_silence_is_no_failure_and_late_money_wins(world, merchant, tuma):
    payment = await tuma.pay()

    await world.advance(minutes=11)
    silent = await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    assert (silent["status"], silent["failure"]) == ("abandoned", None)

    tuma.simulator.approve(tuma.charges[0])
    assert (await merchant.becomes("payments", payment, "completed"))["late"]


async def test_one_attempts_url_opens_no_other(tuma):
    first, second = await tuma.pay(), await tuma.pay()
    borrowed = tuma.charges[0].request["callback_url"].replace(first["id"], second["id"])

    assert (await tuma.hook({"status": "completed"}, borrowed)).status == 401


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"status": "pending", "result_code": 0}, "processing"),
        ({"status": "failed", "result_code": 4999}, "processing"),
        ({"status": "failed", "result_code": 7777}, "failed"),
        ({"status": "cancelled"}, "failed"),
        ({"status": "Completed", "result_code": "0", "mpesa_receipt_number": "UCE2BB0001"}, "completed"),
    ],
)
async def test_a_callback_that_agrees_with_itself_needs_no_review(merchant, tuma, fields, status):
    payment = await tuma.pay(order="A-1")

    await call_back(tuma, amount=1000, **fields)

    assert (await merchant.fresh("payments", payment))["status"] == status
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "completed", "result_code": 0},
        {"status": "completed", "result_code": 1032, "mpesa_receipt_number": "UCE2BB0001"},
        {"status": "failed", "result_code": 0},
        {"status": "failed", "result_code": 1, "mpesa_receipt_number": "UCE2BB0001"},
        {"status": "pending", "result_code": 0, "mpesa_receipt_number": "UCE2BB0001"},
    ],
)
async def test_a_callback_that_disagrees_with_itself_waits_for_a_person(merchant, tuma, fields):
    payment = await tuma.pay(order="A-1")

    await call_back(tuma, amount=1000, **fields)

    (review,) = await merchant.open_reviews()
    assert (review["kind"], await merchant.all("receipts")) == ("contradiction", [])
    assert (await merchant.fresh("payments", payment))["status"] == "processing"

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})
    await call_back(tuma, amount=1000, status="completed", result_code=0, mpesa_receipt_number="UCE2BB0001")

    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], receipt["payment"]) == ("UCE2BB0001", payment["id"])


async def test_a_disagreement_without_an_amount_is_still_shown(merchant, tuma):
    await tuma.pay()

    await call_back(tuma, status="failed", result_code=0)

    assert [review["kind"] for review in await merchant.open_reviews()] == ["concern"]
