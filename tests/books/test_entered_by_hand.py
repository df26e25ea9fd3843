"""A clerk enters money that a bank reports too. It is credited once, and holds up nobody else."""

from datetime import datetime, timedelta

import pytest

from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from tests.books.test_equal_sums import kinds, pay_kcb, post_to_coop, resolve, standing, thirty_pay_by_paybill
from tests.features.reconciliation.statements import BOOKS_FROM, upload
from tests.support.console import signed_in

FORM = {"amount_minor": 100_000, "currency": "KES", "customer": "MN126"}
COLUMNS = {"date": "Date", "details": "Details", "id": "Reference", "paid_in": "Money In"}


@pytest.fixture
async def customer(merchant):
    await merchant.customer("MN107")
    return await merchant.customer("MN126")


async def connect_kcb(merchant):
    await merchant.post("/v1/mappings", {"name": "KCB", "currency": "KES", "columns": COLUMNS})
    return await merchant.connect("bank", credentials={"preset": "kcb"}, books_from=BOOKS_FROM)


@pytest.fixture
async def kcb(merchant):
    return await connect_kcb(merchant)


async def statement(kcb, *narrations, days_ago=0):
    day = datetime.now(NAIROBI).date() - timedelta(days=days_ago)
    rows = [[str(day), each, f"FT2636599900011{number}", "1,000.00"] for number, each in enumerate(narrations)]
    return await upload(kcb, [list(COLUMNS.values()), *rows], mapping="KCB")


async def enter(merchant, connection=None, **more):
    return await merchant.post("/v1/receipts", FORM | ({"connection": connection.id} if connection else {}) | more)


async def sources(merchant):
    """What the cash box and each provider's account hold."""
    held = {}
    for entry in await merchant.all("entries"):
        for account, sign in ((entry["debit"], 1), (entry["credit"], -1)):
            held[account] = held.get(account, 0) + sign * entry["amount_minor"]
    return {account: minor for account, minor in held.items() if minor and account.startswith(("cash", "provider"))}


@pytest.mark.parametrize("at_bank", [True, False], ids=["at the bank", "as cash"])
@pytest.mark.parametrize("narration", ["CASH DEPOSIT #MN126", "RTGS #MN126 A PAYER", "DEPOSIT BY A PAYER"])
@pytest.mark.parametrize("days_ago", [0, 1])
async def test_a_deposit_that_a_clerk_entered_is_credited_once(merchant, kcb, customer, at_bank, narration, days_ago):
    entry = await enter(merchant, kcb if at_bank else None)

    await statement(kcb, narration, days_ago=days_ago)
    assert await merchant.credit(customer) == 100_000
    if await kinds(merchant) == ["unmatched"]:
        await resolve(merchant, (await merchant.open_reviews())[0], customer="MN126")
    (question,) = await merchant.open_reviews()
    await resolve(merchant, question, action="same_money")
    report = await statement(kcb, narration, days_ago=days_ago)
    await merchant.world.until_idle()

    assert (await merchant.credit(customer), await kinds(merchant), report["matched"]["count"]) == (100_000, [], 1)
    assert [(each["id"], each["connection"]) for each in await standing(merchant)] == [(entry["id"], kcb.id)]
    assert await sources(merchant) == {f"provider:{kcb.id}": 100_000}
    assert (await merchant.request("POST", f"/v1/receipts/{entry['id']}/void", {"note": "No"})).status == 409


@pytest.mark.parametrize("narration", ["PESALINK~1#MN126~ADA", "UAA1000001~1#MN126~254700000023~MPESAC2B_400222~ADA"])
@pytest.mark.parametrize(("action", "credit"), [("same_money", 100_000), ("not_the_same", 200_000)])
async def test_a_banks_later_notice_waits_for_the_entry_at_that_bank(merchant, customer, narration, action, credit):
    coop = await merchant.connect("bank")
    await enter(merchant, coop)

    await post_to_coop(coop, "CB1", narration)
    (question,) = await merchant.open_reviews()
    assert await merchant.credit(customer) == 100_000
    await resolve(merchant, question, action=action)
    await post_to_coop(coop, "CB1", narration)

    assert (await merchant.credit(customer), await kinds(merchant)) == (credit, [])


async def test_a_deposit_that_the_bank_has_reported_is_refused_by_name(merchant, kcb, customer):
    await statement(kcb, "CASH DEPOSIT #MN126")
    (receipt,) = await merchant.all("receipts")

    reply = await merchant.request("POST", "/v1/receipts", FORM | {"connection": kcb.id})

    assert (reply.status, reply.json["receipt"], await merchant.credit(customer)) == (409, receipt["id"], 100_000)
    assert receipt["number"] in reply.json["detail"]


async def test_cash_is_never_refused_but_is_asked_about(merchant, kcb, customer):
    await statement(kcb, "CASH DEPOSIT #MN126")

    await enter(merchant)
    (question,) = await merchant.open_reviews()
    await resolve(merchant, question, action="same_money")

    assert (await merchant.credit(customer), await sources(merchant)) == (100_000, {f"provider:{kcb.id}": 100_000})


async def test_a_deposit_whose_owner_is_learnt_later_is_asked_about(world, merchant, kcb, customer):
    await enter(merchant)
    await statement(kcb, "CASH DEPOSIT")

    await statement(kcb, "CASH DEPOSIT #MN126")
    await world.until_idle()

    assert await kinds(merchant) == ["lookalike"]


