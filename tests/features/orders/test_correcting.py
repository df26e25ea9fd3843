"""An order that nobody has paid toward can be corrected, so a slip does not cost its reference."""


async def test_an_order_in_the_wrong_units_is_corrected_and_paid_under_its_reference(merchant):
    mtn = await merchant.connect("mtn")
    wrong = await mtn.pay(2_500_000, order="U1")
    path, right = f"/v1/orders/{wrong['order_id']}", {"amount_minor": 25_000}
    assert (await merchant.request("PATCH", path, right)).json["payment"] == wrong["id"]
    await merchant.post(f"/v1/payments/{wrong['id']}/cancel")
    refused = await merchant.request("POST", "/v1/payments", mtn.form(25_000, order="U1"))
    assert (refused.status, f"PATCH {path}" in refused.json["detail"]) == (409, True)

    customer = await merchant.customer("A1")
    order = await merchant.patch(path, right | {"customer": "A1"})
    await mtn.pay(25_000, order="U1")
    mtn.simulator.approve(mtn.charges[-1])

    await merchant.becomes("orders", order, "paid")
    assert (order["amount_minor"], order["customer"]) == (25_000, customer["id"])
    assert (await merchant.request("PATCH", path, {"amount_minor": 1})).status == 409


async def test_late_money_on_the_old_terms_is_held_and_does_not_pay_the_corrected_order(merchant):
    mtn = await merchant.connect("mtn")
    for reference, change, because in [
        ("U1", {"amount_minor": 25_000}, "too_little"),
        ("U2", {"currency": "RWF"}, "wrong_currency"),
    ]:
        payment = await mtn.pay(250, order=reference)
        await merchant.post(f"/v1/payments/{payment['id']}/cancel")
        order = await merchant.patch(f"/v1/orders/{payment['order_id']}", change)

        mtn.simulator.approve(mtn.charges[-1])

        await merchant.becomes("payments", payment, "held")
        assert (await merchant.fresh("payments", payment))["held_because"] == because
        assert (await merchant.fresh("orders", order))["status"] == "pending"
    (partly_paid,) = await merchant.all("orders", reference="U1")
    assert (await merchant.request("PATCH", f"/v1/orders/{partly_paid['id']}", {"amount_minor": 250})).status == 409
