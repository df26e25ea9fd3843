"""What is particular to Kopo Kopo: a till with no account reference, subscriptions, and a listing that takes time."""

import hmac
from datetime import timedelta

import pytest

from tests.support import bodies
from tests.support.money_out import assert_books_agree

CARD = "****1234"


@pytest.fixture
async def kopokopo(merchant):
    return await merchant.connect("kopokopo")


async def publish(connection, topic="buygoods_transaction_received", **more):
    resource = {"id": "1", "reference": "UCE1AA0001", "amount": "150.0", "currency": "KES", "status": "Received"}
    body = bodies.encoded(
        {"topic": topic, "event": {"resource": resource | {"till_number": connection.account} | more}}
    )
    signature = hmac.digest(connection.credentials["api_key"].encode(), body, "sha256").hex()
    assert (await connection.hook(body, headers={"X-KopoKopo-Signature": signature})).status == 200


@pytest.mark.parametrize("till_first", [True, False])
async def test_the_tills_webhook_and_the_prompts_result_are_one_credit(merchant, kopokopo, till_first):
    customer = await merchant.customer("AB102")
    payment = await kopokopo.pay(customer="AB102")
    kopokopo.simulator.plan.drop = 1
    kopokopo.simulator.approve(kopokopo.charges[0])

    for callback in kopokopo.simulator.callbacks[:: 1 if till_first else -1]:
        assert await kopokopo.simulator.send(callback) == 200

    assert [receipt["payment"] for receipt in await merchant.all("receipts")] == [payment["id"]]
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (100_000, [])


async def test_a_code_that_daraja_also_reports_is_booked_once(merchant, kopokopo, mpesa):
    await publish(kopokopo)
    await mpesa.confirm("UCE1AA0001", 150, "")
    assert len(await merchant.all("receipts")) == 1


async def test_the_till_is_ours_with_or_without_its_k_and_another_waits_in_review(merchant, kopokopo):
    await publish(kopokopo, till_number=kopokopo.account.removeprefix("K"))
    await publish(kopokopo, till_number="K1", reference="UCE1AA0002")

    assert [receipt["number"] for receipt in await merchant.all("receipts")] == ["UCE1AA0001"]
    assert "foreign_account" in [review["kind"] for review in await merchant.open_reviews()]


async def test_a_settlement_is_not_income_and_money_under_an_unknown_topic_asks_for_a_person(merchant, kopokopo):
    await publish(kopokopo, "settlement_transfer_completed", id="1", origination_time="2026-03-16T10:57:58+03:00")
    await publish(kopokopo, "wallet_transaction_received")
    await publish(kopokopo, "wallet_transaction_received")

    assert await merchant.all("receipts") == []
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unreadable"]


@pytest.mark.parametrize("void_first", [False, True])
async def test_a_card_payment_is_booked_once_and_a_void_takes_it_back_once(merchant, kopokopo, void_first):
    events = [("received", "Received"), ("received", "Received"), ("voided", "Voided"), ("reversed", "Reversed")]
    for topic, status in events[:: -1 if void_first else 1]:
        await publish(kopokopo, f"card_transaction_{topic}", id=topic, status=status, reference="614400000017")

    receipts = sorted(await merchant.all("receipts"), key=lambda receipt: receipt["direction"])
    assert [(each["amount_minor"], each["reversed_minor"]) for each in receipts] == [(15_000, 15_000), (15_000, 0)]
    assert await merchant.open_reviews() == []


async def test_a_cards_reference_is_never_taken_for_an_mpesa_code_or_a_placeholder_for_a_key(merchant, kopokopo):
    await publish(kopokopo)
    await publish(kopokopo, "card_transaction_received")
    for id in ("first", "second"):
        await publish(kopokopo, "card_transaction_received", id=id, reference="0")

    assert len(await merchant.all("receipts")) == 4


