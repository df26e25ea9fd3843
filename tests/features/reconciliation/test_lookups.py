from datetime import timedelta

import pytest

from risiti.common.clock import iso
from risiti.rails.safaricom_sms import account_in

SMS = "{} Confirmed. Ksh400.00 sent to MFANO NET for account {} on 14/3/26 at 10:15 AM New M-PESA balance is Ksh9.00."


async def unheard(connection):
    connection.simulator.plan.drop = 1
    moved = await connection.simulator.deposit(connection.account, 40_000, "AB102")
    connection.simulator.plan.drop = 0
    return moved


async def ask(connection, code, **more):
    return await connection.merchant.post("/v1/lookups", {"connection": connection.id, "code": code, **more})


async def look_up(connection, code, **more):
    lookup = await ask(connection, code, **more)
    await connection.merchant.world.advance(seconds=10)
    return await connection.merchant.fresh("lookups", lookup)


async def test_a_code_is_booked_once_and_then_answers_at_once(world, merchant, mpesa):
    customer, moved = await merchant.customer("AB102"), await unheard(mpesa)
    mpesa.simulator.plan.copies = 3

    first = await look_up(mpesa, f" {moved.number.lower()} ")
    callbacks = len(mpesa.simulator.callbacks)
    second = await ask(mpesa, moved.number)

    (receipt,) = await merchant.all("receipts")
    assert [(each["status"], each["receipt"]) for each in (first, second)] == [
        ("booked", receipt["id"]),
        ("known", receipt["id"]),
    ]
    assert (len(mpesa.simulator.callbacks), await merchant.all("lookups", code=moved.number)) == (
        callbacks,
        [first, second],
    )
    # The answer names no account. A pull does.
    assert [review["kind"] for review in await merchant.open_reviews()] == ["unmatched"]
    await merchant.post(f"/v1/connections/{mpesa.id}/reconcile")
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (40_000, [])


@pytest.mark.parametrize("heard", [False, True])
async def test_on_a_shared_paybill_money_that_is_asked_about_goes_to_review(world, merchant, heard):
    connection, customer = await merchant.connect(shared=True), await merchant.customer("AB102")
    connection.simulator.plan.drop = not heard
    moved = await connection.simulator.deposit(connection.account, 40_000, "THEIRS")
    await world.until_idle()
    connection.simulator.plan.drop = 0

    lookup = await look_up(connection, moved.number, sms=SMS.format(moved.number, "ab 102"))
    await merchant.post(
        f"/v1/connections/{connection.id}/reconcile"
    )  # Its account names nobody, which changes nothing.

    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["receipt"], review["id"]) == ("unmatched", lookup["receipt"], lookup["review"])
    assert lookup["message"] == "KES 400.00 is not credited to anyone, and waits in review."
    assert any(entry["credit"] == "others" for entry in await merchant.all("entries")) == heard
    (suggested,) = (await merchant.get(f"/v1/reviews/{review['id']}/suggestions"))["data"]
    assert (suggested["customer"], await merchant.credit(customer)) == (customer["id"], 0)

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": "AB102"})
    (now,) = await merchant.all("lookups")
    assert (now["message"], now["review"]) == ("KES 400.00 was credited to A customer (AB102).", None)
    assert await merchant.credit(customer) == 40_000


async def test_money_that_comes_after_its_look_up_failed_goes_to_review_too(world, merchant):
    connection = await merchant.connect(shared=True)
    lookup = await look_up(connection, "UAA1000001")
    assert lookup["status"] == "failed"

    await connection.confirm("UAA1000001", 400, "THEIRS")
    await world.advance(minutes=3)

    (review,) = await merchant.open_reviews()
    done = await merchant.fresh("lookups", lookup)
    assert (done["status"], done["review"]) == ("known", review["id"])


async def test_money_that_comes_by_another_route_while_the_answer_is_lost_goes_to_review_too(world, merchant):
    connection = await merchant.connect(shared=True)
    connection.simulator.plan.drop = 1
    lookup = await look_up(connection, "UAA1000001")

    await connection.confirm("UAA1000001", 400, "THEIRS")
    await world.advance(seconds=10)

    (review,) = await merchant.open_reviews()
    done = await merchant.fresh("lookups", lookup)
    assert (done["status"], done["review"]) == ("known", review["id"])


