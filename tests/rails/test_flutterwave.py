"""What is particular to collecting with Flutterwave."""

import asyncio

import pytest

from tests.support.merchant import send


@pytest.fixture
async def flutterwave(merchant):
    return await merchant.connect("flutterwave")


def with_hash(connection):
    return {"verif-hash": connection.credentials["secret_hash"]}


def completed(id, reference, amount=1000):
    data = {"id": id, "tx_ref": reference, "status": "successful", "amount": amount, "currency": "NGN"}
    return {"event": "charge.completed", "data": data}


async def stored_bodies(world):
    return b"".join(row["body"] for row in await world.db.fetch("SELECT body FROM notices"))


@pytest.mark.parametrize("headers", [{}, {"verif-hash": ""}, {"verif-hash": "x"}, {"flutterwave-signature": "x"}])
async def test_a_webhook_without_the_secret_hash_is_refused(merchant, flutterwave, headers):
    reply = await flutterwave.hook(completed(1, "pay-1"), headers=headers)

    assert (reply.status, await merchant.all("notices")) == (401, [])


async def test_a_forged_body_with_the_right_header_books_only_what_verify_confirms(world, merchant, flutterwave):
    flutterwave.simulator.plan.drop = 1
    dear, cheap = await flutterwave.pay(900_000), await flutterwave.pay(10_000)
    flutterwave.simulator.decline(flutterwave.charges[0])
    flutterwave.simulator.approve(flutterwave.charges[1])

    for id in [*flutterwave.simulator.transactions[flutterwave.account], 7, "../../transfers/1"]:
        forged = completed(id, dear["provider_reference"], 9000)
        assert (await flutterwave.hook(forged, headers=with_hash(flutterwave))).status == 200
    await world.until_idle()

    assert [(each["amount_minor"], each["payment"]) for each in await merchant.all("receipts")] == [
        (10_000, cheap["id"])
    ]
    assert (await merchant.fresh("payments", dear))["status"] == "processing"


@pytest.mark.parametrize("charge_format", ["v3", "legacy", "form"])
async def test_each_format_is_booked_and_no_card_token_is_kept(world, merchant, flutterwave, charge_format):
    flutterwave.simulator.charge_format = charge_format
    payment = await flutterwave.pay()

    flutterwave.simulator.approve(flutterwave.charges[0])
    await world.until_idle()

    (receipt,) = await merchant.all("receipts")
    assert (receipt["payment"], receipt["fee_minor"]) == (payment["id"], 1505)
    kept = await stored_bodies(world)
    assert b"[redacted]" in kept
    assert b"flw-t" not in kept


async def test_identity_data_is_not_kept(world, flutterwave):
    body = {"event": "bvn.completed", "data": {"bvn_data": {"dateOfBirth": "1990-01-01", "bvn": "22200000001"}}}

    assert (await flutterwave.hook(body, headers=with_hash(flutterwave))).status == 200
    assert await stored_bodies(world) == b'{"event":"bvn.completed"}'


async def test_a_declined_try_leaves_the_page_open(world, merchant, flutterwave):
    payment = await flutterwave.pay()

    flutterwave.simulator.decline(flutterwave.charges[0], "Insufficient Funds")
    await world.until_idle()
    declined = await merchant.fresh("payments", payment)
    flutterwave.simulator.approve(flutterwave.charges[0])
    await world.until_idle()

    assert (declined["status"], declined["failure"]["class"]) == ("processing", "decline")
    assert declined["failure"]["message"] == "There is not enough money in that account."
    paid = await merchant.fresh("payments", payment)
    assert (paid["status"], paid["late"]) == ("completed", False)


async def test_a_query_finds_every_paid_try_behind_a_failed_one(merchant, flutterwave):
    flutterwave.simulator.plan.drop = 1
    customer = await merchant.customer("C-1")
    payment = await flutterwave.pay(customer="C-1", order="A-1")
    flutterwave.simulator.decline(flutterwave.charges[0])
    flutterwave.simulator.approve(flutterwave.charges[0])
    flutterwave.simulator.paid(flutterwave.charges[0])  # In a second tab.

    refreshed = await merchant.post(f"/v1/payments/{payment['id']}/refresh")

    assert refreshed["status"] == "completed"
    assert {each["number"] for each in await merchant.all("receipts")} == {each.number for each in flutterwave.money}
    assert (await merchant.event_types()).count("order.paid") == 1
    assert await merchant.credit(customer, "NGN") == 100_000


