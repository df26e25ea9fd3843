"""A clerk gets a code's network, connection or characters wrong. The provider's word puts each right."""

import pytest

from tests.books.test_entered_by_hand import sources
from tests.features.subscriptions.isp import DAY, Isp
from tests.support.corrections import answered, enter, ledger, order_events, reverse, state, void

UGX = {"amount_minor": 25_000, "currency": "UGX"}


async def paid_in_silence(connection, order):
    """The payer approves a prompt, and no callback says so. Gives the payment and the code on the payer's SMS."""
    connection.simulator.plan.drop = 1
    payment = await connection.pay(**UGX, phone="0772666001", order=order["reference"])
    connection.simulator.approve(connection.charges[-1])
    return payment, connection.money[-1].number


async def refresh(merchant, payment):
    await merchant.post(f"/v1/payments/{payment['id']}/refresh")


async def same_money(merchant):
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})
    return review["kind"]


async def standing(merchant):
    return [(each["number"], each["connection"]) for each in await merchant.all("receipts")]


async def test_the_providers_network_and_connection_replace_the_clerks_whoever_is_first(world, merchant):
    customer, mtn, pawapay = (
        await merchant.customer("B1"),
        await merchant.connect("mtn"),
        await merchant.connect("pawapay"),
    )
    cases = [(pawapay, "airtel", False), (pawapay, "airtel", True), (mtn, "airtel", True), (mtn, "mtn", True)]
    real = []
    for number, (connection, network, clerk_is_first) in enumerate(cases):
        order = await merchant.order(f"A-{number}", **UGX, customer="B1")
        payment, code = await paid_in_silence(connection, order)
        entry = UGX | {"code": code, "network": network, "connection": pawapay.id, "order": order["reference"]}
        if not clerk_is_first:
            await refresh(merchant, payment)
        await answered(merchant, "/v1/receipts", entry, 201 if clerk_is_first else 200)
        await refresh(merchant, payment)
        await answered(merchant, "/v1/receipts", entry, 200)
        await answered(merchant, "/v1/receipts", entry | {"amount_minor": 2500}, 409)
        assert (await merchant.fresh("payments", payment))["status"] == "completed"
        real.append((code, connection.id))
    await world.until_idle()

    assert (await standing(merchant), await merchant.open_reviews()) == (real, [])
    assert await merchant.credit(customer, "UGX") == 0
    assert await sources(merchant) == {f"provider:{each.id}": 50_000 for each in (mtn, pawapay)}
    refund = await merchant.post("/v1/refunds", {"receipt": (await merchant.all("receipts"))[-1]["id"]})
    assert refund["connection"] == mtn.id


async def test_an_entry_moves_to_the_paybill_that_reports_it_with_what_a_clerk_reversed(merchant, mpesa):
    customer, other = await merchant.customer("AB102"), await merchant.connect()
    entry = await enter(merchant, 1500, customer="AB102", code="UAA1000001", connection=other.id)
    await reverse(merchant, entry, 100)

    await mpesa.confirm("UAA1000001", 1000, "AB102")

    assert (await sources(merchant), await merchant.credit(customer)) == ({f"provider:{mpesa.id}": 90_000}, 90_000)


@pytest.mark.parametrize("customer", [{"customer": "B1"}, {}], ids=["with a customer", "with none"])
async def test_one_step_leaves_the_order_paid_by_the_money_whose_code_was_mistyped(world, merchant, customer):
    await merchant.customer("B1")
    mtn, real = await merchant.connect("mtn"), []
    for step in ("same_money", "void"):
        order = await merchant.order(step, **UGX, **customer)
        payment, code = await paid_in_silence(mtn, order)
        typo = await merchant.post("/v1/receipts", UGX | {"code": f"77{code}", "order": step})
        await refresh(merchant, payment)

        if step == "void":
            await void(merchant, typo)
        else:
            assert await same_money(merchant) == "payment_held"

        assert (await merchant.fresh("payments", payment))["status"] == "completed"
        assert await state(merchant, order) == ("paid", 25_000)
        real.append((code, mtn.id))
    await world.until_idle()

    assert (await standing(merchant), await merchant.open_reviews()) == (real, [])
    assert await order_events(merchant) == ["order.paid"] * 2
    assert (await ledger(merchant)).keys() - {"fees", "provider"} == {"order"}