async def test_a_card_payment_that_the_released_version_left_in_review_is_booked_by_a_pull(released):
    merchant = await released.merchant()
    connection = await merchant.connect("kopokopo")
    kept, undone = [
        await connection.simulator.deposit(connection.account, minor, "", CARD) for minor in (25_000, 9_000)
    ]
    connection.simulator.take_back(undone)
    await connection.simulator.until_idle()
    assert (await merchant.all("receipts"), len(await merchant.open_reviews())) == ([], 3)

    await released.upgrade()
    await merchant.post(f"/v1/connections/{connection.id}/reconcile", {})

    await assert_books_agree(connection)
    assert [(each["kind"], each["amount_minor"]) for each in await merchant.open_reviews()] == [
        ("unmatched", kept.amount_minor)
    ]


async def test_registering_subscribes_to_payments_and_reversals(world, merchant):
    connection = await merchant.connect("kopokopo", webhooks=False)
    await merchant.post(f"/v1/connections/{connection.id}/register")

    moved = await connection.simulator.deposit(connection.account, 25_000, "")
    await world.until_idle()

    topics = ["buygoods_transaction_received", "b2b_transaction_received", "buygoods_transaction_reversed"]
    topics += ["card_transaction_received", "card_transaction_voided", "card_transaction_reversed"]
    topics += ["settlement_transfer_completed"]
    assert connection.simulator.subscriptions == {
        (connection.account, topic): connection.webhook_url for topic in topics
    }
    assert [receipt["number"] for receipt in await merchant.all("receipts")] == [moved.number]


async def test_a_phone_with_a_prompt_open_is_a_decline_and_no_outage(kopokopo):
    kopokopo.simulator.one_prompt_per_phone = True
    first, *others = [await kopokopo.pay() for _ in range(7)]

    assert {(payment["status"], payment["failure"]["class"]) for payment in others} == {("failed", "decline")}
    assert (first["status"], (await kopokopo.view())["breaker"]) == ("processing", "closed")


@pytest.mark.parametrize(("code", "words"), [("2001", "PIN"), ("1037", "did not answer"), ("New words", "try again")])
async def test_a_decline_is_told_by_its_words(merchant, kopokopo, code, words):
    payment = await kopokopo.pay()
    kopokopo.simulator.decline(kopokopo.charges[0], code)
    assert words in (await merchant.becomes("payments", payment, "failed"))["failure"]["message"]


async def test_the_check_notices_the_client_secret_given_as_the_api_key(merchant):
    connection = await merchant.connect("kopokopo", credentials={"client_secret": "same", "api_key": "same"})
    findings = (await merchant.post(f"/v1/connections/{connection.id}/check"))["findings"]
    assert [finding["name"] for finding in findings if not finding["ok"]] == ["api_key"]


async def test_a_pull_longer_than_kopo_kopo_allows_is_made_in_parts(world, merchant, kopokopo):
    kopokopo.simulator.plan.drop = 1
    for days in (1, 7, 20, 39):
        moved = await kopokopo.simulator.deposit(kopokopo.account, 100 * days, "")
        moved.at -= timedelta(days=days)
    kopokopo.simulator.plan.drop = 0

    since = world.clock.now() - timedelta(days=40)
    await merchant.post(f"/v1/connections/{kopokopo.id}/reconcile", {"since": since.isoformat()})
    await world.until_idle()

    assert sorted(receipt["amount_minor"] for receipt in await merchant.all("receipts")) == [100, 700, 2000, 3900]


@pytest.mark.parametrize("heard", ["both", "the payment", "neither"])
@pytest.mark.parametrize("payer", [None, CARD])
async def test_a_pull_and_the_webhooks_book_a_reversal_once(world, merchant, kopokopo, heard, payer):
    simulator = kopokopo.simulator
    simulator.plan.drop = heard == "neither"
    moved = await simulator.deposit(kopokopo.account, 25_000, "", payer)
    simulator.plan.drop = heard != "both"
    simulator.take_back(moved)
    await world.until_idle()

    await merchant.post(f"/v1/connections/{kopokopo.id}/reconcile", {})

    booked = [(receipt["direction"], receipt["amount_minor"]) for receipt in await merchant.all("receipts")]
    assert (sorted(booked), await merchant.open_reviews()) == ([("in", 25_000), ("out", 25_000)], [])
