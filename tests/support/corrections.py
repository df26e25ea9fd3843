"""What the tests of a clerk's corrections share. Sums are given in shillings, and come back in cents."""

from collections import Counter


async def answered(merchant, path, form, expect, **options):
    reply = await merchant.request("POST", path, form, **options)
    assert reply.status == expect, reply.body
    return reply.json


async def enter(merchant, shillings, **more):
    return await merchant.post("/v1/receipts", {"amount_minor": shillings * 100, "currency": "KES"} | more)


async def correct(merchant, receipt, shillings, *, expect=200):
    form = {"amount_minor": shillings * 100, "reason": "A slip"}
    return await answered(merchant, f"/v1/receipts/{receipt['id']}/correct", form, expect)


async def reverse(merchant, receipt, shillings=None, *, expect=201, **more):
    form = {"reason": "It went back"} | ({"amount_minor": shillings * 100} if shillings else {}) | more
    return await answered(merchant, f"/v1/receipts/{receipt['id']}/reverse", form, expect)


async def void(merchant, receipt, *, expect=200):
    return await answered(merchant, f"/v1/receipts/{receipt['id']}/void", {"reason": "A slip"}, expect)


async def state(merchant, order):
    now = await merchant.fresh("orders", order)
    return now["status"], now["paid_minor"]


async def order_events(merchant):
    return [each for each in await merchant.event_types() if each.startswith("order.")]


async def ledger(merchant):
    """Credits less debits, by kind of account."""
    sums = Counter()
    for entry in await merchant.all("entries"):
        sums[entry["credit"].partition(":")[0]] += entry["amount_minor"]
        sums[entry["debit"].partition(":")[0]] -= entry["amount_minor"]
    return {kind: minor for kind, minor in sums.items() if minor}
