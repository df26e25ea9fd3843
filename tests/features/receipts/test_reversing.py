"""Money that went back outside Risiti is booked once, whoever reports it and in whichever order."""

import asyncio
from datetime import datetime, timedelta

import pytest

from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from tests.features.reconciliation.statements import move, paid, paybill, review_kinds, single, upload
from tests.support import banks
from tests.support.corrections import answered, correct, enter, ledger, order_events, reverse, state, void
from tests.support.money_out import paid_in

COLUMNS = {"date": "Date", "details": "Details", "id": "Reference", "amount": "Amount"}
PAYMENT = paid("UD31AAA001", "08:00:05", 700, "AB102")
WENT_BACK = {
    "linked": move("UD31AAA005", "12:00:25", "Pay Utility Reversal by SHOP\\clerk", -700, linked="UD31AAA001"),
    "unlinked": move("UD31AAA005", "12:00:25", "Pay Utility Reversal by SHOP\\clerk", -700),
    "sent": move("UD31AAA005", "12:00:25", "Business Payment to 25471****123 - ZAWADI MFANO", -700),
}


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102")


@pytest.fixture
async def coop(merchant):
    await merchant.post("/v1/mappings", {"name": "Co-op", "currency": "KES", "columns": COLUMNS})
    return await banks.connect(merchant, "coop")


async def debit_notice(coop, id="CB0002"):
    today = f"{datetime.now(NAIROBI).date()}+03:00"
    await banks.notify(coop, banks.coop_credit(coop, id, "REVERSAL") | {"EventType": "DEBIT", "PostingDate": today})


async def debit_rows(coop, count=1):
    rows = [[str(datetime.now(NAIROBI).date()), "REVERSAL", f"CB000{2 + n}", "-120.00"] for n in range(count)]
    return await upload(coop, [list(COLUMNS.values()), *rows], mapping="Co-op")


async def same_money(merchant):
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})


async def test_cash_is_handed_back_once_per_key_for_ever(world, merchant, customer):
    entry = await enter(merchant, 1000, customer="AB102")
    path, form = f"/v1/receipts/{entry['id']}/reverse", {"reason": "Left town", "amount_minor": 30_000}

    first = await asyncio.gather(*(merchant.post(path, form, key="k") for _ in range(4)))
    await world.advance(days=30)
    await world.db.execute("DELETE FROM risiti_idempotency_keys")
    again = await merchant.post(path, form, key="k")

    await answered(merchant, path, form | {"amount_minor": 100}, 422, key="k")
    await answered(merchant, path, form, 400, key=None)
    assert {(each["id"], each["reverses"]) for each in first} == {(again["id"], entry["id"])}
    assert await ledger(merchant) == {"cash": -70_000, "customer": 70_000}
    assert [each["note"] for each in await merchant.all("audit", subject=entry["id"])] == ["KES 300.00: Left town"]


async def test_reversals_never_exceed_what_is_left(merchant, customer):
    entry = await enter(merchant, 1000, customer="AB102")
    path, form = f"/v1/receipts/{entry['id']}/reverse", {"reason": "Back", "amount_minor": 40_000}

    replies = await asyncio.gather(*(merchant.request("POST", path, form) for _ in range(4)))
    assert sorted(reply.status for reply in replies) == [201, 201, 409, 409]
    await correct(merchant, entry, 700, expect=409)
    rest = await reverse(merchant, entry)

    assert (await reverse(merchant, entry, expect=409))["reversible_minor"] == 0
    await reverse(merchant, rest, expect=409)
    assert (rest["amount_minor"], await ledger(merchant)) == (20_000, {})


@pytest.mark.settings(worker=False)
async def test_what_is_being_refunded_is_not_left(merchant, mpesa, customer):
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    (receipt,) = await merchant.all("receipts")
    await merchant.post("/v1/refunds", {"receipt": receipt["id"]})

    assert (await reverse(merchant, receipt, 1, expect=409))["reversible_minor"] == 0


@pytest.mark.parametrize("steps", ["clerk notice row", "notice row clerk", "row clerk notice", "notice clerk row"])
async def test_a_banks_debit_is_the_clerks_reversal(merchant, coop, customer, steps):
    entry = await enter(merchant, 120, customer="AB102", connection=coop.id)
    do = {
        "clerk": lambda: reverse(merchant, entry),
        "notice": lambda: debit_notice(coop),
        "row": lambda: debit_rows(coop),
    }

    for step in steps.split():
        await do[step]()
    await debit_notice(coop)
    report = await debit_rows(coop)

    assert (await ledger(merchant), await review_kinds(merchant)) == ({}, [])
    assert (report["matched"]["count"], report["agrees"], len(await merchant.all("receipts"))) == (1, True, 2)


async def test_one_reversal_explains_one_debit_and_cash_explains_none(merchant, coop, customer):
    first, second = [await enter(merchant, 120, customer="AB102", connection=coop.id) for _ in range(2)]
    await reverse(merchant, first)
    await reverse(merchant, second, in_cash=True)

    await debit_rows(coop, 2)

    assert await review_kinds(merchant) == ["concern"]
    assert await ledger(merchant) == {"provider": -12_000, "cash": 12_000}