async def test_an_order_takes_its_real_money_after_the_typo_is_voided(merchant, mpesa):
    prompted, plain = await merchant.order("A-1"), await merchant.order("A-2")
    payment = await mpesa.pay(100_000, order="A-1")
    for order in (prompted, plain):
        await void(merchant, await enter(merchant, 1000, order=order["reference"], code="UAA1000009"))
    assert [await state(merchant, each) for each in (prompted, plain)] == [("processing", 0), ("reversed", 0)]

    await mpesa.call_back(payment, "UAA1000001")
    right = await enter(merchant, 1000, order="A-2", code="UAB2000002")

    assert [await state(merchant, each) for each in (prompted, plain)] == [("paid", 100_000)] * 2
    assert (await order_events(merchant)).count("order.paid_again") == 2

    await reverse(merchant, right)
    await enter(merchant, 1000, order="A-2")
    assert await state(merchant, plain) == ("reversed", 0)


async def test_a_code_that_is_one_slip_from_a_providers_is_asked_about_until_it_is_confirmed(world, merchant, mpesa):
    customer = await merchant.customer("AB102")
    await enter(merchant, 1000, customer="AB102", code="UAA1000010")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    assert await same_money(merchant) == "lookalike"

    await mpesa.confirm("UBB2000002", 700, "AB102")
    await enter(merchant, 700, customer="AB102", code="UBB2000003")
    assert await same_money(merchant) == "lookalike"

    await enter(merchant, 500, customer="AB102", code="UCC3000004")
    await mpesa.confirm("UCC3000005", 500, "")
    assert await same_money(merchant) == "unmatched"

    await enter(merchant, 300, customer="AB102", code="UDD4000006")
    await mpesa.confirm("UDD4000007", 300, "AB102")
    assert len(await merchant.open_reviews()) == 1
    await mpesa.confirm("UDD4000006", 300, "AB102")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await world.until_idle()

    codes = ["UAA1000001", "UBB2000002", "UCC3000005", "UDD4000006", "UDD4000007"]
    assert await standing(merchant) == [(code, mpesa.id) for code in codes]
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (280_000, [])


async def test_a_typo_that_was_joined_with_a_query_still_gives_way_to_the_real_code(merchant, mpesa):
    customer, order = await merchant.customer("AB102"), await merchant.order("A-1", customer="AB102")
    mpesa.simulator.plan.drop = 1
    payment = await mpesa.pay(100_000, order="A-1")
    mpesa.simulator.approve(mpesa.charges[0])
    await enter(merchant, 1000, order="A-1", code="UAA1000009")
    await refresh(merchant, payment)
    await same_money(merchant)

    await mpesa.call_back(payment, "UAA1000001")
    await same_money(merchant)

    assert (await standing(merchant), await merchant.credit(customer)) == ([("UAA1000001", mpesa.id)], 0)
    assert (await state(merchant, order), await order_events(merchant)) == (("paid", 100_000), ["order.paid"])


async def test_a_subscriber_whose_code_was_mistyped_ends_with_the_one_period_that_they_paid_for(world, merchant, mpesa):
    isp = Isp(world, merchant, mpesa)
    plan = await isp.plan(1000)
    lines = [await isp.subscriber(plan, account, days_left=5) for account in ("AB102", "AB103")]
    await merchant.order("A-1", customer="AB102", subscription=lines[0]["id"])
    payments = [await mpesa.pay(100_000, order="A-1"), await mpesa.pay(100_000, customer="AB103")]
    ends = [await isp.end(line) + 30 * DAY for line in lines]

    for payment, owner, code in zip(
        payments, ({"order": "A-1"}, {"customer": "AB103"}), ("UAA100", "UBB200"), strict=True
    ):
        await enter(merchant, 1000, code=f"{code}0009", **owner)
        await world.until_idle()
        await mpesa.call_back(payment, f"{code}0001")
        await world.until_idle()
        await same_money(merchant)
        await world.until_idle()

    assert [(await isp.end(line), await isp.credit(line)) for line in lines] == [(end, 0) for end in ends]
    assert (await merchant.open_reviews(), await order_events(merchant)) == ([], ["order.paid"])


async def test_a_code_that_was_mistyped_before_the_upgrade_is_asked_about(released):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    await enter(merchant, 1000, customer="AB102", mpesa_code="UAA1000009")

    await released.upgrade()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await same_money(merchant)

    assert (await standing(merchant), await merchant.credit(customer)) == ([("UAA1000001", mpesa.id)], 100_000)
