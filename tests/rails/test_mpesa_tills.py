"""A till has three numbers: its own, its store's, which holds the money, and the head office's."""

import pytest

from tests.support import bodies
from tests.support.money_out import assert_books_agree, paid_in, pay_out, wait_out

HEAD_OFFICE, STORE, TILL = "600100", "600200", "600300"
NUMBERS = {"shortcode": HEAD_OFFICE, "store_number": STORE, "till_number": TILL}


@pytest.fixture
async def till(merchant):
    return await merchant.connect("mpesa", credentials=NUMBERS | {"nominated_number": "0700000009"})


async def test_a_confirmation_that_names_the_store_is_booked_and_another_stores_waits(merchant, till):
    for code, shortcode in (("UAA1000001", STORE), ("UAA1000002", "600201")):
        await till.hook(bodies.confirmation(code, 100, "", shortcode, TransactionType="Customer Merchant Payment"))

    assert [receipt["number"] for receipt in await merchant.all("receipts")] == ["UAA1000001"]
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unmatched", "foreign_account"]


async def test_money_parked_for_want_of_the_store_number_is_booked_once_that_is_set(world, merchant):
    connection = await merchant.connect("mpesa", credentials=NUMBERS | {"store_number": None})
    connection.simulator.set_webhook_url(NUMBERS, connection.webhook_url)
    await connection.simulator.deposit(STORE, 10_000, "")
    await world.until_idle()
    (parked,) = await merchant.open_reviews()
    assert "store_number" in parked["summary"]

    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"store_number": STORE}})
    await merchant.post(f"/v1/connections/{connection.id}/reconcile")

    assert [receipt["amount_minor"] for receipt in await merchant.all("receipts")] == [10_000]
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unmatched"]


async def test_a_prompt_is_signed_by_the_head_office_and_its_refund_leaves_the_store(world, merchant, till):
    receipt = await paid_in(till, order="A-1")
    till.simulator.plan.drop = 1
    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await world.until_idle()
    till.simulator.plan.drop = 0  # So only a status query can find the result.
    await wait_out(world, rounds=2)

    request = till.charges[0].request
    assert (request["BusinessShortCode"], request["PartyB"]) == (HEAD_OFFICE, TILL)
    assert (await merchant.fresh("refunds", refund))["status"] == "completed"
    assert await merchant.open_reviews() == []
    await assert_books_agree(till)


async def test_registration_pulls_and_look_ups_ask_about_the_store(world, merchant, till):
    simulator = till.simulator
    await merchant.post(f"/v1/connections/{till.id}/register")
    simulator.plan.drop = 1
    asked, _ = [await simulator.deposit(STORE, amount_minor, "") for amount_minor in (10_000, 20_000)]
    simulator.plan.drop = 0

    await merchant.post("/v1/lookups", {"connection": till.id, "code": asked.number})
    await world.until_idle()
    assert len(await merchant.all("receipts")) == 1
    await merchant.post(f"/v1/connections/{till.id}/reconcile")

    assert set(simulator.registrations) == simulator.pull.registered == {STORE}
    await assert_books_agree(till)


async def test_a_payout_leaves_the_head_office_and_is_found_there(world, merchant, till):
    till.simulator.plan.drop = 1
    payout = await pay_out(till, destination={"till": "600400"})
    await world.until_idle()
    till.simulator.plan.drop = 0
    await wait_out(world, rounds=2)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert [(moved.account, moved.reference) for moved in till.simulator.money] == [(HEAD_OFFICE, payout["id"][-12:])]


async def test_a_sweep_from_the_store_is_not_income(merchant, till):
    kind = "Organization To Organization Transfer"
    await till.hook(bodies.confirmation("UAA1000001", 900, "", HEAD_OFFICE, TransactionType=kind, MSISDN=STORE))
    till.simulator.plan.drop = 1
    await till.simulator.deposit(STORE, 50_000, "", payer=HEAD_OFFICE)
    await merchant.post(f"/v1/connections/{till.id}/reconcile")

    assert (await merchant.all("receipts"), await merchant.open_reviews()) == ([], [])


@pytest.mark.parametrize("shortcode", [STORE, HEAD_OFFICE])
async def test_a_statement_of_either_number_skips_sweeps_and_misses_nothing(world, merchant, till, shortcode):
    simulator = till.simulator
    sweep = {"number": "UAA1000009", "amount_minor": 50_000, "currency": "KES"}
    simulator.move(account=STORE, direction="out", payer=HEAD_OFFICE, **sweep)
    simulator.move(account=HEAD_OFFICE, direction="in", payer=STORE, **sweep)
    await world.advance(minutes=10)
    await simulator.deposit(STORE, 10_000, "")
    await world.advance(minutes=10)

    report = await merchant.post(f"/v1/statements?connection={till.id}", data=simulator.statement(shortcode))

    assert (report["agrees"], report["not_income"]["count"]) == (True, 1)
    assert [receipt["amount_minor"] for receipt in await merchant.all("receipts")] == [10_000]


async def test_without_a_passkey_payments_are_booked_and_a_prompt_is_refused(merchant):
    customer = await merchant.customer("AB102")
    connection = await merchant.connect("mpesa", credentials={"passkey": None})

    await connection.confirm("UAA1000001", 400, "AB102")
    refused = await merchant.request("POST", "/v1/payments", connection.form())
    check = await merchant.post(f"/v1/connections/{connection.id}/check")

    assert (await merchant.credit(customer), await merchant.all("payments")) == (40_000, [])
    assert (refused.status, "needs passkey" in refused.json["detail"]) == (422, True)
    assert check["ok"] and any("sends no prompts" in finding["message"] for finding in check["findings"])


@pytest.mark.parametrize(("credentials", "sent"), [({}, "2"), ({"till_receiver_type": "4"}, "4")])
async def test_a_payout_to_a_till_has_the_connections_receiver_type(world, merchant, credentials, sent):
    connection = await merchant.connect("mpesa", credentials=credentials)

    payout = await pay_out(connection, 10_000, destination={"till": "700100"})
    await merchant.becomes("payouts", payout, "completed")

    assert connection.simulator.payouts[-1].request["RecieverIdentifierType"] == sent
