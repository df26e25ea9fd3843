"""A customer's metadata, a payment by its provider's reference, and a refund under its own path."""

import json

import pytest

from tests.support.console import signed_in
from tests.support.money_out import pay_out

pytestmark = pytest.mark.settings(worker=False)

OURS = {"crm": "two  spaces, é <b>", "seats": [1, 2]}


async def test_a_customers_metadata_stays_until_it_is_replaced(merchant):
    customer = await merchant.customer("AB102", metadata=OURS)
    path = f"/v1/customers/{customer['id']}"

    for wrong in (None, [], {"long": "x" * 9000}):
        assert (await merchant.request("PATCH", path, {"metadata": wrong})).status == 422
    await merchant.patch(path, {"name": "Amina"})
    assert [each["metadata"] for each in await merchant.all("customers")] == [OURS]
    for other in ({"crm": "7"}, {}):
        assert (await merchant.patch(path, {"metadata": other}))["metadata"] == other


async def test_metadata_goes_out_in_the_subscribers_export_and_comes_back_by_an_import(world, merchant):
    other, plan = await world.merchant(), {"name": "Home", "amount_minor": 100, "currency": "KES", "period": "P1M"}
    await other.post("/v1/plans", plan)
    await merchant.customer("AB102", metadata=OURS)
    await merchant.post(
        "/v1/subscriptions", {"customer": "AB102", "plan": (await merchant.post("/v1/plans", plan))["id"]}
    )

    await other.post("/v1/customers/import", data=(await merchant.request("GET", "/v1/exports/subscribers")).body)

    assert [each["metadata"] for each in await other.all("customers")] == [OURS]


async def test_an_import_replaces_metadata_only_if_asked_and_refuses_what_is_no_object(merchant):
    customer = await merchant.customer("AB102", metadata=OURS)

    async def send(cell, query="?update=true"):
        quoted = cell.replace('"', '""')
        file = f'Account,Name,Metadata\nAB102,Amina,"{quoted}"\n'.encode()
        reply = await merchant.request("POST", f"/v1/customers/import{query}", data=file)
        return reply.status, (await merchant.fresh("customers", customer))["metadata"]

    for wrong in ("gold", "[1]", '{"a": NaN}', '{"a": "\\ud800"}', "[" * 5000, json.dumps({"a": "x" * 9000})):
        assert await send(wrong) == (422, OURS), wrong[:20]
    assert [await send(""), await send('{"crm": 7}', "")] == [(200, OURS)] * 2
    assert await send('{"crm": 7}') == (200, {"crm": 7})


async def test_a_payment_is_found_by_the_reference_that_any_of_its_providers_shows(world, merchant, mpesa, paystack):
    prompt, checkout, spare = await mpesa.pay(), await paystack.pay(), await merchant.connect("paystack")
    form = paystack.form(connections=[paystack.id, spare.id])
    several = await merchant.post("/v1/payments", {name: form[name] for name in form.keys() - {"connection"}})
    tried = await world.db.fetch("SELECT provider_reference FROM try_references")

    async def found(pasted, by=merchant):
        return [each["id"] for each in await by.all("payments", provider_reference=pasted)]

    assert await found(f" {prompt['provider_reference']}\u00a0\n") == [prompt["id"]]
    assert await found(checkout["provider_reference"].upper()) == [checkout["id"]]
    assert [await found(each["provider_reference"]) for each in tried] == [[several["id"]]] * 2
    assert await found("%") == await found(prompt["provider_reference"], await world.merchant()) == []


async def test_a_refund_is_cancelled_under_its_own_path_where_a_payout_is_unknown(merchant, mpesa):
    await mpesa.confirm("UAA1000001", 1000, "NOBODY")
    refund = await merchant.post("/v1/refunds", {"receipt": (await merchant.all("receipts"))[0]["id"]})
    payout = await pay_out(mpesa)

    assert (await merchant.post(f"/v1/refunds/{refund['id']}/cancel"))["status"] == "failed"

    steps = [await merchant.get(f"/v1/{path}/{refund['id']}/timeline") for path in ("refunds", "payouts")]
    assert steps[0] == steps[1] and steps[0]["data"]
    assert (await merchant.request("POST", f"/v1/refunds/{payout['id']}/cancel")).status == 404
    assert (await merchant.fresh("payouts", payout))["status"] == "pending"


async def test_the_console_shows_metadata_as_text_and_an_edit_there_keeps_it(merchant):
    customer, owner = await merchant.customer("AB102", metadata=OURS), await signed_in(merchant)

    page = await owner.submit(f"/console/customers/{customer['id']}/edit", "Save", name="Amina")

    assert "Amina" in page.text and "é <b>" in page.text and "[1, 2]" in page.text
    assert (await merchant.fresh("customers", customer))["metadata"] == OURS


async def test_a_change_from_one_to_true_is_saved(merchant):
    order, customer = (
        await merchant.order("A-1", metadata={"gift": 1}),
        await merchant.customer("AB102", metadata={"gift": 1}),
    )

    for kind, made in (("orders", order), ("customers", customer)):
        await merchant.patch(f"/v1/{kind}/{made['id']}", {"metadata": {"gift": True}})
        assert (await merchant.fresh(kind, made))["metadata"]["gift"] is True
