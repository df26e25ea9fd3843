"""A query is understood or refused, on every route."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from risiti.api.app import create_api
from tests.support.money_out import paid_in

DOCUMENT = create_api().openapi()
ROUTES = [
    (method.upper(), path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
    if path.startswith("/v1/")
]


def query_of(operation):
    return {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}


def schema_of(reference):
    return DOCUMENT["components"]["schemas"][reference["$ref"].rpartition("/")[2]]


def lists():
    """Each list's path, its query parameters, and the fields of its rows."""
    for method, path, operation in ROUTES:
        answer = operation["responses"].get("200", {}).get("content", {}).get("application/json", {}).get("schema", {})
        page = schema_of(answer)["properties"] if answer.get("$ref", "").endswith("Page") else {}
        if method == "GET" and "anyOf" in page.get("next_cursor", {}):
            row = schema_of(page["data"]["items"])
            yield path, query_of(operation), (schema_of(row["oneOf"][0]) if "oneOf" in row else row)["properties"]


async def refused(merchant, method, path, body=None):
    reply = await merchant.request(method, re.sub(r"\{\w+\}", "x", path), body)
    assert reply.status == 422, (method, path, reply.body)
    return {each["field"]: each["detail"] for each in reply.json["errors"]}


@pytest.fixture
async def two_buyers(world, merchant, mpesa):
    """Each pays an order, on a connection of their own, and pays some credit in."""
    buyers = {}
    for number, (name, connection) in enumerate({"ALICE": mpesa, "BOB": await merchant.connect("mpesa")}.items()):
        customer = await merchant.customer(f"AB10{number}")
        await paid_in(connection, order=name, customer=customer["id"])
        await connection.confirm(f"UAA100000{number}", 300, f"AB10{number}")
        buyers[name] = {"customer": customer["id"], "connection": connection.id, "order": name}
    await world.until_idle()
    return buyers


async def test_every_route_refuses_a_parameter_that_is_unknown_repeated_or_empty(merchant):
    for method, path, operation in ROUTES:
        known = query_of(operation)
        for name in {"colour", "customer", "order", "connection", "since"} - known:
            assert name in await refused(merchant, method, f"{path}?{name}=1")
        for name in known:
            assert "only once" in (await refused(merchant, method, f"{path}?{name}=1&{name}=2"))[name]
            assert "is empty" in (await refused(merchant, method, f"{path}?{name}="))[name]
    assert "Did you mean customer?" in (await refused(merchant, "GET", "/v1/receipts?customer_id=1"))["customer_id"]


async def test_a_route_that_takes_no_body_refuses_one(merchant):
    for method, path, operation in ROUTES:
        if "requestBody" not in operation:
            assert "body" in await refused(merchant, method, path, {"amount_minor": 100})

    order = await merchant.order("A-1")
    await refused(merchant, "POST", f"/v1/orders/{order['id']}/cancel", {"amount_minor": 100})
    assert (await merchant.fresh("orders", order))["status"] == "pending"
    assert (await merchant.post(f"/v1/orders/{order['id']}/cancel", {}))["status"] == "cancelled"


def test_every_list_offers_the_filters_that_its_rows_have():
    timeless = {"/v1/limits", "/v1/message-templates", "/v1/reviews/{id}/suggestions", "/v1/endpoints/{id}/deliveries"}
    timeless.add("/v1/settlements/{id}/candidates")
    timeless |= {f"/v1/connections/{{id}}/{each}" for each in ("corridors", "banks", "banks/{code}/branches")}
    found = list(lists())
    for path, query, fields in found:
        assert {"limit", "cursor"} <= query, path
        if path not in timeless:
            assert {"since", "until", *({"connection", "customer", "order"} & fields.keys())} <= query, path
    assert len(found) >= 30


async def test_a_filter_gives_only_the_rows_that_it_names(merchant, two_buyers):
    narrowed = set()
    for path, query, fields in lists():
        for name in () if "{id}" in path else query & {"connection", "customer", "order"}:
            resource, wanted = path.removeprefix("/v1/"), two_buyers["ALICE"][name]
            everyones, hers = await merchant.all(resource), await merchant.all(resource, **{name: wanted})
            assert await merchant.all(resource, **{name: "NOBODY"}) == [], (path, name)
            if name in fields:
                assert hers == [row for row in everyones if row[name] == wanted], (path, name)
            if name == "customer":
                assert await merchant.all(resource, customer=" ab-100") == hers, path
            if 0 < len(hers) < len(everyones):
                narrowed.add(f"{resource}?{name}")

    assert narrowed >= {
        *(f"{resource}?{name}" for resource in ("receipts", "payments") for name in two_buyers["ALICE"]),
        *("orders?order", "orders?customer", "customers?customer", "entries?customer", "notices?connection"),
    }


