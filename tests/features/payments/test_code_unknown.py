"""M-Pesa's query says "paid" and gives no code. The STK callback is lost throughout, unless a test sends it."""

import asyncio

import pytest

pytestmark = pytest.mark.usefixtures("no_callbacks")
CODE, OTHER = "UAA1000001", "UAA1000002"


@pytest.fixture
def no_callbacks(world):
    plan = world.sandbox.simulators["mpesa"].plan
    plan.drop, plan.payer = 1, "pays"


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102")


@pytest.fixture
async def till(merchant):
    return await merchant.connect("mpesa", credentials={"till_number": "5500100"})


def query(merchant, payment):
    return merchant.post(f"/v1/payments/{payment['id']}/refresh")


async def standing(merchant):
    """The receipts that were not merged away."""
    return {(each["number"], each["payment"]) for each in await merchant.all("receipts") if not each["merged_into"]}


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("order", ["query first", "confirmation first"])
async def test_a_query_and_a_confirmation_are_one_credit_and_another_payment_is_another(
    merchant, mpesa, customer, order
):
    payment = await mpesa.pay(customer="AB102")

    if order == "query first":
        assert (await query(merchant, payment))["status"] == "completed"
        assert await standing(merchant) == {(None, payment["id"])}
    await mpesa.confirm(CODE, 1000, payment["code"])
    await query(merchant, payment)
    assert (await standing(merchant), await merchant.credit(customer)) == ({(CODE, payment["id"])}, 100_000)

    await mpesa.confirm(OTHER, 1000, payment["code"].lower())
    assert await merchant.credit(customer) == 200_000
    assert (await merchant.event_types()).count("payment.completed") == 1
    assert await merchant.open_reviews() == []


@pytest.mark.settings(worker=False)
async def test_both_at_once_in_two_processes_are_one_credit(world, merchant, mpesa, customer):
    other = (await world.process("serve", "--port", 0, "--no-worker")).url

    async def confirm(number, payment):
        await asyncio.sleep(number * 0.002)  # A query takes longer, so the confirmation is swept across it.
        await mpesa.confirm(f"UAA10000{number:02}", 1000, payment["code"], server=other)

    await confirm(0, await mpesa.pay(customer="AB102"))  # The other process warms up.
    for number in range(1, 20):
        payment = await mpesa.pay(customer="AB102")
        await asyncio.gather(query(merchant, payment), confirm(number, payment))

    assert (len(await merchant.all("receipts")), await merchant.credit(customer)) == (20, 20 * 100_000)
    assert await merchant.open_reviews() == []


async def both_notices_at_a_till(world, merchant, till, first):
    payment = await till.pay(customer="AB102")
    if first == "query":
        await query(merchant, payment)
    await till.confirm(CODE, 1000, "")
    await world.advance(seconds=10)
    (review,) = await merchant.open_reviews()
    # The prompt names its owner, so money in suspense does not hold it up.
    expected = ("lookalike", 1) if first == "query" else ("unmatched", 2)
    assert (review["kind"], len(await merchant.all("receipts"))) == expected
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    return payment, review


@pytest.mark.parametrize("first", ["query", "confirmation"])
@pytest.mark.parametrize("by", ["callback", "person"])
async def test_at_a_till_a_masked_confirmation_is_in_question_until_it_is_proved_the_same(
    world, merchant, till, customer, first, by
):
    payment, review = await both_notices_at_a_till(world, merchant, till, first)

    if by == "callback":
        await till.call_back(payment, CODE)
    else:
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})
    await world.until_idle()

    assert (await standing(merchant), await merchant.credit(customer)) == ({(CODE, payment["id"])}, 100_000)
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("first", ["query", "confirmation"])
async def test_a_late_callback_with_another_code_shows_two_payments(world, merchant, till, customer, first):
    payment, _ = await both_notices_at_a_till(world, merchant, till, first)

    await till.call_back(payment, OTHER)
    await world.until_idle()

    assert await standing(merchant) == {(OTHER, payment["id"]), (CODE, None)}
    assert await merchant.credit(customer) == 100_000
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unmatched"]


@pytest.mark.parametrize("first", ["query", "confirmation"])
async def test_two_receipts_that_a_callback_proves_one_are_merged(world, merchant, till, customer, first):
    payment, review = await both_notices_at_a_till(world, merchant, till, first)
    if first == "query":
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "not_the_same"})
    (unmatched,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{unmatched['id']}/resolve", {"customer": "AB102"})
    assert await merchant.credit(customer) == 200_000

    for _ in range(2):
        await till.call_back(payment, CODE)

    assert (await standing(merchant), await merchant.credit(customer)) == ({(CODE, payment["id"])}, 100_000)
    assert (await merchant.event_types()).count("receipt.voided") == 1
    assert await merchant.open_reviews() == []


@pytest.mark.settings(worker=False)
async def test_a_callback_that_disproves_a_join_books_anew(merchant, mpesa, customer):
    payment = await mpesa.pay(customer="AB102")
    await query(merchant, payment)
    await mpesa.confirm(OTHER, 1000, payment["code"])  # Typed in by hand, as well as the prompt.

    await mpesa.call_back(payment, CODE)
    await mpesa.confirm(CODE, 1000, payment["code"])

    assert {number for number, _ in await standing(merchant)} == {CODE, OTHER}
    assert await merchant.credit(customer) == 200_000
