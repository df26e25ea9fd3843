import asyncio
import json

import pytest

from risiti.rails.mpesa.bill_manager import BillManager
from tests.support.helpers import sample

CONTACT = {"email": "billing@example.com", "phone": "0700000009"}


@pytest.fixture
async def connection(merchant):
    connection = await merchant.connect("mpesa", credentials={"shortcode": "600100"})
    await merchant.post(f"/v1/connections/{connection.id}/bill-manager", CONTACT)
    connection.biller = connection.simulator.bills.billers["600100"]
    customer = await merchant.customer("A1", name="Amani Mfano", phone="0700000001")
    connection.order = await merchant.order("INV1001", 150_000, customer=customer["id"])
    return connection


def form(connection, /, **more):
    return {"connection": connection.id, "order": "INV1001", "title": "Water", "due_date": "2026-03-20", **more}


async def sent(connection, **more):
    return await connection.merchant.becomes(
        "bills", await connection.merchant.post("/v1/bills", form(connection, **more)), "sent"
    )


def wire(name):
    return json.loads(sample(f"mpesa/billmanager_{name}.json"))


async def test_the_app_key_is_kept_sealed_and_a_second_opt_in_changes_the_details(world, merchant, connection):
    await merchant.post(f"/v1/connections/{connection.id}/bill-manager", CONTACT | {"reminders": False})

    assert connection.biller.details["sendReminders"] == "0"
    assert connection.biller.app_key not in json.dumps(await connection.view())
    assert connection.biller.app_key not in str(await world.db.fetch("SELECT connections::text FROM connections"))


async def test_our_requests_are_the_samples(world, merchant, connection):
    items = [{"name": "Usage", "amount_minor": 130_000}, {"name": "Meter", "amount_minor": 20_000}]
    bill = await sent(connection, items=items)
    moved = await connection.simulator.deposit("600100", 150_000, "INV1001")
    await world.until_idle()

    ours, (acknowledgement,) = {"externalReference": bill["id"]}, connection.biller.acknowledgements
    assert connection.biller.details == wire("optin_request") | {
        "callbackurl": connection.webhook_url.replace("confirm", "bill")
    }
    assert connection.biller.invoices[bill["id"]] == wire("invoice_request") | ours
    today = json.loads(connection.simulator.callbacks[-1].body)["dateCreated"]
    assert acknowledgement == wire("acknowledgement_request") | ours | {
        "transactionId": moved.number,
        "paymentDate": today,
    }


async def test_the_sample_notice_spans_its_day_until_another_route_gives_the_time(merchant, connection):
    reply = await connection.hook(
        sample("mpesa/billmanager_payment_notification.json"), connection.biller.details["callbackurl"]
    )

    assert reply.json == wire("payment_reply")
    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], receipt["order"]) == ("UCE1AAA001", "INV1001")
    assert receipt["occurred_at"] == "2026-03-13T21:00:00Z"
    await connection.hook(sample("mpesa/c2b_confirmation_paybill_masked.json"))
    assert [each["occurred_at"] for each in await merchant.all("receipts")] == ["2026-03-14T07:15:22Z"]


async def test_each_part_payment_is_booked_and_acknowledged_once(world, merchant, connection):
    bill = await sent(connection)
    connection.simulator.plan.copies, connection.simulator.plan.reorder = 5, True

    for amount_minor in (100_000, 50_000):
        await connection.simulator.deposit("600100", amount_minor, "inv1001")
    await world.until_idle()

    assert (await merchant.fresh("orders", connection.order))["status"] == "paid"
    assert sorted(each["paidAmount"] for each in connection.biller.acknowledgements) == ["1000", "500"]
    receipts = [{"receipt": each["id"], "confirmed": True} for each in await merchant.all("receipts")]
    assert (await merchant.fresh("bills", bill))["acknowledgements"] == receipts
    assert connection.biller.cancelled == set()


async def test_an_acknowledgement_whose_reply_is_lost_is_not_sent_again(world, merchant, connection):
    bill = await sent(connection)
    connection.simulator.plan.request = "cut"

    await connection.simulator.deposit("600100", 150_000, "INV1001")
    await world.advance(minutes=10)

    assert len(connection.biller.acknowledgements) == 1
    assert [each["confirmed"] for each in (await merchant.fresh("bills", bill))["acknowledgements"]] == [False]


async def test_a_refused_acknowledgement_can_be_replayed(world, merchant, connection):
    await sent(connection)
    key, connection.biller.app_key = connection.biller.app_key, "another"
    await connection.simulator.deposit("600100", 150_000, "INV1001")
    await world.until_idle()
    (dead,) = await merchant.all("jobs", status="dead")

    connection.biller.app_key = key
    await merchant.post(f"/v1/jobs/{dead['id']}/replay")
    await world.until_idle()

    assert len(connection.biller.acknowledgements) == 1