async def test_a_look_up_says_what_paid_an_order_and_what_went_back(world, merchant, mpesa):
    await merchant.order("INV-7", 30_000)
    moved = await mpesa.simulator.deposit(mpesa.account, 30_000, "INV-7")
    await world.until_idle()
    lookup = await ask(mpesa, moved.number)
    assert lookup["message"] == "KES 300.00 was paid toward order INV-7."

    await merchant.post("/v1/refunds", {"receipt": lookup["receipt"]})
    await world.advance(seconds=10)

    assert (await merchant.fresh("lookups", lookup))["message"] == "KES 300.00 has gone back to the payer."


@pytest.mark.parametrize(
    ("sms", "account"),
    [
        (SMS.format("UAA1000001", "HSE 7\nB"), "HSE 7 B"),
        (SMS.format("UAA1000001", ""), None),
        ("UAA1000001 Confirmed. Ksh400.00 received from AMANI. Account Number AB102 New Utility balance is", "AB102"),
        ("I paid UAA1000001 to acc. AB-102, please check", "AB-102"),
        ("UAA1000001 Confirmed. Ksh400.00 paid to MFANO ACCOUNTANTS. on 14/3/26 at 10:15 AM", None),
    ],
)
def test_the_account_is_read_from_an_sms(sms, account):
    assert account_in(sms) == account


async def test_a_code_that_mpesa_does_not_know_books_nothing(merchant, mpesa):
    lookup = await look_up(mpesa, "UAA1000001")
    assert (lookup["status"], lookup["message"]) == ("failed", "M-Pesa knows no such code.")
    assert await merchant.all("receipts") == []


async def test_money_from_before_the_books_needs_a_since_that_reaches_it(world, merchant, mpesa):
    moved = await unheard(mpesa)
    moved.at -= timedelta(days=5)

    for more in ({}, {"since": iso(moved.at + timedelta(days=1))}):
        assert (await look_up(mpesa, moved.number, **more))["status"] == "earlier"
    assert await merchant.all("receipts") == []

    lookup = await look_up(mpesa, moved.number, since=iso(moved.at - timedelta(days=1)))
    (receipt,) = await merchant.all("receipts")
    assert (lookup["status"], lookup["receipt"], receipt["amount_minor"]) == ("booked", receipt["id"], 40_000)


async def test_a_lost_answer_is_asked_for_again_but_not_for_ever(world, merchant, mpesa):
    moved = await unheard(mpesa)
    mpesa.simulator.plan.drop = 1
    lookup = await look_up(mpesa, moved.number)
    assert lookup["status"] == "pending"
    mpesa.simulator.plan.drop = 0
    for _ in range(2):
        await world.advance(minutes=2)
    assert (await merchant.fresh("lookups", lookup))["status"] == "booked"

    mpesa.simulator.plan.drop, before = 1, len(mpesa.simulator.callbacks)
    never = await look_up(mpesa, "UAA1000001")
    for _ in range(7):
        await world.advance(minutes=10)
    assert ((await merchant.fresh("lookups", never))["status"], len(mpesa.simulator.callbacks)) == (
        "failed",
        before + 3,
    )


async def test_a_wrong_password_is_tried_once(world, merchant):
    connection = await merchant.connect(credentials={"security_credential": "wrong"})
    connection.simulator.plan.drop = 1  # The refusal is still on its way while more look-ups come.
    for number in range(4):
        await ask(connection, f"UAA100000{number}")
    await connection.simulator.send(connection.simulator.callbacks[0])
    await world.advance(seconds=10)

    assert [lookup["status"] for lookup in await merchant.all("lookups")] == ["failed"] * 4
    assert connection.simulator.initiator.wrong_tries[connection.account] == 1
    reply = await merchant.request("POST", "/v1/lookups", {"connection": connection.id, "code": "UAA1000009"})
    assert (reply.status, reply.json["type"]) == (409, "urn:risiti:sends-halted")


@pytest.mark.parametrize(
    ("provider", "credentials", "code", "cause"),
    [
        ("mpesa", {}, "I paid", "malformed"),
        ("mpesa", {"initiator_name": None, "security_credential": None}, "UAA1000001", "initiator_name"),
        ("paystack", {}, "UAA1000001", "cannot look up a code"),
    ],
)
async def test_a_lookup_that_cannot_be_made_says_why(merchant, provider, credentials, code, cause):
    connection = await merchant.connect(provider, credentials=credentials)
    reply = await merchant.request("POST", "/v1/lookups", {"connection": connection.id, "code": code})
    assert (reply.status, cause in reply.json["detail"], await merchant.all("lookups")) == (422, True, [])
