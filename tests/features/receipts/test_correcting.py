"""A wrong amount is put right, and the books end as if the right one had been typed."""

import asyncio

import pytest

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.features.reports import tallies
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from tests.books.test_entered_by_hand import connect_kcb, statement
from tests.features.reconciliation.statements import paid, paybill, review_kinds, single, upload
from tests.features.reconciliation.test_lookups import look_up
from tests.support.corrections import correct, enter, ledger, order_events, state


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102")


@pytest.mark.parametrize("owner", ["nobody", "customer", "guest's order", "customer's order"])
@pytest.mark.parametrize(("typed", "right"), [(1500, 150), (150, 1500), (1500, 1200), (100, 150), (1000, 999)])
async def test_a_corrected_entry_ends_like_one_that_was_typed_right(world, owner, typed, right):
    async def history(shillings):
        merchant = await world.merchant()
        await merchant.customer("AB102")
        order = await merchant.order("A-1", **({"customer": "AB102"} if owner == "customer's order" else {}))
        named = {"nobody": {}, "customer": {"customer": "AB102"}}.get(owner, {"order": "A-1"})
        entry = await enter(merchant, shillings, **named)
        corrected = await correct(merchant, entry, right)
        await world.until_idle()
        assert (corrected["id"], corrected["amount_minor"]) == (entry["id"], right * 100)
        totals = await tallies.totals(world.db, merchant.tenant, world.clock.now(), 7)
        reviews = [(each["kind"], each["summary"].partition(" of ")[0]) for each in await merchant.open_reviews()]
        return await ledger(merchant), await state(merchant, order), reviews, totals.collected_minor

    assert await history(typed) == await history(right)


async def test_a_correction_happens_once_and_the_timeline_says_who_and_why(merchant, customer):
    entry = await enter(merchant, 1500, customer="AB102")

    await asyncio.gather(*(correct(merchant, entry, 150) for _ in range(4)))

    steps = (await merchant.get(f"/v1/receipts/{entry['id']}/timeline"))["data"]
    (change,) = [step["data"] for step in steps if step["kind"] == "change"]
    assert (change["note"], change["actor"][:4]) == ("from KES 1,500.00 to KES 150.00: A slip", "key_")
    assert await merchant.credit(customer) == 15_000
    assert await merchant.event_types() == ["receipt.recorded", "receipt.assigned"]


async def test_only_a_clerks_standing_entry_is_corrected_and_only_with_a_reason(merchant, mpesa, customer):
    confirmed, void = await enter(merchant, 150, mpesa_code="UAA1000001"), await enter(merchant, 10, customer="AB102")
    await mpesa.confirm("UAA1000001", 150, "AB102")
    await merchant.post(f"/v1/receipts/{void['id']}/void", {"reason": "Never paid"})

    for receipt in (confirmed, void):
        await correct(merchant, receipt, 200, expect=409)
    for form in ({"amount_minor": 100}, {"amount_minor": 0, "reason": "None came"}):
        assert (await merchant.request("POST", f"/v1/receipts/{void['id']}/correct", form)).status == 422
    assert await merchant.credit(customer) == 15_000


async def test_a_reopened_order_can_be_paid_again_and_is_fulfilled_only_once(merchant, mpesa):
    order = await merchant.order("A-1", 200_000)
    entry = await enter(merchant, 1500, order="A-1")
    await mpesa.call_back(await mpesa.pay(50_000, order="A-1"), "UAA1000001")

    await correct(merchant, entry, 150)
    assert await state(merchant, order) == ("pending", 65_000)
    rest = await mpesa.pay(135_000, order="A-1")
    await mpesa.call_back(rest, "UAA1000002")

    assert (await state(merchant, order), await review_kinds(merchant)) == (("paid", 200_000), [])
    assert (await merchant.fresh("payments", rest))["status"] == "completed"
    assert await order_events(merchant) == ["order.paid", "order.reopened", "order.paid_again"]


@pytest.mark.parametrize("by", ["clerk", "provider"])
@pytest.mark.parametrize("owner", [{}, {"customer": "AB102"}])
async def test_money_that_came_while_the_order_seemed_paid_goes_to_it(merchant, mpesa, customer, owner, by):
    order = await merchant.order("A-1", 150_000, **owner)
    entry = await enter(merchant, 1500, order="A-1", mpesa_code="UAA1000001")
    await mpesa.confirm("UAA1000002", 1350, "A-1")

    await (correct(merchant, entry, 150) if by == "clerk" else mpesa.confirm("UAA1000001", 150, "A-1"))

    assert await ledger(merchant) == {"provider": -150_000, "order": 150_000}
    assert (await order_events(merchant), await review_kinds(merchant)) == (["order.paid"], [])
    assert await state(merchant, order) == ("paid", 150_000)


@pytest.mark.settings(worker=False)
async def test_a_refund_under_way_keeps_its_money_and_limits_a_clerk(merchant, mpesa, customer):
    entry = await enter(merchant, 1500, customer="AB102", mpesa_code="UAA1000001")
    refund = await merchant.post("/v1/refunds", {"receipt": entry["id"]})

    await correct(merchant, entry, 150, expect=409)
    await correct(merchant, entry, 2000)
    assert await ledger(merchant) == {"provider": -200_000, "reserved": 150_000, "customer": 50_000}
    await mpesa.confirm("UAA1000001", 150, "AB102")
    assert await merchant.credit(customer) == 0
    await merchant.post(f"/v1/payouts/{refund['id']}/cancel")

    assert await ledger(merchant) == {"provider": -15_000, "customer": 15_000}


