"""What is particular to Monnify's money out: its refusals, and what it says of refunds and returns."""

import pytest

from risiti.testing.sandbox.monnify.envelope import error

BANK = {"bank_code": "058", "account": "0123456789"}


@pytest.fixture
async def monnify(merchant):
    return await merchant.connect("monnify")


def transfer(connection, **more):
    return {"connection": connection.id, "amount_minor": 199_999, "currency": "NGN", "destination": BANK} | more


async def paid_in(world, connection):
    """A customer's deposit: the customer, the simulator's record and the receipt."""
    customer = await connection.merchant.customer("va-0001")
    moved = await connection.simulator.deposit(connection.account, 300_000, "va-0001")
    await world.until_idle()
    return customer, moved, (await connection.merchant.all("receipts"))[0]


async def test_the_same_sum_to_the_same_account_waits_two_minutes_and_is_then_paid(world, merchant, monnify):
    first = await merchant.becomes("payouts", await merchant.post("/v1/payouts", transfer(monnify)), "completed")
    second = await merchant.post("/v1/payouts", transfer(monnify))
    await world.advance(seconds=60)
    waiting = await merchant.fresh("payouts", second)
    assert (waiting["status"] in ("pending", "processing"), waiting["outcome_unknown"]) == (True, False)

    await world.advance(seconds=70)

    assert (await merchant.fresh("payouts", second))["status"] == first["status"] == "completed"
    assert [moved.amount_minor for moved in monnify.money] == [199_999, 199_999]
    assert monnify.simulator.payouts[0].request["destinationAccountName"] == "RECIPIENT"


@pytest.mark.parametrize(("taken", "status"), [(True, "completed"), (False, "failed")])
@pytest.mark.parametrize("code", ["99", "D01"])
async def test_a_vague_refusal_is_settled_by_asking(world, merchant, monnify, monkeypatch, code, taken, status):
    open_payout = monnify.simulator.open_payout

    def refuse(**fields):
        if taken:
            open_payout(**fields)
        raise error(400, "Something went wrong", code)

    monkeypatch.setattr(monnify.simulator, "open_payout", refuse)
    monnify.simulator.plan.drop = 1
    payout = await merchant.post("/v1/payouts", transfer(monnify))
    await world.advance(seconds=10)

    assert ((await merchant.fresh("payouts", payout))["status"], len(monnify.money)) == (status, taken)
    assert ("payout.failed" in await merchant.event_types()) is not taken


async def test_an_account_that_the_bank_does_not_know_fails_the_payout(merchant, monnify):
    payout = await merchant.post("/v1/payouts", transfer(monnify, destination=BANK | {"account": "0000000000"}))
    failure = (await merchant.becomes("payouts", payout, "failed"))["failure"]
    assert (failure["class"], failure["message"]) == ("decline", "The bank does not know that account.")
    assert monnify.simulator.payouts == []


@pytest.mark.parametrize(("given", "sent"), [(None, "RECIPIENT"), ("recipient", "RECIPIENT"), ("Ada Obi", "Ada Obi")])
async def test_a_transfer_bears_the_banks_spelling_of_the_name_unless_another_person_was_meant(
    merchant, monnify, given, sent
):
    payout = await merchant.post("/v1/payouts", transfer(monnify, destination=BANK | {"name": given}))

    await merchant.becomes("payouts", payout, "completed")
    assert [each.request["destinationAccountName"] for each in monnify.simulator.payouts] == [sent]


async def test_the_check_notices_a_name_enquiry_that_monnify_has_retired(merchant, monnify):
    path = f"/v1/connections/{monnify.id}/check"
    assert (await merchant.post(path))["ok"]

    monnify.simulator.name_enquiry_version = "v3"

    (finding,) = [each for each in (await merchant.post(path))["findings"] if not each["ok"]]
    assert (finding["name"], "retired" in finding["message"]) == ("account_names", True)
    failed = await merchant.becomes("payouts", await merchant.post("/v1/payouts", transfer(monnify)), "failed")
    assert (failed["failure"]["class"], monnify.simulator.payouts) == ("config", [])


async def test_what_monnify_would_refuse_is_refused_at_once(world, merchant, monnify):
    no_wallet = await merchant.connect("monnify", credentials={"wallet_account_number": None})
    _, _, receipt = await paid_in(world, monnify)
    forms = [
        ("payouts", transfer(no_wallet)),
        ("payouts", transfer(monnify, currency="KES")),
        ("payouts", transfer(monnify, destination={"till": "123456"})),
        ("payouts", transfer(monnify, destination=BANK | {"account": "12345"})),
        ("refunds", {"receipt": receipt["id"], "amount_minor": 9999}),
    ]
    replies = [await merchant.request("POST", f"/v1/{path}", form) for path, form in forms]

    fields = ["connection", "currency", "destination", "destination.account", "amount_minor"]
    assert [(reply.status, reply.json["errors"][0]["field"]) for reply in replies] == [(422, each) for each in fields]


async def test_a_refund_that_is_called_completed_too_soon_can_still_fail(world, merchant, monnify):
    customer, _, receipt = await paid_in(world, monnify)
    monnify.simulator.plan.payout = "waits"
    refund = await merchant.post(
        "/v1/refunds", {"receipt": receipt["id"], "amount_minor": 100_000, "reason": "x" * 100}
    )
    await world.advance(minutes=1)
    assert (await merchant.fresh("payouts", refund))["status"] == "processing"

    monnify.simulator.end_payout(monnify.simulator.payouts[0], "failed")

    await merchant.becomes("payouts", refund, "failed")
    assert await merchant.credit(customer, "NGN") == 300_000


@pytest.mark.parametrize("route", ["signed", "unsigned", "listing"])
async def test_a_dashboard_refund_and_a_returned_transfer_are_booked_once(world, merchant, monnify, route):
    customer, moved, _ = await paid_in(world, monnify)
    payout = await merchant.becomes("payouts", await merchant.post("/v1/payouts", transfer(monnify)), "completed")
    simulator = monnify.simulator
    simulator.webhook_style, simulator.plan.drop = "signed" if route == "listing" else route, route == "listing"

    simulator.take_back(moved)
    simulator.end_payout(simulator.payouts[0], "returned")
    await world.until_idle()
    if route == "listing":
        await merchant.post(f"/v1/connections/{monnify.id}/reconcile", {})
    assert ((await merchant.fresh("payouts", payout))["status"], await merchant.credit(customer, "NGN")) == (
        "reversed",
        0,
    )

    assert (await merchant.post(f"/v1/connections/{monnify.id}/reconcile", {}))["matched"]["count"] == 4
    booked = [(each["direction"], each["amount_minor"], each["fee_minor"]) for each in await merchant.all("receipts")]
    assert sorted(booked) == sorted((each.direction, each.amount_minor, each.fee_minor) for each in monnify.money)


@pytest.mark.parametrize(("status", "credit"), [("REVERSED", 0), ("REFUNDED", 300_000)])
async def test_a_reversed_payment_is_undone_but_a_refunded_one_waits_for_its_refund(
    world, merchant, monnify, status, credit
):
    customer, moved, _ = await paid_in(world, monnify)
    monnify.simulator.transactions[moved.number].status = status

    for _ in range(2):
        await merchant.post(f"/v1/connections/{monnify.id}/reconcile", {})

    assert await merchant.credit(customer, "NGN") == credit
