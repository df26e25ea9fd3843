"""A developer's ordinary mistakes either do what was meant, or get an answer that says what to do."""

import pytest

from risiti.common.ids import new_id
from tests.api.test_permissions import holder_of
from tests.support.corrections import enter

pytestmark = pytest.mark.settings(worker=False)


async def refusal(merchant, *call):
    problem = (await merchant.request(*call)).json
    return problem["type"].removeprefix("urn:risiti:"), problem["detail"]


async def test_an_orders_id_names_it_wherever_its_reference_does(merchant, mpesa):
    by_payment, by_clerk, by_assigning = [await merchant.order(each) for each in "ABC"]
    await mpesa.confirm("UAA1000001", 1000, "nobody")
    (stray,) = await merchant.all("receipts")

    payment = await mpesa.pay(order=by_payment["id"], reference="try-1")
    await mpesa.call_back(payment, "UAA1000002")
    await enter(merchant, 1000, order=by_clerk["id"])
    await merchant.post(f"/v1/receipts/{stray['id']}/assign", {"order": by_assigning["id"]})

    assert (payment["order"], (await mpesa.pay(order="A", reference="try-1"))["id"]) == ("A", payment["id"])
    assert [(it["reference"], it["status"]) for it in await merchant.all("orders")] == [(it, "paid") for it in "ABC"]


async def test_an_id_makes_no_order_but_a_shops_own_ord_reference_does(merchant, mpesa):
    order, unknown = await merchant.order("A"), new_id("ord")
    twin = {"reference": order["id"], "amount_minor": 1000, "currency": "KES"}

    assert (await refusal(merchant, "POST", "/v1/payments", mpesa.form(order=unknown)))[0] == "not-found"
    assert (await refusal(merchant, "POST", "/v1/orders", twin))[0] == "invalid-request"
    await mpesa.pay(order="ord_1001")

    assert [each["reference"] for each in await merchant.all("orders")] == ["A", "ord_1001"]


async def test_metadata_is_kept_or_refused_and_only_a_patch_changes_it(merchant, mpesa):
    shop, first, second = await holder_of(merchant), {"cart": 1}, {"cart": 2}
    await mpesa.pay(order="A", metadata=first)
    form = mpesa.form(order="A", reference="try-2", replace=True)
    payment = await shop.post("/v1/payments", form | {"metadata": second})
    path, same = f"/v1/orders/{payment['order_id']}", {"reference": "A", "amount_minor": 100_000, "currency": "KES"}

    assert (payment["metadata"], (await shop.post("/v1/orders", same))["metadata"]) == (second, first)
    assert (await shop.post("/v1/payments", form))["id"] == payment["id"]
    for call in (("/v1/orders", same | {"metadata": second}), ("/v1/payments", form | {"metadata": first})):
        kind, detail = await refusal(shop, "POST", *call)
        assert (kind, "metadata" in detail) == ("reference-in-use", True)
    for terms in ({"amount_minor": 100}, {"currency": "UGX"}, {"customer": None}):
        assert (await refusal(shop, "PATCH", path, terms | {"metadata": {}}))[0] == "forbidden"

    await shop.patch(path, {"metadata": second})
    await mpesa.call_back(payment, "UAA1000001")

    assert [each["data"]["metadata"] for each in await merchant.all("events", type="order.paid")] == [second]
    await shop.patch(path, {"metadata": {}})
    assert (await shop.get(path))["metadata"] == {}


async def test_a_wrong_name_is_answered_with_the_right_one_and_only_to_its_own_tenant(world, merchant, mpesa):
    customer, payment = await merchant.customer("U7"), await mpesa.pay(order="A", reference="try-1")
    await mpesa.call_back(payment, "UAA1000001")
    (receipt,), order = await merchant.all("receipts"), payment["order_id"]

    for call, says in [
        (("GET", "/v1/customers/u-7"), f"That is the account number of {customer['id']}."),
        (("GET", "/v1/orders/A"), f"That is the reference of {order}."),
        (("POST", "/v1/orders/A/cancel"), f"That is the reference of {order}."),
        (("GET", "/v1/payments/try-1"), f"That is the reference of {payment['id']}."),
        (("GET", f"/v1/payments/{order}"), "That is the id of an order."),
        (("POST", "/v1/refunds", {"receipt": "UAA1000001"}), f"That is the number of {receipt['id']}."),
        (("POST", "/v1/refunds", {"receipt": order}), f"GET /v1/receipts?order={order} lists"),
        (("POST", "/v1/refunds", {"receipt": payment["id"]}), f"GET /v1/receipts?payment={payment['id']} lists"),
    ]:
        kind, detail = await refusal(merchant, *call)
        assert (kind, says in detail) == ("not-found", True), detail
    assert await refusal(await world.merchant(), "GET", "/v1/orders/A") == ("not-found", "There is no order A.")

    again = (await merchant.request("POST", "/v1/customers", {"account_number": "U7", "name": "Again"})).json
    assert (again["type"], again["customer"]) == ("urn:risiti:account-number-taken", customer["id"])
    assert "use this error's `customer`" in again["detail"]


async def test_an_unknown_field_gets_the_nearest_known_one_at_any_depth(merchant):
    payout = {"connection": "x", "amount_minor": 1, "currency": "KES"}

    for path, form, detail in [
        ("/v1/customers", {}, "account_number: is needed. name: is needed."),
        ("/v1/payouts", payout | {"destination": {"fone": "1"}}, "destination.fone: {} phone?"),
        ("/v1/refunds", {"receipt": "x", "amount": 1}, "amount: {} amount_minor?"),
        ("/v1/keys", {"payout": True}, "payout: {} payouts?"),
    ]:
        expected = detail.format("is not a known field. Did you mean")
        assert await refusal(merchant, "POST", path, form) == ("invalid-request", expected)
