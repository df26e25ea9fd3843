"""A business has a few prices, so equal sums are the rule. They hold up nobody, and credit nobody twice."""

import json
from datetime import datetime, timedelta

import pytest

from risiti.books.received import ALWAYS, ReceivedNotice
from risiti.books.rules.load_plan import LoadPlan, Search
from risiti.common.money import Money
from risiti.common.phones import payer_key
from risiti.features.reviews import reviews
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from risiti.testing.sandbox.simulator import Callback

AMINA, BARAKA, STRANGER = "254700000001", "254700000002", "254700000009"


async def post_to_coop(coop, id, narration):
    """Co-op gives only the date."""
    coop.simulator.plan.drop = 1
    coop.simulator.land(coop.account, "UZZ9999991", 100)  # Only for its headers, which hold the password.
    today = f"{datetime.now(NAIROBI).date()}+03:00"
    body = {"AcctNo": coop.account, "Amount": "1000.0", "Currency": "KES", "EventType": "CREDIT"}
    body |= {"Narration": narration, "PostingDate": today, "TransactionDate": today, "TransactionId": id}
    notice = Callback(coop.webhook_url, json.dumps(body).encode(), coop.simulator.callbacks[-1].headers)
    assert await coop.simulator.send(notice) == 200


async def pay_kcb(world, kcb, reference="", payer=AMINA):
    """KCB's notice has no M-Pesa code."""
    kcb.simulator.land(kcb.account, "UZZ9999992", 100_000, reference, payer)
    await world.until_idle()


async def pay_prompt(world, connection, **more):
    payment = await connection.pay(**more)
    connection.simulator.approve(connection.charges[-1])
    await world.until_idle()
    return payment


async def standing(merchant):
    return [each for each in await merchant.all("receipts") if not each["merged_into"]]


async def kinds(merchant):
    return [review["kind"] for review in await merchant.open_reviews()]


async def resolve(merchant, review, **form):
    return await merchant.post(f"/v1/reviews/{review['id']}/resolve", form)


@pytest.fixture
async def amina(merchant):
    return await merchant.customer("A1")


@pytest.fixture
async def baraka(merchant):
    return await merchant.customer("B2")


@pytest.fixture
async def kcb(merchant):
    return await merchant.connect("bank", credentials={"preset": "kcb"})


@pytest.fixture
async def till(merchant):
    """Its callbacks are lost."""
    till = await merchant.connect(credentials={"till_number": "5550001"})
    till.simulator.plan.drop = 1
    return till


async def query(till, **more):
    """A prompt that is paid, of which only M-Pesa's codeless answer to a query tells."""
    payment = await till.pay(**more)
    till.simulator.approve(till.charges[-1])
    return await till.merchant.post(f"/v1/payments/{payment['id']}/refresh")


async def thirty_pay_by_paybill(merchant, mpesa):
    customers = [await merchant.customer(f"S{number}") for number in range(30)]
    for number, customer in enumerate(customers):
        await mpesa.confirm(f"UAA10000{number:02}", 1000, customer["account_number"])
    return customers


@pytest.mark.parametrize("narration", ["CASH DEPOSIT", "BY ORDER #S7"])
async def test_a_bank_deposit_with_only_a_date_holds_up_no_subscriber(merchant, mpesa, narration):
    await post_to_coop(await merchant.connect("bank"), "CB1", narration)

    customers = await thirty_pay_by_paybill(merchant, mpesa)

    assert [await merchant.credit(each) for each in customers] == [100_000] * 30
    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["lookalike"]) == ("unmatched", None)


async def test_cash_at_the_bank_is_not_the_same_customers_prompt(world, merchant, amina):
    await post_to_coop(await merchant.connect("bank"), "CB1", "CASH DEPOSIT #A1")

    await pay_prompt(world, await merchant.connect("tuma"), customer="A1")

    assert (await merchant.credit(amina), await kinds(merchant)) == (200_000, [])


async def test_the_upgrade_releases_what_was_parked_without_cause_and_nothing_else(released):
    merchant = await released.merchant()
    await post_to_coop(await merchant.connect("bank"), "CB1", "CASH DEPOSIT")
    customers = await thirty_pay_by_paybill(merchant, await merchant.connect())
    till = await merchant.connect(credentials={"till_number": "5550001"})
    till.simulator.plan.drop = 1
    await query(till, amount_minor=70_000, customer="S0")
    await till.confirm("UAA2000001", 700, "")
    assert await kinds(merchant) == ["unmatched"] + ["lookalike"] * 31

    world = await released.upgrade()
    await world.until_idle()

    assert [await merchant.credit(each) for each in customers] == [170_000] + [100_000] * 29
    assert await kinds(merchant) == ["unmatched", "lookalike"]


