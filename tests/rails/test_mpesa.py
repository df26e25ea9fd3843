"""What is particular to M-Pesa, from the API to its simulator."""

import json

import pytest

from risiti.testing.sandbox.mpesa import results
from tests.support.helpers import eventually
from tests.support.money_out import assert_books_agree, paid_in, pay_out, wait_out

BUSINESSES = [{"paybill": "600300", "account": "ACC3001"}, {"till": "600400"}]


async def reconcile(connection):
    return await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", {})


async def test_pull_finds_every_page_once_registered_on_a_shortcode_whose_urls_are_taken(world, merchant):
    theirs = await (await world.merchant()).connect("mpesa")
    await theirs.merchant.post(f"/v1/connections/{theirs.id}/register")
    credentials = {"shortcode": theirs.account, "nominated_number": "0700000009"}
    connection = await merchant.connect("mpesa", webhooks=False, credentials=credentials)
    connection.simulator.pull.needs_registration, connection.simulator.pull.page_size = True, 2
    for shillings in range(1, 6):
        await connection.simulator.deposit(connection.account, shillings * 100, "A1")
    await reconcile(connection)
    assert await merchant.all("receipts") == []

    await merchant.post(f"/v1/connections/{connection.id}/register")
    await reconcile(connection)

    assert len(connection.money) == 5
    await assert_books_agree(connection)


@pytest.mark.parametrize("destination", BUSINESSES)
async def test_a_business_is_paid_and_the_fee_is_booked(merchant, mpesa, destination):
    await merchant.becomes("payouts", await pay_out(mpesa, destination=destination), "completed")

    (receipt,), (moved,) = await merchant.all("receipts"), mpesa.money
    assert (receipt["number"], receipt["fee_minor"]) == (moved.number, 1200)
    assert moved.payer in destination.values()


@pytest.mark.parametrize(("credentials", "more"), [({"b2c_version": "v1"}, {}), ({}, {"destination": BUSINESSES[0]})])
async def test_what_daraja_would_pay_twice_is_never_resent(world, merchant, credentials, more):
    connection = await merchant.connect("mpesa", credentials=credentials)
    connection.simulator.plan.request, connection.simulator.plan.drop = "cut", 1
    payout = await pay_out(connection, **more)
    await wait_out(world, rounds=4)
    assert (await merchant.fresh("payouts", payout))["outcome_unknown"]
    (first,) = connection.simulator.payouts

    connection.simulator.plan.request = "answer"
    path = "b2b" if more else "b2c"
    token = {"Authorization": f"Bearer {connection.simulator.gateway.tokens[connection.credentials['consumer_key']]}"}
    await world.http.post(
        f"{connection.simulator.url}/mpesa/{path}/v1/paymentrequest", json=first.request, headers=token
    )
    await connection.simulator.until_idle()

    assert len(connection.money) == 2  # So it was our restraint, and not the simulator's.


@pytest.mark.parametrize("kind", ["b2b", "refund"])
async def test_a_lost_result_is_found_under_the_id_that_daraja_gave(world, merchant, mpesa, kind):
    receipt = await paid_in(mpesa)
    mpesa.simulator.plan.drop = 1
    if kind == "refund":
        payout = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    else:
        payout = await pay_out(mpesa, destination=BUSINESSES[1])
    await world.until_idle()
    mpesa.simulator.plan.drop = 0

    await wait_out(world, rounds=2)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert (await merchant.all("receipts"))[-1]["leg"] == ("reversal" if kind == "refund" else "out")
    await assert_books_agree(mpesa)


async def test_a_result_without_parameters_completes_the_payout_for_its_own_amount(merchant, mpesa):
    mpesa.simulator.plan.payout = "waits"
    payout = await pay_out(mpesa, destination=BUSINESSES[0])
    (sent,) = await eventually(lambda: mpesa.simulator.payouts)

    await mpesa.hook(results.envelope(sent.id, "0", "UCE1AAA011", None), sent.request["ResultURL"])

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert [(each["number"], each["amount_minor"]) for each in await merchant.all("receipts")] == [
        ("UCE1AAA011", 300_000)
    ]


async def test_the_credential_in_a_time_out_reaches_no_notice_and_no_log(world, merchant, mpesa, capfd, caplog):
    mpesa.simulator.plan.payout = "waits"
    payout = await pay_out(mpesa)
    await world.until_idle()

    mpesa.simulator.time_out(mpesa.simulator.payouts[0])
    await world.until_idle()

    notices = await merchant.all("notices")
    assert "queue_timeout" in [each["kind"] for each in notices]
    assert (await merchant.fresh("payouts", payout))["outcome_unknown"]
    seen = json.dumps([notices, await mpesa.view(), capfd.readouterr(), caplog.text])
    assert mpesa.credentials["security_credential"] not in seen


async def test_a_locked_operator_refuses_even_the_right_credential_and_sends_stop(world, merchant, mpesa):
    mpesa.simulator.initiator.wrong_tries[mpesa.account] = 3

    failed = await merchant.becomes("payouts", await pay_out(mpesa), "failed")
    await world.until_idle()

    assert (failed["failure"]["code"], mpesa.money) == ("8006", [])
    assert (await mpesa.view())["sends_halted"]


async def test_the_statement_brings_what_no_callback_tells(world, merchant, mpesa):
    await paid_in(mpesa)
    payout = await merchant.becomes("payouts", await pay_out(mpesa), "completed")
    await merchant.becomes("payouts", await pay_out(mpesa, 400_000, destination=BUSINESSES[0]), "completed")
    assert (await merchant.get(f"/v1/receipts/{payout['receipt']}"))["fee_minor"] == 0
    mpesa.simulator.take_back(mpesa.money[0])
    mpesa.simulator.end_payout(mpesa.simulator.payouts[0], "returned")

    await merchant.post(f"/v1/statements?connection={mpesa.id}", data=mpesa.simulator.statement(mpesa.account))

    assert (await merchant.fresh("payouts", payout))["status"] == "reversed"
    fees = {each["number"]: each["fee_minor"] for each in await merchant.all("receipts")}
    assert fees == {moved.number: moved.fee_minor for moved in mpesa.money}
    await assert_books_agree(mpesa)
