"""The samples describe one day on a paybill. Told by every route, in any order, it gives the same books."""

import random
from datetime import datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from risiti.rails.mpesa import bill_manager
from tests.features.reconciliation.statements import counts, paybill, receipts, stored, upload
from tests.support.helpers import sample

pytestmark = pytest.mark.settings(worker=False)

STATEMENT = "mpesa/statement_per_account_utility.csv"
CALLBACKS = {
    "stk_callback_success": "stk",
    "c2b_validation_request": "validate",
    "c2b_confirmation_paybill_masked": "confirm",
    "c2b_confirmation_paybill_hashed": "confirm",
    "billmanager_payment_notification": bill_manager.TOPIC,
    "status_result_c2b_completed": "lookup",
    "status_result_b2c_completed": "lookup",
    "b2c_result_success": "b2c",
    "reversal_result_success": "reversal",
}
RECEIPTS = [
    ("UCE1AAA001", "in", 150_000, 500),
    ("UCE1AAA002", "in", 200_000, 700),
    ("UCE1AAA003", "out", 300_000, 900),
    ("UCE1AAA004", "reversal", 200_000, 0),
]


@pytest.fixture
async def daraja():
    """Answers with the samples."""

    def answering(name):
        body = sample(f"mpesa/{name}.json")

        async def answer(_):
            return web.Response(body=body, content_type="application/json")

        return answer

    app = web.Application()
    app.router.add_get("/oauth/v1/generate", answering("oauth_response"))
    app.router.add_post("/pulltransactions/v1/query", answering("pull_query_response"))
    async with TestServer(app) as server:
        yield str(server.make_url("")).rstrip("/")


async def tell(connection, route):
    if route == "pull":
        assert (await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", {}))["rows"] == 2
    elif route == "statement":
        await upload(connection, sample(STATEMENT))
    elif route == "fee rows":  # By themselves, as in the Charges Paid account, so that a fee can precede its payment.
        rows = [row for row in sample(STATEMENT).splitlines(keepends=True) if b"Receipt No" in row or b"Charge," in row]
        await upload(connection, b"".join(rows).replace(b",Balance,", b",Unused,"))
    else:
        url = connection.webhook_url.removesuffix("confirm") + CALLBACKS[route]
        assert (await connection.hook(sample(f"mpesa/{route}.json"), url)).status == 200


async def totals(merchant):
    """By kind of account."""
    rows = await merchant.world.db.fetch(
        """SELECT split_part(account, ':', 1) AS kind, sum(minor) AS minor FROM entries,
               LATERAL (VALUES (debit, amount_minor), (credit, -amount_minor)) AS side (account, minor)
           WHERE tenant_id = $1 GROUP BY 1 HAVING sum(minor) <> 0""",
        merchant.tenant.id,
    )
    return {row["kind"]: row["minor"] for row in rows}


async def replay(world, daraja, routes):
    merchant = await world.merchant()
    connection = await paybill(
        merchant, credentials={"shortcode": "600100"}, base_url=daraja, books_from="2026-03-14T00:00:00+03:00"
    )
    order, customer = await merchant.order("INV1001", 150_000), await merchant.customer("INV1002")
    for route in routes:
        await tell(connection, route)
    assert await receipts(merchant) == RECEIPTS, routes
    assert ((await merchant.fresh("orders", order))["status"], await merchant.credit(customer)) == ("paid", 0), routes
    assert (await merchant.event_types()).count("order.paid") == 1, routes
    assert await merchant.open_reviews() == [], routes
    return await totals(merchant)


async def test_the_day_gives_the_same_books_by_every_route_in_any_order(world, daraja):
    world.clock.advance(datetime.fromisoformat("2026-03-15T07:00:00+03:00") - world.clock.now())
    expected = await replay(world, daraja, ["statement"])
    assert (expected["fees"], expected["provider"]) == (2100, 150_000 - 300_000 - 2100)
    routes = [*CALLBACKS, "pull", "statement", "fee rows"]
    shuffle = random.Random(4)

    for first in routes:
        order = [first, *shuffle.sample(routes, len(routes))]
        assert (await replay(world, daraja, order)) == expected, order


async def test_the_sample_statements_add_up_and_change_nothing_the_second_time(merchant):
    connection = await paybill(merchant, credentials={"shortcode": "600100"})
    files = [sample(STATEMENT), sample("mpesa/statement_combined.csv")]

    reports = [await upload(connection, file) for file in files]

    assert list(map(counts, reports)) == [{"found": 4, "fees": 3, "not_income": 1}, {"found": 2, "not_income": 5}]
    assert [(report["agrees"], len(report["balances"])) for report in reports] == [(True, 1), (True, 1)]
    before = await stored(merchant)
    assert [(await upload(connection, file))["found"]["count"] for file in files] == [0, 0]
    assert await stored(merchant) == before