async def test_returns_that_race_the_webhook_give_one_credit(world, merchant, flutterwave):
    await flutterwave.pay(order="A-1")
    (charge,) = flutterwave.charges

    flutterwave.simulator.approve(charge)
    await asyncio.gather(*(send(world.http, "GET", charge.return_url) for _ in range(10)))
    await world.until_idle()

    assert len(await merchant.all("receipts")) == (await merchant.event_types()).count("order.paid") == 1


async def test_each_deposit_into_a_virtual_account_is_its_customers(world, merchant, flutterwave):
    customer = await merchant.customer("va-0001")

    for _ in range(2):
        await flutterwave.simulator.deposit(flutterwave.account, 150_000, "va-0001", "ADA")
    await world.until_idle()

    assert await merchant.credit(customer, "NGN") == 300_000
    assert [receipt["payer_name"] for receipt in await merchant.all("receipts")] == ["ADA", "ADA"]


@pytest.mark.parametrize(
    ("amount_minor", "currency", "wire"),
    [(1999, "NGN", "19.99"), (5000, "RWF", "5000"), (5000, "XOF", "5000"), (6000, "UGX", "6000")],
)
async def test_a_fee_borne_by_the_payer_is_no_overpayment(world, merchant, flutterwave, amount_minor, currency, wire):
    flutterwave.simulator.plan.payer_bears_fee = True
    customer = await merchant.customer("C-1")
    payment = await flutterwave.pay(amount_minor, currency=currency, customer="C-1", order="A-1")

    flutterwave.simulator.approve(flutterwave.charges[0])
    await world.until_idle()

    (receipt,), (moved,) = await merchant.all("receipts"), flutterwave.money
    assert flutterwave.charges[0].request["amount"] == wire
    assert (receipt["amount_minor"], receipt["fee_minor"]) == (moved.amount_minor, moved.fee_minor)
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await merchant.credit(customer, currency), await merchant.open_reviews()) == (0, [])


@pytest.mark.parametrize(("key", "says"), [("FLWSECK_TEST-right", "accepts"), ("FLWSECK_TEST-wrong", "refused")])
async def test_the_connection_check(merchant, key, says):
    connection = await merchant.connect("flutterwave", credentials={"secret_key": key})

    checkup = await merchant.post(f"/v1/connections/{connection.id}/check")

    assert checkup["ok"] == (says == "accepts")
    assert checkup["findings"][0]["message"] == f"Flutterwave {says} the secret key."


async def test_a_pull_reads_every_page_and_currency_without_an_allow_listed_address(merchant, flutterwave):
    flutterwave.simulator.plan.drop, flutterwave.simulator.outgoing.allow_listed = 1, False
    for _ in range(23):
        await flutterwave.simulator.deposit(flutterwave.account, 50_000, "va-0001")
    await flutterwave.pay(6000, currency="UGX")
    flutterwave.simulator.approve(flutterwave.charges[0])

    await merchant.post(f"/v1/connections/{flutterwave.id}/reconcile", {})

    booked = sorted(receipt["number"] for receipt in await merchant.all("receipts"))
    assert booked == [moved.number for moved in flutterwave.money]


async def test_a_statement_names_a_payment_by_its_id_or_its_flw_ref(world, flutterwave):
    moved = await flutterwave.simulator.deposit(flutterwave.account, 50_000, "va-0001")
    transaction = flutterwave.simulator.transactions[flutterwave.account][moved.number]
    transaction["flw_ref"] = "000099260310101502000000000004"
    rail = (await world.engine.connections.by_id(flutterwave.id)).rail

    (notice,) = await rail.verify(f"charge:{moved.number}")

    assert notice.says.keys == rail.statement_keys(moved.number) + rail.statement_keys(transaction["flw_ref"])