async def test_a_refund_is_found_by_the_customer_and_order_of_its_receipt(merchant, two_buyers):
    for name in two_buyers:
        (receipt,) = await merchant.all("receipts", order=name)
        refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})

    for filters in ({"order": "BOB"}, {"customer": "AB101"}):
        assert [row["id"] for row in await merchant.all("refunds", **filters)] == [refund["id"]]


@pytest.mark.settings(worker=False)
async def test_since_and_until_split_every_list_in_two(world, merchant, mpesa):
    await merchant.customer("AB102")
    payment = await mpesa.pay(order="A-1")
    await world.advance(hours=1)
    middle = world.clock.now()
    await world.advance(hours=1)
    await mpesa.call_back(payment, "UAA1000001")
    await merchant.order("A-2")

    split = set()
    for path, query, fields in lists():
        resource = path.removeprefix("/v1/").replace("payments/{id}", f"payments/{payment['id']}")
        if "since" in query and "{" not in resource:
            time = next(name for name in ("occurred_at", "at", "timestamp", "created_at") if name in fields)
            every = await merchant.all(resource)
            early = [row for row in every if datetime.fromisoformat(row[time]) < middle]
            assert await merchant.all(resource, until=middle.isoformat()) == early, path
            assert await merchant.all(resource, since=middle.isoformat()) == [row for row in every if row not in early]
            if 0 < len(early) < len(every):
                split.add(path)
    assert split >= {"/v1/orders", "/v1/audit", "/v1/payments/{id}/timeline"}


async def test_receipts_in_a_period_are_paged_by_when_the_money_moved(merchant):
    await merchant.customer("AB102")
    for minor, day in enumerate(["03", "01", "02", "02", "09"], 1):
        form = {"amount_minor": minor, "currency": "KES", "customer": "AB102"}
        await merchant.post("/v1/receipts", form | {"occurred_at": f"2020-03-{day}T10:00:00Z"})

    first = await merchant.get("/v1/receipts", until="2020-03-09", limit=2)
    rest = await merchant.get("/v1/receipts", until="2020-03-09", cursor=first["next_cursor"])

    assert [each["amount_minor"] for each in first["data"] + rest["data"]] == [1, 4, 3, 2]


async def test_a_time_without_an_offset_is_the_tenants_and_since_includes_it(merchant):
    order = await merchant.order("A-1")
    made = datetime.fromisoformat(order["created_at"]).astimezone(ZoneInfo("Africa/Nairobi")).replace(tzinfo=None)

    assert await merchant.all("orders", since=made.isoformat(), until=str(made.date() + timedelta(days=1))) == [order]
    assert await merchant.all("orders", until=made.isoformat()) == []


@pytest.mark.parametrize(
    "query",
    ["since=20260314", "until=2026", "since=0001-01-01", "since=2026-03-02&until=2026-03-01", "cursor=2"],
)
async def test_a_period_or_cursor_that_would_be_misread_is_refused(merchant, query):
    assert query.partition("=")[0] in await refused(merchant, "GET", f"/v1/receipts?{query}")


async def test_a_short_list_is_paged_too(merchant):
    every = (await merchant.get("/v1/message-templates"))["data"]

    first = await merchant.get("/v1/message-templates", limit=2)
    rest = await merchant.get("/v1/message-templates", cursor=first["next_cursor"])

    assert (first["data"], rest["data"], rest["next_cursor"]) == (every[:2], every[2:], None)


async def test_an_unknown_event_type_is_refused_with_those_of_its_family(world, merchant):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    path, types = f"/v1/endpoints/{endpoint['id']}", {"types": ["payment.failed", "payment.success"]}

    for request, field in [
        (("POST", "/v1/endpoints", {"url": world.shop.url} | types), "types.1"),
        (("PATCH", path, types), "types.1"),
        (("POST", f"{path}/test", {"type": "payment.success"}), "type"),
        (("GET", "/v1/events?type=payment.success"), "type"),
    ]:
        assert "payment.completed, payment.failed, " in (await refused(merchant, *request))[field]
    assert [each["types"] for each in await merchant.all("endpoints")] == [None]
    assert "from payout.completed, " in (await refused(merchant, "GET", "/v1/events?type=refund.completed"))["type"]
    assert "one of order, payment, " in (await refused(merchant, "GET", "/v1/events?type=charge.success"))["type"]


async def test_a_misspelt_kind_is_refused_with_the_nearest(merchant):
    for path, nearest in (("jobs?kind=webhook.delivery", "webhook.deliver"), ("alerts?kind=job.dead", "jobs.dead")):
        assert (await refused(merchant, "GET", f"/v1/{path}"))["kind"].endswith(f"Did you mean {nearest}?")


async def test_a_plus_that_a_url_turned_into_a_space_is_explained(merchant):
    assert "%2B" in (await refused(merchant, "GET", "/v1/receipts?since=2026-03-14T07:15:00+01:00"))["since"]
    for since in ("2026-03-14T07:15:00+01:00", "2026-03-14 07:15"):
        assert await merchant.all("receipts", since=since) == []
