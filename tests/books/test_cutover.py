"""Money whose time is not exact, on either side of the moment at which the books begin."""

from datetime import timedelta

import pytest

from risiti.common.clock import iso
from risiti.rails.mpesa import bill_manager
from risiti.rails.safaricom import NAIROBI
from tests.features.reconciliation.statements import upload

MAPPING = {
    "name": "Bank",
    "currency": "KES",
    "columns": {"id": "Id", "date": "Date", "amount": "Amount", "account_reference": "Account"},
}


@pytest.fixture
async def noon(world):
    """The clock is moved there, so that an hour either way is the same day."""
    now = world.clock.now().astimezone(NAIROBI)
    world.clock.advance((now + timedelta(days=1)).replace(hour=12, minute=0) - now)
    return world.clock.now().astimezone(NAIROBI)


async def ambiguous_pull_row(world, merchant):
    """Paid either an hour before the books began or two hours after, and nothing shows which."""
    connection = await merchant.connect(books_from=iso(world.clock.now() - timedelta(hours=10)))
    connection.simulator.pull.times, connection.simulator.plan.drop = "nairobi_as_utc", 1
    moved = await connection.simulator.deposit(connection.account, 40_000, "AB102")
    moved.at -= timedelta(hours=11)
    connection.simulator.plan.drop = 0
    for _ in range(2):
        await merchant.post(f"/v1/connections/{connection.id}/reconcile")
    return connection, moved


@pytest.mark.parametrize(("action", "credit"), [("confirm", 40_000), ("dismiss", 0)])
async def test_a_person_decides_when_the_zone_decides_the_credit(world, merchant, action, credit):
    customer = await merchant.customer("AB102")
    connection, _ = await ambiguous_pull_row(world, merchant)
    (review,) = await merchant.open_reviews()
    assert (review["kind"], await merchant.credit(customer)) == ("maybe_earlier", 0)

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": action})
    await merchant.post(f"/v1/connections/{connection.id}/reconcile")

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (credit, [])


async def test_an_exact_time_from_a_look_up_answers_the_question(world, merchant):
    connection, moved = await ambiguous_pull_row(world, merchant)

    await merchant.post("/v1/lookups", {"connection": connection.id, "code": moved.number})
    await world.advance(seconds=10)

    assert (await merchant.all("receipts"), await merchant.open_reviews()) == ([], [])


async def test_a_row_with_only_the_date_on_which_the_connection_was_made_waits(world, merchant, noon):
    customer, connection = await merchant.customer("AB102"), await merchant.connect("bank")
    await merchant.post("/v1/mappings", MAPPING)
    world.clock.advance(timedelta(days=1))
    rows = [["Id", "Date", "Amount", "Account"]]
    rows += [
        [f"FT000{days}", f"{noon + timedelta(days=days - 2):%Y-%m-%d}", f"{days}00", "AB102"] for days in (1, 2, 3)
    ]

    report = await upload(connection, rows, mapping="Bank")
    assert [report[heading]["in_minor"]["KES"] for heading in ("earlier", "parked", "found")] == [
        10_000,
        20_000,
        30_000,
    ]

    await upload(connection, rows, mapping="Bank", since=iso(noon.replace(hour=0, second=0, microsecond=0)))
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (50_000, [])


@pytest.mark.parametrize(
    ("books_begin_in_minutes", "days_late", "credit", "reviews"),
    [(None, 0, 40_000, 0), (-60, 0, 40_000, 0), (60, 0, 0, 0), (-1, 0, 0, 1), (-60, 2, 0, 1)],
)
async def test_a_webhook_with_only_a_date_is_placed_by_when_it_comes(
    world, merchant, noon, books_begin_in_minutes, days_late, credit, reviews
):
    books_from = books_begin_in_minutes and iso(noon + timedelta(minutes=books_begin_in_minutes))
    customer, connection = await merchant.customer("AB102"), await merchant.connect(books_from=books_from)
    world.clock.advance(timedelta(days=days_late))
    body = {"transactionId": "UAA1000001", "paidAmount": "400", "dateCreated": f"{noon:%Y-%m-%d}"}

    url = connection.webhook_url.replace("/confirm", f"/{bill_manager.TOPIC}")
    await connection.hook(body | {"accountReference": "AB102", "shortCode": connection.account}, url)

    asked = await merchant.all("reviews", kind="maybe_earlier")
    assert (await merchant.credit(customer), len(asked)) == (credit, reviews)