@pytest.mark.parametrize("provider", ["tuma", "kopokopo", "mpesa"])
@pytest.mark.parametrize("bank_first", [True, False])
async def test_one_customers_bank_payment_holds_up_no_other_customers_prompt(
    world, merchant, kcb, amina, baraka, provider, bank_first
):
    connection = await merchant.connect(provider)
    steps = [lambda: pay_kcb(world, kcb, "A1"), lambda: pay_prompt(world, connection, customer="B2")]  # From one phone.

    for step in steps if bank_first else steps[::-1]:
        await step()

    assert (await merchant.credit(amina), await merchant.credit(baraka), await kinds(merchant)) == (
        100_000,
        100_000,
        [],
    )


async def test_two_payers_for_one_customer_are_two_payments(world, merchant, kcb, amina):
    await pay_prompt(world, await merchant.connect("tuma"), customer="A1")

    await pay_kcb(world, kcb, "A1", payer=BARAKA)

    assert (await merchant.credit(amina), await kinds(merchant)) == (200_000, [])


async def test_a_paybill_that_passes_its_payments_to_a_bank_credits_once(world, merchant, mpesa, kcb, amina):
    await mpesa.confirm("UAA1000001", 1000, "A1")

    await pay_kcb(world, kcb, "A1")

    assert (await merchant.credit(amina), await kinds(merchant)) == (100_000, ["lookalike"])


@pytest.mark.parametrize("first", ["query", "confirmation"])
async def test_a_tills_confirmation_from_the_prompted_phone_is_that_prompts_money(world, merchant, till, amina, first):
    payment = await till.pay(customer="A1")
    till.simulator.approve(till.charges[-1])
    steps = [
        lambda: merchant.post(f"/v1/payments/{payment['id']}/refresh"),
        lambda: till.confirm("UAA1000001", 1000, "", MSISDN=AMINA),
    ]

    for step in steps if first == "query" else steps[::-1]:
        await step()
        assert (await merchant.fresh("payments", payment))["status"] == "completed"

    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], await merchant.credit(amina), await kinds(merchant)) == ("UAA1000001", 100_000, [])


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("why", ["two prompts fit", "a masked phone", "another phone", "too late"])
async def test_a_confirmation_is_given_to_no_prompt_by_guess(world, merchant, till, amina, baraka, why):
    await till.pay(customer="A1")
    if why == "two prompts fit":
        await merchant.post(f"/v1/payments/{(await till.pay(customer='B2'))['id']}/cancel")
    if why == "too late":
        await world.advance(minutes=30)
    phone = {"a masked phone": "2547 ***** 001", "another phone": STRANGER}.get(why, AMINA)

    await till.confirm("UAA1000001", 1000, "", MSISDN=phone, at=world.clock.now())

    assert (await merchant.credit(amina), await merchant.credit(baraka), await kinds(merchant)) == (0, 0, ["unmatched"])


async def test_money_in_suspense_holds_up_no_prompt_and_its_review_has_the_question(merchant, till, amina):
    await till.confirm("UAA1000001", 1000, "")

    payment = await query(till, customer="A1")

    assert (payment["status"], await merchant.credit(amina)) == ("completed", 100_000)
    (review,), (_, receipt) = await merchant.open_reviews(), await standing(merchant)
    assert (review["kind"], review["lookalike"]) == ("unmatched", receipt["id"])
    assert f"may be the same money as receipt {receipt['id']}" in review["summary"]

    await resolve(merchant, review, action="same_money")

    assert [(each["number"], each["payment"]) for each in await standing(merchant)] == [("UAA1000001", payment["id"])]
    assert (await merchant.credit(amina), await kinds(merchant)) == (100_000, [])


@pytest.mark.parametrize(("action", "credit"), [("same_money", 100_000), ("not_the_same", 200_000)])
async def test_giving_a_lookalike_to_its_twins_owner_raises_the_question(merchant, till, amina, action, credit):
    await till.confirm("UAA1000001", 1000, "")
    await query(till, customer="A1")

    await resolve(merchant, (await merchant.open_reviews())[0], customer="A1")
    (question,) = await merchant.open_reviews()
    await resolve(merchant, question, action=action)

    assert (question["kind"], await merchant.credit(amina), await kinds(merchant)) == ("lookalike", credit, [])