@pytest.mark.parametrize("at_bank", [True, False], ids=["at the bank", "as cash"])
async def test_an_entry_holds_up_no_paybill_payment_and_no_other_customer(
    world, merchant, mpesa, kcb, customer, at_bank
):
    await enter(merchant, kcb if at_bank else None)

    subscribers = await thirty_pay_by_paybill(merchant, mpesa)
    await mpesa.confirm("UAA2000001", 1000, "MN126")
    await pay_kcb(world, kcb, "MN107")
    await statement(kcb, "CASH DEPOSIT #MN126", days_ago=5)

    assert [await merchant.credit(each) for each in subscribers] == [100_000] * 30
    assert (await merchant.credit(customer), len(await standing(merchant)), await kinds(merchant)) == (300_000, 34, [])


async def test_cash_is_not_the_same_customers_mpesa_payment_to_a_bank(merchant, customer):
    await enter(merchant)

    await post_to_coop(await merchant.connect("bank"), "CB1", "UAA1000001~1#MN126~254700000023~MPESAC2B_400222~ADA")

    assert (await merchant.credit(customer), await kinds(merchant)) == (200_000, [])


async def test_only_a_bank_takes_an_entry_without_a_code(merchant, mpesa, customer):
    reply = await merchant.request("POST", "/v1/receipts", FORM | {"connection": mpesa.id})

    assert (reply.status, await merchant.credit(customer)) == (422, 0)


async def test_another_customers_payment_blocks_no_code_and_the_same_customers_is_named(world, merchant, kcb, customer):
    await pay_kcb(world, kcb, "MN107")
    (theirs,) = await merchant.all("receipts")
    await world.advance(hours=5)

    await enter(merchant, mpesa_code="UAA1000001")
    refused = await merchant.request("POST", "/v1/receipts", FORM | {"customer": "MN107", "mpesa_code": "UAA1000002"})

    assert (await merchant.credit(customer), await kinds(merchant)) == (100_000, [])
    assert (refused.status, refused.json["receipt"]) == (409, theirs["id"])


async def test_a_code_entered_hours_after_its_money_went_to_suspense_is_credited_once(world, merchant, kcb, customer):
    await pay_kcb(world, kcb, "INTERNET")
    await world.advance(hours=5)

    entry = await enter(merchant, mpesa_code="UAA1000001")
    (review,) = await merchant.open_reviews()
    assert review["lookalike"] == entry["id"]
    await resolve(merchant, review, action="same_money")

    assert (await merchant.credit(customer), await sources(merchant)) == (100_000, {f"provider:{kcb.id}": 100_000})


async def test_cash_that_was_entered_before_the_upgrade_is_not_credited_again(released):
    merchant = await released.merchant()
    customer, kcb = await merchant.customer("MN126"), await connect_kcb(merchant)
    await enter(merchant)

    await released.upgrade()
    await statement(kcb, "CASH DEPOSIT #MN126")

    assert (await merchant.credit(customer), await kinds(merchant)) == (100_000, ["lookalike"])


async def test_a_narration_is_shown_as_text_and_suggests_each_customer_that_it_names(merchant, kcb, customer):
    narration = "CASH DEPOSIT <b>MTEJA</b> mn 107/MN126"
    await statement(kcb, narration)

    (review,), (receipt,) = await merchant.open_reviews(), await merchant.all("receipts")
    suggested = (await merchant.get(f"/v1/reviews/{review['id']}/suggestions"))["data"]

    assert (receipt["narration"], narration in review["summary"]) == (narration, True)
    assert [each["account_number"] for each in suggested] == ["MN107", "MN126"]
    clerk = await signed_in(merchant, "clerk")
    for path in (f"reviews/{review['id']}", f"receipts/{receipt['id']}"):
        assert narration in (await clerk.get(f"/console/{path}")).text


@pytest.mark.parametrize(
    ("narration", "credit"),
    [
        ("CASH DEPOSIT #MN126", 100_000),
        ("#MN126 A PAYER", 100_000),
        ("CASH DEPOSIT #MN126 #MN107", 0),
        ("CASH DEPOSIT 24 #MN126 AND #MN107", 0),
        ("CASH DEPOSIT SLIP #MN126", 0),
        ("CHEQUE DEPOSIT #MN126", 0),
    ],
)
async def test_a_marked_account_is_credited_unless_it_may_be_something_else(merchant, kcb, customer, narration, credit):
    await statement(kcb, narration)

    assert (await merchant.credit(customer), await kinds(merchant)) == (credit, [] if credit else ["unmatched"])


async def test_one_payer_at_a_paybill_and_a_bank_is_told_why_it_waits(world, merchant, mpesa, kcb, customer):
    await mpesa.confirm("UAA1000001", 1000, "MN126")

    await pay_kcb(world, kcb, "MN126")

    assert "pass its payments on to a bank" in (await merchant.open_reviews())[0]["summary"]


async def test_one_payer_at_two_banks_has_paid_twice(world, merchant, kcb, customer):
    await pay_kcb(world, kcb, "MN126")

    await post_to_coop(await merchant.connect("bank"), "CB1", "UAA1000001~1#MN126~254700000001~MPESAC2B_400222~ADA")

    assert (await merchant.credit(customer), await kinds(merchant)) == (200_000, [])
