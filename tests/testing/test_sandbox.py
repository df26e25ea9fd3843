"""The simulators' pages and controls, over HTTP."""

import re

import pytest

from risiti.common.money import Money
from tests.support.helpers import eventually
from tests.support.merchant import send
from tests.support.rails import COLLECTING

BROWSER = {"Accept": "text/html"}


@pytest.mark.parametrize("provider", COLLECTING)
async def test_every_rail_is_paid_with_a_click(world, merchant, provider):
    connection = await merchant.connect(provider)
    payment = await connection.pay()

    page = await send(world.http, "GET", payment["checkout_url"] or f"{world.sandbox.url}/phone", headers=BROWSER)
    (action,) = re.findall(r'action="(.*?)"', page.body.decode())
    click = await send(world.http, "POST", world.sandbox.url + action, data={"payer": "pay"})

    assert str(Money(payment["amount_minor"], payment["currency"])) in page.body.decode()
    assert click.headers["Location"].startswith(f"{world.url}/return/" if payment["checkout_url"] else "/phone")
    await merchant.becomes("payments", payment, "completed")


async def test_a_payers_text_stays_text(world, paystack):
    payment = await paystack.pay()
    paystack.charges[0].payer = "<script>alert(1)</script>"

    page = (await send(world.http, "GET", payment["checkout_url"], headers=BROWSER)).body

    assert (b"&lt;script&gt;" in page, b"<script>" in page) == (True, False)


@pytest.fixture
def control(world):
    async def call(method, path, body=None):
        return await send(world.http, method, f"{world.sandbox.url}/mpesa/_/{path}", json=body)

    return call


async def test_fresh_credentials_take_a_deposit_that_is_then_taken_back(world, merchant, control):
    fresh = (await control("POST", "credentials")).json
    connection = await merchant.connect("mpesa", credentials=fresh["credentials"], webhooks=False)
    await control("POST", "webhook", {"credentials": fresh["credentials"], "webhook_url": connection.webhook_url})
    number = (await control("POST", "deposit", {"account": fresh["account"], "amount_minor": 500})).json["number"]
    await world.until_idle()
    assert [receipt["number"] for receipt in await merchant.all("receipts")] == [number]

    assert (await control("POST", f"money/{number}/take-back")).json["reverses"] == number
    assert [(await control("POST", f"money/{each}/take-back")).status for each in (number, "NOTHING")] == [409, 404]


async def test_a_waiting_payout_is_ended_once(merchant, control):
    operator = {"initiator_name": "operator", "security_credential": "encrypted"}
    connection = await merchant.connect("mpesa", credentials=operator)
    await control("POST", "plan", {"payout": "waits"})
    form = {
        "connection": connection.id,
        "amount_minor": 100_000,
        "currency": "KES",
        "destination": {"phone": "0700000001"},
    }
    payout = await merchant.post("/v1/payouts", form)
    (waiting,) = await eventually(lambda: connection.simulator.payouts)

    ends = [await control("POST", f"payouts/{waiting.id}", {"status": each}) for each in ("lost", "paid", "failed")]

    assert [reply.status for reply in ends] == [400, 200, 409]
    assert [each["status"] for each in (await control("GET", "payouts")).json] == ["paid"]
    await merchant.becomes("payouts", payout, "completed")