async def test_money_that_a_clerk_gave_to_another_customer_holds_up_no_prompt(merchant, till, amina, baraka):
    await till.confirm("UAA1000001", 1000, "")
    await resolve(merchant, (await merchant.open_reviews())[0], customer="B2")

    await query(till, customer="A1")

    (question,) = await merchant.open_reviews()
    assert (await merchant.credit(amina), question["customer"]) == (100_000, baraka["id"])
    await resolve(merchant, question, action="same_money")
    assert (await merchant.credit(amina), await merchant.credit(baraka), await kinds(merchant)) == (100_000, 0, [])


async def test_a_receipt_holds_up_one_notice_and_the_others_are_asked_about_in_turn(merchant, till, amina):
    await query(till, customer="A1")

    for number in range(1, 4):
        await till.confirm(f"UAA100000{number}", 1000, "")

    assert await kinds(merchant) == ["lookalike", "unmatched", "unmatched"]
    parked, _, true_twin = await merchant.open_reviews()
    await resolve(merchant, parked, action="not_the_same")
    await resolve(merchant, true_twin, action="same_money")
    await merchant.world.until_idle()
    assert [(each["kind"], each["lookalike"]) for each in await merchant.open_reviews()] == [("unmatched", None)] * 2
    assert (len(await standing(merchant)), await merchant.credit(amina)) == (3, 100_000)


async def test_a_second_look_at_a_question_that_was_withdrawn_meanwhile_changes_nothing(world, merchant, mpesa):
    await mpesa.confirm("UAA1000001", 1000, "NOBODY")
    (review,) = await merchant.open_reviews()

    await reviews.recheck_lookalike(world.engine.books, merchant.tenant.id, review["id"])

    assert (await merchant.open_reviews(), len(await merchant.all("notices"))) == ([review], 1)


async def from_statement(world, till, code, **more):
    """A row of KES 1,000 that names no payer."""
    fields = {"keys": (f"mpesa:{code}",), "number": code, "network": "mpesa", "shortcode": till.account}
    money = Movement(amount=Money(100_000, "KES"), occurred_at=world.clock.now(), **fields, **more)
    notice, actor = Notice("row", code.encode(), money), Actor.engine(till.merchant.tenant.id)
    received = ReceivedNotice(notice=notice, actor=actor, route="file", connection_id=till.id, since=ALWAYS)
    return (await world.engine.books.record([received]))[0].receipt_id


async def test_money_that_went_back_is_asked_about_for_each_twin_in_turn(world, merchant, till, amina, baraka):
    await from_statement(world, till, "UAA1000001")
    await from_statement(world, till, "UAA1000002", leg="reversal", reverses=("mpesa:UAA1000001",))
    await query(till, customer="A1", phone=AMINA)
    await query(till, customer="B2", phone=BARAKA)

    for action in ("not_the_same", "same_money"):
        await world.until_idle()
        (review,) = await merchant.open_reviews()
        await resolve(merchant, review, action=action)

    await world.until_idle()
    assert sorted([await merchant.credit(amina), await merchant.credit(baraka)]) == [0, 100_000]
    assert await merchant.open_reviews() == []


async def test_a_question_that_a_later_notice_answers_makes_way_for_the_next(world, merchant, till, amina, baraka):
    await from_statement(world, till, "UAA1000001")
    twin = await from_statement(world, till, "UAA1000002")
    await query(till, customer="A1", phone=AMINA)
    await merchant.post(f"/v1/receipts/{twin}/assign", {"customer": "A1"})
    await world.until_idle()
    assert await kinds(merchant) == ["unmatched"]

    await from_statement(world, till, "UAA1000001", account_reference="B2")
    await world.until_idle()

    assert [(each["kind"], each["receipt"]) for each in await merchant.open_reviews()] == [("lookalike", twin)]


async def test_a_search_for_lookalikes_loads_none_that_a_reference_or_a_phone_tells_apart(world, merchant, mpesa):
    for number, reference in enumerate(("A1", " a-1", "A\N{EN DASH}1", "", "B2", "b 3")):
        await mpesa.confirm(f"UAA100000{number}", 1000, reference)
    for code, payer in (("UAA2000001", AMINA), ("UAA2000002", BARAKA)):
        await mpesa.confirm(code, 1000, "A1", MSISDN=payer)
    now, plan = world.engine.clock.now(), LoadPlan()
    search = Search(
        now - timedelta(days=400), now + timedelta(days=1), frozenset({"A1"}), frozenset({payer_key(AMINA)})
    )
    plan.around(100_000, "with code", search)

    loaded = await world.engine.books.change(
        Actor.engine(merchant.tenant.id),
        plan,
        lambda unit: unit.receipts_around(Money(100_000, "KES"), "with code", search),
    )

    assert sorted(each.number for each in loaded) == [*(f"UAA100000{number}" for number in range(4)), "UAA2000001"]
