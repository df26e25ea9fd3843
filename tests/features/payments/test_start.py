"""Starting payments, and setting M-Pesa up."""

import asyncio


async def test_one_key_makes_one_prompt(merchant, mpesa):
    form = mpesa.form(order="A-1")

    replies = await asyncio.gather(*(merchant.request("POST", "/v1/payments", form, key="k") for _ in range(10)))
    other = await merchant.request("POST", "/v1/payments", form | {"amount_minor": 500}, key="k")
    keyless = await merchant.request("POST", "/v1/payments", form, key=None)

    assert len({(reply.status, reply.json["id"]) for reply in replies}) == 1
    assert (replies[0].status, other.status, keyless.status, len(mpesa.charges)) == (201, 422, 400, 1)


async def test_new_keys_with_one_reference_all_get_one_checkout_and_its_url(merchant, paystack):
    paystack.simulator.plan.reply_seconds = 0.2
    form = paystack.form(reference="R-1", order="A-1")

    replies = await asyncio.gather(*(merchant.request("POST", "/v1/payments", form) for _ in range(10)))

    assert sorted(reply.status for reply in replies) == [200] * 9 + [201]
    assert {(reply.json["status"], reply.json["checkout_url"]) for reply in replies} == {
        ("processing", paystack.simulator.checkout_url(charge)) for charge in paystack.charges
    }
    assert len(paystack.charges) == 1


async def test_a_known_reference_with_other_details_is_refused(merchant, paystack):
    for account in ("AB102", "AB103"):
        await merchant.customer(account)
    form = paystack.form(reference="R-1", order="A-1", customer="AB102")
    payment = await merchant.post("/v1/payments", form)

    for name, value in {"customer": "AB103", "order": "A-2", "amount_minor": 50_000, "currency": "GHS"}.items():
        reply = await merchant.request("POST", "/v1/payments", form | {name: value})
        assert (reply.status, reply.json["payment"]) == (409, payment["id"])
        assert f"another {name}." in reply.json["detail"]
    assert len(paystack.charges) == 1


async def test_processes_share_one_daraja_token_and_replace_a_cancelled_one(world, merchant, mpesa):
    gateway, callers = mpesa.simulator.gateway, [merchant, merchant.via((await world.process()).url)]

    async def pay_from_both():
        payments = await asyncio.gather(*(each.post("/v1/payments", mpesa.form()) for each in callers * 10))
        assert {payment["status"] for payment in payments} == {"processing"}

    await pay_from_both()
    assert gateway.tokens_issued == 1
    gateway.tokens.clear()
    await pay_from_both()
    assert (gateway.tokens_issued, len(mpesa.charges)) == (2, 40)


async def test_a_checkout_is_paid_through_the_simulator(merchant, paystack):
    payment = await paystack.pay(6999, order="A-1")
    assert payment["checkout_url"].startswith(paystack.simulator.url)

    paystack.simulator.approve(paystack.charges[0])

    await merchant.becomes("payments", payment, "completed")
    assert [receipt["amount_minor"] for receipt in await merchant.all("receipts")] == [6999]


async def test_registration_brings_validation_and_confirmation(world, merchant):
    connection = await merchant.connect("mpesa", webhooks=False, credentials={"reject_unknown_accounts": True})
    customer = await merchant.customer("AB102")

    await merchant.post(f"/v1/connections/{connection.id}/register")
    again = await merchant.request("POST", f"/v1/connections/{connection.id}/register")
    assert await connection.simulator.deposit(connection.account, 40_000, "NOBODY") is None
    assert await connection.simulator.deposit(connection.account, 40_000, "ab 102")
    await world.until_idle()

    assert (again.status, "already registered" in again.json["message"]) == (200, True)
    assert [notice["outcome"] for notice in await merchant.all("notices")] == ["noted", "noted", "booked"]
    assert await merchant.credit(customer) == 40_000


async def test_validation_accepts_any_account_by_default(merchant):
    connection = await merchant.connect("mpesa", webhooks=False)
    await merchant.post(f"/v1/connections/{connection.id}/register")

    assert await connection.simulator.deposit(connection.account, 40_000, "NOBODY")