@pytest.mark.parametrize("row", WENT_BACK)
@pytest.mark.parametrize("clerk_first", [True, False])
async def test_a_statements_row_is_the_clerks_reversal(merchant, customer, row, clerk_first):
    mpesa, whole = await paybill(merchant), single([PAYMENT, WENT_BACK[row]])
    await upload(mpesa, single([PAYMENT]) if clerk_first else whole)
    (receipt,) = await merchant.all("receipts", direction="in")

    await reverse(merchant, receipt, expect=409 if (row, clerk_first) == ("linked", False) else 201)
    await upload(mpesa, whole)
    if (row, clerk_first) == ("sent", True):
        assert await ledger(merchant) == {}
        await same_money(merchant)
    report = await upload(mpesa, whole)

    assert (await ledger(merchant), await review_kinds(merchant), report["matched"]["count"]) == ({}, [], 2)
    (reversal,) = [each for each in await merchant.all("receipts", direction="out") if not each["merged_into"]]
    assert reversal["reverses"] == receipt["id"]


@pytest.mark.parametrize(("answer", "left"), [("same_as", {}), ("separate", {"provider": 70_000, "payouts": -70_000})])
async def test_the_clerk_is_asked_about_money_out_that_nothing_ties_to_the_payer(merchant, customer, answer, left):
    mpesa = await paybill(merchant)
    await upload(mpesa, single([PAYMENT, move("UD31AAA005", "12:00:25", "Business Payment to MFANO LTD", -700)]))
    (receipt,) = await merchant.all("receipts", direction="in")

    out_id = (await reverse(merchant, receipt, expect=409))["receipt"]
    await reverse(merchant, receipt, same_as=receipt["id"], expect=422)
    await reverse(merchant, receipt, **{answer: out_id if answer == "same_as" else True})

    assert await ledger(merchant) == left


@pytest.mark.parametrize("provider", ["paystack", "flutterwave"])
@pytest.mark.parametrize("is_whole", [True, False])
async def test_a_refund_made_at_the_gateway_is_the_clerks_reversal(world, merchant, customer, provider, is_whole):
    gateway = await merchant.connect(provider)
    receipt = await paid_in(gateway, customer="AB102")
    minor = receipt["amount_minor"] // (1 if is_whole else 4)
    reversal = await reverse(merchant, receipt, amount_minor=minor)

    gateway.simulator.end_payout(gateway.simulator.outgoing._open_refund(gateway.money[0], minor, {}), "paid")
    await world.advance(hours=1, minutes=5)
    if not is_whole:  # There was enough for two, so a person says that it is one.
        await same_money(merchant)
    await world.advance(hours=1)

    assert await merchant.credit(customer, receipt["currency"]) == receipt["amount_minor"] - minor
    assert (len(await merchant.all("receipts")), await review_kinds(merchant)) == (2, [])
    await void(merchant, reversal, expect=409)


@pytest.mark.parametrize("shillings", [None, 200, 700])
@pytest.mark.parametrize("owner", [{}, {"customer": "AB102"}])
async def test_voiding_a_reversal_gives_the_money_back_to_its_owner(merchant, customer, owner, shillings):
    order = await merchant.order("A-1", **owner)
    entry = await enter(merchant, 1500, order="A-1")
    before = await ledger(merchant), await review_kinds(merchant)
    reversal = await reverse(merchant, entry, shillings)

    for _ in range(2):
        await void(merchant, reversal)

    assert (await ledger(merchant), await review_kinds(merchant)) == before
    assert (await state(merchant, order), (await merchant.fresh("receipts", entry))["reversed_minor"]) == (
        ("paid", 100_000),
        0,
    )
    again = [] if shillings else ["order.reversed", "order.reopened", "order.paid_again"]
    assert await order_events(merchant) == ["order.paid", *again]


async def test_voiding_the_last_of_two_reversals_leaves_the_order_partly_refunded(merchant):
    order = await merchant.order("A-1")
    entry = await enter(merchant, 1000, order="A-1")
    await reverse(merchant, entry, 300)

    await void(merchant, await reverse(merchant, entry))

    assert await state(merchant, order) == ("paid", 70_000)


async def test_a_debit_that_was_put_on_the_wrong_payment_moves_to_the_right_one(merchant, coop, customer):
    other = await merchant.customer("AB103")
    wrong, right = [await enter(merchant, 120, customer=each, connection=coop.id) for each in ("AB102", "AB103")]
    await debit_rows(coop)
    reversal = await reverse(merchant, wrong)
    await debit_rows(coop)

    await void(merchant, reversal)
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (12_000, ["stray_reversal"])
    await reverse(merchant, right)
    await debit_rows(coop)

    assert (await merchant.credit(customer), await merchant.credit(other)) == (12_000, 0)
    assert (await ledger(merchant), await review_kinds(merchant)) == ({"provider": -12_000, "customer": 12_000}, [])


async def test_a_provider_that_names_another_payment_overrules_the_clerk(merchant, customer):
    mpesa, other = await paybill(merchant), await merchant.customer("AB103")
    payments = [PAYMENT, paid("UD31AAA002", "09:00:05", 700, "AB103")]
    await upload(mpesa, single([*payments, WENT_BACK["unlinked"]]))
    await reverse(merchant, (await merchant.all("receipts", number="UD31AAA002"))[0])

    await upload(mpesa, single([*payments, WENT_BACK["linked"]]))

    assert (await merchant.credit(customer), await merchant.credit(other)) == (0, 70_000)
    assert (await ledger(merchant), await review_kinds(merchant)) == ({"provider": -70_000, "customer": 70_000}, [])


async def test_a_debit_long_after_a_reversal_is_a_new_question(world, merchant, coop, customer):
    await reverse(merchant, await enter(merchant, 120, customer="AB102", connection=coop.id))
    await world.advance(days=10)
    day = datetime.now(NAIROBI).date() + timedelta(days=10)

    await upload(coop, [list(COLUMNS.values()), [str(day), "REVERSAL", "CB0002", "-120.00"]], mapping="Co-op")

    assert await review_kinds(merchant) == ["concern"]
