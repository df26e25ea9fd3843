"""Many notices, one receipt."""

import asyncio
import random
from collections import Counter

import pytest
from standardwebhooks import Webhook

from tests.support.helpers import eventually


@pytest.mark.parametrize("first", ["callback", "confirmation", "neither"])
async def test_a_hundred_notices_to_two_processes_book_once(world, merchant, mpesa, first):
    servers = [process.url for process in await asyncio.gather(world.process(), world.process())]
    payment = await mpesa.pay(order="A-1")
    routes = {
        "callback": lambda server: mpesa.call_back(payment, "UAA1000001", server=server),
        "confirmation": lambda server: mpesa.confirm("UAA1000001", 1000, payment["code"], server=server),
    }
    if first in routes:
        await routes[first](servers[0])

    await asyncio.gather(*(send(servers[number % 2]) for number in range(50) for send in routes.values()))

    (receipt,) = await merchant.all("receipts")
    (entry,) = await merchant.all("entries")
    assert (receipt["number"], receipt["payment"]) == ("UAA1000001", payment["id"])
    assert (entry["credit"], entry["amount_minor"]) == (f"order:{payment['order_id']}", 100_000)
    assert await merchant.event_types() == ["receipt.recorded", "payment.completed", "order.paid"]
    outcomes = Counter(notice["outcome"] for notice in await merchant.all("notices", receipt=receipt["id"]))
    assert outcomes == {"booked": 1, "duplicate": 100 if first in routes else 99}


@pytest.mark.settings(worker=False, lease_seconds=1)
async def test_a_kill_right_after_the_answer_loses_nothing(world, merchant, mpesa):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["order.paid"]})
    payment = await mpesa.pay(order="A-1", metadata={"basket": 7})
    doomed = await world.process("serve", "--port", 0, "--no-worker")

    await mpesa.call_back(payment, "UAA1000001", server=doomed.url)
    await doomed.kill()

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert world.shop.deliveries == []
    await world.process()
    (delivery,) = await eventually(lambda: world.shop.deliveries)
    event = Webhook(endpoint["secret"]).verify(delivery.body, delivery.headers)
    assert (event["type"], event["data"]["reference"], event["data"]["metadata"]) == (
        "order.paid",
        "A-1",
        {"basket": 7},
    )
    assert event == await merchant.get(f"/v1/events/{delivery.headers['webhook-id']}")


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("seed", range(6))
async def test_any_order_and_repetition_of_notices_gives_the_same_books(merchant, mpesa, seed):
    customers = [await merchant.customer(f"C{number}") for number in range(3)]
    notices, expected = [], {}
    for number in range(24):
        code, shillings, owner = f"UAA10000{number:02}", 100 * (1 + number % 3), customers[number % 3]
        story = number % 6
        if story == 5:  # By hand to the paybill, half of them to nobody's account.
            account = owner["account_number"] if number % 4 == 1 else "NOBODY"
            notices.append((mpesa.confirm, code, shillings, account))
            expected[code] = shillings * 100, owner["id"] if account != "NOBODY" else None, None
            continue
        order = {"order": f"O{number}"} if story < 3 else {}
        payment = await mpesa.pay(shillings * 100, customer=owner["id"], **order)
        notices.append((mpesa.call_back, payment, code))
        notices.append((mpesa.confirm, code, shillings, "" if story % 2 else payment["code"]))
        if story in (2, 3):
            notices.append((lambda payment: mpesa.call_back(payment, result=1037), payment))
        expected[code] = shillings * 100, owner["id"], payment["id"]

    dice = random.Random(seed)
    queue = [notice for notice in notices for _ in range(dice.randint(1, 3))]
    dice.shuffle(queue)
    while queue:
        together = [queue.pop() for _ in range(min(dice.randint(1, 20), len(queue)))]
        await asyncio.gather(*(send(*args) for send, *args in together))

    receipts = await merchant.all("receipts")
    assert len(receipts) == 24
    assert {each["number"]: (each["amount_minor"], each["customer"], each["payment"]) for each in receipts} == expected
    assert {payment["status"] for payment in await merchant.all("payments")} == {"completed"}
    assert [order["status"] for order in await merchant.all("orders")] == ["paid"] * 12
    assert [await merchant.credit(customer) for customer in customers] == [40_000, 80_000, 60_000]
    assert [review["amount_minor"] for review in await merchant.open_reviews()] == [30_000, 30_000]


async def test_two_codes_are_two_receipts_even_for_one_push(merchant, mpesa):
    customer = await merchant.customer("AB102")
    payment = await mpesa.pay(order="A-1", customer=customer["id"])

    await mpesa.call_back(payment, "UAA1000001")
    await mpesa.call_back(payment, "UAA1000002")

    assert [receipt["number"] for receipt in await merchant.all("receipts")] == ["UAA1000001", "UAA1000002"]
    assert await merchant.credit(customer) == 100_000
    assert (await merchant.event_types()).count("order.paid") == 1


async def test_another_amount_under_a_known_code_books_nothing_and_asks_once(merchant, mpesa):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UAA1000001", 500, "AB102")

    await mpesa.confirm("UAA1000001", 900, "AB102")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})
    await mpesa.confirm("UAA1000001", 900, "AB102")

    assert review["kind"] == "amount_differs"
    assert await merchant.credit(customer) == 50_000
    assert await merchant.open_reviews() == []
