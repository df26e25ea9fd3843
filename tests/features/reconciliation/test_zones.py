"""Pull's times that end in Z, which are either UTC or Nairobi's."""

from datetime import datetime, timedelta

import pytest

from risiti.common.clock import iso
from risiti.testing.sandbox.mpesa.gateway import stamp

either_zone = pytest.mark.parametrize("style", ["utc", "nairobi_as_utc"])


async def paybill(world, merchant, style, *, books_from_hours_ago):
    connection = await merchant.connect(books_from=iso(world.clock.now() - timedelta(hours=books_from_hours_ago)))
    connection.simulator.pull.times, connection.simulator.pull.page_size, connection.simulator.plan.drop = style, 1, 1
    return connection


async def paid(connection, shillings, *, hours_ago):
    moved = await connection.simulator.deposit(connection.account, shillings * 100, "AB102")
    moved.at = (moved.at - timedelta(hours=hours_ago)).replace(microsecond=0)
    return moved


async def pull(connection):
    return await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile")


async def times_in_the_books(merchant):
    return {each["number"]: datetime.fromisoformat(each["occurred_at"]) for each in await merchant.all("receipts")}


@either_zone
async def test_a_receipt_whose_time_we_know_settles_the_other_rows_even_from_a_later_page(world, merchant, style):
    connection, customer = (
        await paybill(world, merchant, style, books_from_hours_ago=10),
        await merchant.customer("AB102"),
    )
    await paid(connection, 100, hours_ago=11)
    after, known = await paid(connection, 200, hours_ago=9), await paid(connection, 400, hours_ago=5)
    await connection.confirm(known.number, 400, "AB102", TransTime=stamp(known.at))

    report = await pull(connection)

    assert (report["earlier"]["count"], await merchant.credit(customer)) == (1, 60_000)
    assert await times_in_the_books(merchant) == {after.number: after.at, known.number: known.at}
    assert await merchant.open_reviews() == []


async def test_a_row_that_would_lie_in_the_future_settles_the_zone_for_later_pulls_too(world, merchant):
    connection = await paybill(world, merchant, "nairobi_as_utc", books_from_hours_ago=10)
    customer, fresh = await merchant.customer("AB102"), await paid(connection, 400, hours_ago=1)
    await pull(connection)
    connection.simulator.money.clear()
    await paid(connection, 100, hours_ago=11)

    until = iso(world.clock.now() - timedelta(hours=4))
    report = await merchant.post(f"/v1/connections/{connection.id}/reconcile", {"until": until})

    assert (report["earlier"]["count"], await merchant.credit(customer)) == (1, 40_000)
    assert await times_in_the_books(merchant) == {fresh.number: fresh.at}


async def test_rows_that_wait_for_evidence_are_booked_although_the_listing_fails(world, merchant, monkeypatch):
    connection = await paybill(world, merchant, "utc", books_from_hours_ago=20)
    await paid(connection, 100, hours_ago=9)
    paid_in = connection.simulator.pull._paid_in

    def then_fail(*asked):
        connection.simulator.plan.request = "outage"
        return paid_in(*asked)

    monkeypatch.setattr(connection.simulator.pull, "_paid_in", then_fail)

    assert (await merchant.request("POST", f"/v1/connections/{connection.id}/reconcile")).status == 502
    assert [receipt["amount_minor"] for receipt in await merchant.all("receipts")] == [10_000]
