"""What money does to payments and orders."""

import pytest

from tests.support import bodies


async def test_success_after_failure_completes_the_payment_late(merchant, mpesa):
    payment = await mpesa.pay(order="A-1")
    await mpesa.call_back(payment, result=1037)
    failed = await merchant.fresh("payments", payment)
    assert (failed["status"], failed["failure"]["class"], failed["failure"]["code"]) == ("failed", "decline", "1037")
    assert (await merchant.all("orders"))[0]["status"] == "pending"

    await mpesa.call_back(payment, "UAA1000001")

    paid = await merchant.fresh("payments", payment)
    assert (paid["status"], paid["late"], paid["failure"]) == ("completed", True, None)
    assert paid["version"] > failed["version"]
    trail = await merchant.all("audit", subject=payment["id"])
    assert [change["after"] for change in trail] == ["pending", "processing", "failed", "completed"]
    assert (trail[-1]["actor"], trail[-1]["address"]) == ("mpesa", "127.0.0.1")
    assert (await merchant.get(f"/v1/notices/{trail[-1]['notice']}"))["outcome"] == "booked"


async def test_failure_after_success_changes_nothing(merchant, mpesa):
    payment = await mpesa.pay(order="A-1")
    await mpesa.call_back(payment, "UAA1000001")
    before = await merchant.fresh("payments", payment), await merchant.all("events")

    await mpesa.call_back(payment, result=1032)

    assert (await merchant.fresh("payments", payment), await merchant.all("events")) == before
    assert (before[0]["status"], before[0]["late"]) == ("completed", False)


@pytest.mark.parametrize(
    ("amount", "currency", "because", "paid_minor"),
    [(60_000, "NGN", "too_little", 60_000), (100_000, "GHS", "wrong_currency", 0)],
)
async def test_money_that_cannot_settle_is_booked_and_held(merchant, paystack, amount, currency, because, paid_minor):
    payment = await paystack.pay(order="A-1")

    await paystack.hook(bodies.charge_success(payment["provider_reference"], amount, currency))

    held, (order,), (receipt,) = (
        await merchant.fresh("payments", payment),
        await merchant.all("orders"),
        await merchant.all("receipts"),
    )
    assert (held["status"], held["held_because"]) == ("held", because)
    assert (order["status"], order["paid_minor"]) == ("pending", paid_minor)
    assert (receipt["amount_minor"], receipt["currency"]) == (amount, currency)
    assert [review["kind"] for review in await merchant.open_reviews()] == ["payment_held"]
    assert "order.paid" not in await merchant.event_types()


async def test_part_payments_add_up_and_the_surplus_is_credit(merchant, mpesa):
    customer = await merchant.customer("AB102")
    order = await merchant.order("INV-7", customer=customer["id"])

    await mpesa.confirm("UAA1000001", 600, "inv7")
    assert (await merchant.fresh("orders", order))["status"] == "pending"
    await mpesa.confirm("UAA1000002", 700, "INV 7")

    paid = await merchant.fresh("orders", order)
    assert (paid["status"], paid["paid_minor"]) == ("paid", 100_000)
    assert (await merchant.fresh("customers", customer))["balances"] == {"KES": 30_000}
    assert (await merchant.event_types()).count("order.paid") == 1


async def test_a_payment_is_for_what_its_order_still_owes(merchant, mpesa):
    order = await merchant.order("INV-7")
    await mpesa.confirm("UAA1000001", 600, "INV-7")

    refused = await merchant.request("POST", "/v1/payments", mpesa.form(100_000, order="INV-7"))
    await mpesa.call_back(await mpesa.pay(40_000, order="INV-7"), "UAA1000002")

    assert refused.status == 409
    assert "40000" in refused.json["detail"]
    assert (await merchant.fresh("orders", order))["status"] == "paid"


async def test_cancelling_an_order_ends_its_payment_and_frees_its_part_payments(merchant, mpesa):
    customer = await merchant.customer("AB102")
    order = await merchant.order("INV-7", customer="AB102")
    await mpesa.confirm("UAA1000001", 600, "INV-7")
    payment = await mpesa.pay(40_000, order="INV-7")

    cancelled = await merchant.post(f"/v1/orders/{order['id']}/cancel")
    assert (cancelled["status"], cancelled["paid_minor"]) == ("cancelled", 0)
    assert (await merchant.fresh("payments", payment))["status"] == "cancelled"
    await mpesa.call_back(payment, "UAA1000002")

    held = await merchant.fresh("payments", payment)
    assert (held["status"], held["held_because"], held["late"]) == ("held", "order_closed", True)
    assert await merchant.credit(customer) == 100_000


async def test_a_fee_borne_by_the_payer_is_no_overpayment(merchant, paystack):
    customer = await merchant.customer("AB102")
    payment = await paystack.pay(30_050, order="A-1", customer=customer["id"])

    await paystack.hook(
        bodies.charge_success(payment["provider_reference"], 40_333, fees=10_283, requested_amount=30_050)
    )

    (receipt,) = await merchant.all("receipts")
    assert (receipt["amount_minor"], receipt["fee_minor"], receipt["surcharge_minor"]) == (40_333, 10_283, 10_283)
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert await merchant.credit(customer, "NGN") == 0
    assert await merchant.open_reviews() == []