async def test_an_invoice_is_sent_once_through_a_lost_reply_and_a_repeated_request(world, merchant, connection):
    connection.simulator.plan.request = "cut"
    bill = await merchant.post("/v1/bills", form(connection))
    await world.advance(minutes=1)

    again = await merchant.request("POST", "/v1/bills", form(connection, order=bill["order_id"]))
    other = await merchant.request("POST", "/v1/bills", form(connection, title="Rent"))

    assert (again.status, again.json["id"], again.json["status"], other.status) == (200, bill["id"], "sent", 409)
    assert list(connection.biller.invoices) == [bill["id"]]


async def test_a_worker_that_was_overtaken_does_not_fail_the_bill_that_its_successor_sent(
    world, merchant, connection, monkeypatch
):
    send, is_over = BillManager.send, asyncio.Event()

    async def after_its_successor(manager, invoice):
        monkeypatch.undo()
        await world.db.execute("UPDATE jobs SET attempt = attempt + 1 WHERE kind = 'bill.send'")
        await send(manager, invoice)
        try:
            await send(manager, invoice)
        finally:
            asyncio.current_task().add_done_callback(lambda _: is_over.set())

    monkeypatch.setattr(BillManager, "send", after_its_successor)
    bill = await merchant.post("/v1/bills", form(connection))
    await is_over.wait()
    await world.db.execute("UPDATE jobs SET status = 'waiting', run_at = created_at WHERE kind = 'bill.send'")
    await world.until_idle()

    assert (await merchant.fresh("bills", bill))["status"] == "sent"


async def test_a_refused_invoice_fails_with_the_reason(merchant, connection):
    connection.biller.app_key = "another"

    bill = await merchant.becomes("bills", await merchant.post("/v1/bills", form(connection)), "failed")

    assert "appKey" in bill["failure"]


async def test_a_bill_can_be_cancelled_until_a_part_is_paid(world, merchant, connection):
    first = await sent(connection)
    assert (await merchant.post(f"/v1/bills/{first['id']}/cancel"))["status"] == "cancelled"
    second = await sent(connection)
    await connection.simulator.deposit("600100", 50_000, "INV1001")

    reply = await merchant.request("POST", f"/v1/bills/{second['id']}/cancel")

    assert reply.status == 409
    assert "paid invoices cannot be cancelled" in reply.json["detail"]
    assert connection.biller.cancelled == {first["id"]}


@pytest.mark.parametrize("how", ["cancelled", "paid by a prompt"])
async def test_reminders_stop_when_the_order_closes_unseen_by_bill_manager(world, merchant, connection, how):
    bill = await sent(connection)

    if how == "cancelled":
        await merchant.post(f"/v1/orders/{connection.order['id']}/cancel")
    else:
        await connection.pay(150_000, order="INV1001")
        connection.simulator.approve(connection.charges[0])

    await merchant.becomes("bills", bill, "cancelled")
    await world.until_idle()
    assert (connection.biller.cancelled, connection.biller.acknowledgements) == ({bill["id"]}, [])


async def test_the_path_prefix_is_a_setting(merchant, connection):
    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"bill_manager_path": "/elsewhere"}})
    assert (await merchant.request("POST", f"/v1/connections/{connection.id}/bill-manager", CONTACT)).status == 409

    doubled = "/v1/billmanager-invoice" * 2
    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"bill_manager_path": doubled}})
    assert list(connection.biller.invoices) == []
    assert [(await sent(connection))["id"]] == list(connection.biller.invoices)


async def test_what_cannot_be_billed_is_refused(world, merchant, connection, paystack):
    plain = await merchant.connect("mpesa")
    await merchant.order("NOBODY")
    await merchant.order("CENTS", 150_050)
    await merchant.order("X" * 21)
    payer = {"name": "A payer", "phone": "0700000001"}
    refused = [
        (409, "Opt in first", {"connection": plain.id}),
        (422, "M-Pesa paybill", {"connection": paystack.id}),
        (404, "no order", {"order": "ABSENT"}),
        (422, "name", {"order": "NOBODY"}),
        (422, "whole shillings", {"order": "CENTS", **payer}),
        (422, "20 characters", {"order": "X" * 21, **payer}),
        (422, "Kenyan", {"phone": "+2348031234567"}),
        (422, "add up", {"items": [{"name": "Usage", "amount_minor": 100}]}),
    ]
    for status, words, change in refused:
        reply = await merchant.request("POST", "/v1/bills", form(connection, **change))
        assert (reply.status, words in reply.json["detail"]) == (status, True), reply.body

    bill, stranger = await sent(connection), await world.merchant()
    assert (await stranger.request("POST", f"/v1/bills/{bill['id']}/cancel")).status == 404
    assert (await stranger.all("bills"), len(await merchant.all("bills"))) == ([], 1)