async def test_a_corrected_deposit_is_compared_with_the_banks_credit_of_that_amount(world, merchant):
    await merchant.customer("MN126")
    kcb = await connect_kcb(merchant)
    entry = await enter(merchant, 100, customer="MN126", connection=kcb.id)
    await statement(kcb, "CASH DEPOSIT #MN126")

    await correct(merchant, entry, 1000)
    await world.until_idle()

    assert await review_kinds(merchant) == ["lookalike"]


@pytest.mark.parametrize("typed", [1500, 15])
@pytest.mark.parametrize("route", ["webhook", "pull", "statement", "look-up"])
async def test_a_providers_amount_replaces_a_clerks(world, merchant, customer, route, typed):
    mpesa = await (paybill(merchant) if route == "statement" else merchant.connect("mpesa"))
    mpesa.simulator.plan.drop = 1
    code = (await mpesa.simulator.deposit(mpesa.account, 15_000, "AB102")).number
    await world.until_idle()
    mpesa.simulator.plan.drop = 0
    entry = await enter(merchant, typed, customer="AB102", mpesa_code=code)

    for _ in range(2):
        match route:
            case "webhook":
                await mpesa.confirm(code, 150, "AB102")
            case "pull":
                assert (await merchant.post(f"/v1/connections/{mpesa.id}/reconcile"))["agrees"]
            case "statement":
                assert (await upload(mpesa, single([paid(code, "08:00:05", 150, "AB102")])))["agrees"]
            case "look-up":
                assert (await look_up(mpesa, code))["status"] == "known"

    assert [(each["id"], each["amount_minor"]) for each in await merchant.all("receipts")] == [(entry["id"], 15_000)]
    assert (await merchant.credit(customer), await merchant.all("reviews")) == (15_000, [])


@pytest.mark.parametrize("typed", [1500, 15])
async def test_a_prompts_callback_replaces_the_amount_and_completes_its_payment(merchant, mpesa, customer, typed):
    payment = await mpesa.pay(15_000, order="A-1", customer="AB102")
    await enter(merchant, typed, order="A-1", mpesa_code="UAA1000001")

    await mpesa.call_back(payment, "UAA1000001")

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await ledger(merchant), await review_kinds(merchant)) == ({"provider": -15_000, "order": 15_000}, [])


@pytest.mark.parametrize(("action", "chosen"), [("dismiss", 500), ("use_other_amount", 900)])
async def test_a_choice_between_two_providers_amounts_holds(merchant, mpesa, customer, action, chosen):
    for shillings in (500, 900):
        await mpesa.confirm("UAA1000001", shillings, "AB102")
    (review,) = await merchant.open_reviews()
    assert (review["amount_minor"], review["other_amount_minor"]) == (50_000, 90_000)

    for shillings in (500, 900):
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": action, "reason": "By the portal"})
        await mpesa.confirm("UAA1000001", shillings, "AB102")
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (chosen * 100, [])

    # A wrong choice can be changed, but only to what a provider said.
    receipt = {"id": review["receipt"]}
    await correct(merchant, receipt, 700, expect=409)
    await correct(merchant, receipt, 1400 - chosen)
    for shillings in (500, 900):
        await mpesa.confirm("UAA1000001", shillings, "AB102")
    assert (await merchant.credit(customer), await review_kinds(merchant)) == ((1400 - chosen) * 100, [])


async def test_a_running_total_that_was_overruled_is_no_top_up(world, merchant, mpesa, customer):
    async def report(shillings, route):
        amount, actor = Money(shillings * 100, "KES"), Actor.engine(merchant.tenant.id)
        money = Movement(keys=("gateway:1",), amount=amount, account_reference="AB102", is_running_total=True)
        notice = Notice("test", b"%d" % shillings, money)
        await world.engine.books.record(
            [ReceivedNotice(notice=notice, actor=actor, route=route, connection_id=mpesa.id)]
        )

    await report(900, "webhook")
    await report(500, "file")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"})
    await report(900, "webhook")

    assert (await merchant.credit(customer), await review_kinds(merchant)) == (50_000, [])


async def test_the_chosen_notice_also_completes_the_payment_that_it_names(merchant, mpesa):
    payment = await mpesa.pay(order="A-1")
    await mpesa.confirm("UAA1000001", 100, "NOBODY")
    await mpesa.call_back(payment, "UAA1000001")
    (review,) = await merchant.all("reviews", kind="amount_differs")

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"})

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await ledger(merchant), await review_kinds(merchant)) == ({"provider": -100_000, "order": 100_000}, [])


async def test_choosing_less_than_a_completed_payment_reopens_its_order(merchant, mpesa):
    payment = await mpesa.pay(order="A-1")
    await mpesa.call_back(payment, "UAA1000001")
    await mpesa.confirm("UAA1000001", 900, payment["code"])
    (review,) = await merchant.open_reviews()

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"})

    assert await state(merchant, {"id": payment["order_id"]}) == ("pending", 90_000)


@pytest.mark.parametrize("field", ["reason", "note"])
async def test_moving_and_voiding_record_their_reason_under_either_name(merchant, customer, field):
    entry = await enter(merchant, 150)

    await merchant.post(f"/v1/receipts/{entry['id']}/assign", {"customer": "AB102", field: "Phoned"})
    await merchant.post(f"/v1/receipts/{entry['id']}/void", {field: "Never paid"})

    notes = [each["note"] for each in await merchant.all("audit", subject=entry["id"]) if each["note"]]
    assert notes == ["Phoned", "Never paid"]
    assert (await merchant.request("POST", f"/v1/receipts/{entry['id']}/void", {})).status == 422
