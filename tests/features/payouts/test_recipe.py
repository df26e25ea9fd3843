"""The reference's recipe for refunding an order, run as it is printed."""

import asyncio
import re

from tests.support.helpers import ROOT

(RECIPE,) = re.findall(r"```python\n(def refund_order.*?)```", (ROOT / "docs/reference/payouts.md").read_text(), re.S)


async def refund_order(merchant, order):
    """The reply to its one POST."""
    loop, replies = asyncio.get_running_loop(), []

    def call(*request, idempotency_key=None):
        return asyncio.run_coroutine_threadsafe(merchant.request(*request, key=idempotency_key), loop).result().json

    def post(*request, **key):
        replies.append(call("POST", *request, **key))

    exec(RECIPE, names := {"get": lambda path: call("GET", path), "post": post})
    await asyncio.to_thread(names["refund_order"], order)
    (reply,) = replies
    return reply


async def test_it_refunds_once_through_a_lost_callback_a_failure_and_repeats(world, merchant, mpesa):
    simulator = mpesa.simulator
    simulator.plan.drop = 1
    payment = await mpesa.pay(order="A-1")
    simulator.approve(mpesa.charges[0])
    await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    (event,) = await merchant.all("events", type="order.paid")
    order, simulator.plan.drop, simulator.plan.payout = event["data"], 0, "fails"

    refused = await refund_order(merchant, order)
    reconcile = f"/v1/connections/{refused['connection']}/reconcile"
    assert (refused["type"], f"POST {reconcile}" in refused["detail"]) == ("urn:risiti:code-not-known", True)
    await world.advance(seconds=2)
    await merchant.post(reconcile)

    await merchant.becomes("refunds", await refund_order(merchant, order), "failed")
    simulator.plan.payout = "waits"
    second = await refund_order(merchant, order)
    await world.until_idle()
    assert (await refund_order(merchant, order))["id"] == second["id"]
    simulator.end_payout(simulator.payouts[-1], "paid")
    await merchant.becomes("orders", order, "reversed")
    assert (await refund_order(merchant, order))["id"] == second["id"]

    assert [each.status for each in simulator.payouts] == ["failed", "paid"]
    more = await merchant.request("POST", "/v1/refunds", {"receipt": order["receipts"][0]})
    assert re.match(r"All of receipt \w+ is already refunded", more.json["detail"])
