"""The released version took `0` for an id, and `0071` for another id than `71`."""

from tests.features.reconciliation.statements import BOOKS_FROM, counts, upload
from tests.support.banks import connect, coop_credit, notify

HEADINGS = ["Day", "Remarks", "Reference", "Credit", "Balance"]
COLUMNS = {"date": "Day", "details": "Remarks", "id": "Reference", "paid_in": "Credit", "balance": "Balance"}
JANUARY = [HEADINGS, ["2026-01-05", 'From ADÉ "A" \\ B', "0", 700, 700], ["2026-01-05", "Cash", "", 50, 750]]
FEBRUARY = [HEADINGS, ["2026-02-09", "From BOLA", "0", 700, 1450]]


async def test_a_row_booked_under_a_placeholder_is_matched_and_the_one_that_it_swallowed_comes_out(released):
    merchants = [await released.merchant() for _ in range(2)]
    connections = [await connect(merchants[0], "coop"), await merchants[1].connect("paystack", books_from=BOOKS_FROM)]
    for connection in connections:
        await connection.merchant.post("/v1/mappings", {"name": "Bank", "currency": "NGN", "columns": COLUMNS})
        await upload(connection, JANUARY, mapping="Bank")
        assert counts(await upload(connection, FEBRUARY, mapping="Bank")) == {"matched": 1}
        (cash,) = await connection.merchant.all("reviews", kind="concern")
        await connection.merchant.post(f"/v1/reviews/{cash['id']}/resolve", {"action": "dismiss"})

    await released.upgrade()

    for connection in connections * 2:
        assert counts(await upload(connection, JANUARY, mapping="Bank")) == {"matched": 1, "parked": 1}
        assert counts(await upload(connection, FEBRUARY, mapping="Bank")) == {"parked": 1}
        assert [each["amount_minor"] for each in await connection.merchant.all("receipts")] == [70_000]
        (asked,) = await connection.merchant.all("reviews", kind="concern", status="open")
        assert "From BOLA" in asked["summary"]


async def test_an_id_with_leading_zeros_is_still_known_with_or_without_them(released):
    merchant = await released.merchant()
    connection, customer = await connect(merchant, "coop"), await merchant.customer("A1")
    booked, waiting = (
        coop_credit(connection, "0071", "PESALINK~1#A1~ADA"),
        coop_credit(connection, "0072", "PESALINK~1#A1~BOLA"),
    )
    await notify(connection, booked)
    await notify(connection, waiting | {"EventType": "HOLD"})

    await released.upgrade()
    await notify(connection, waiting | {"EventType": "HOLD"})
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})
    for body in (booked, booked | {"TransactionId": "71"}, waiting):
        await notify(connection, body)

    assert await merchant.credit(customer) == 24_000


async def test_a_notice_booked_under_a_placeholder_is_known_again_and_swallows_no_other(released):
    merchant = await released.merchant()
    connection, customer = await connect(merchant, "coop"), await merchant.customer("A1")
    first = coop_credit(connection, "0", "PESALINK~1#A1~ADA")
    await notify(connection, first)

    await released.upgrade()
    await notify(connection, first)
    assert await merchant.open_reviews() == []
    await notify(connection, coop_credit(connection, "0", "PESALINK~1#A1~BOLA"))
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})

    assert await merchant.credit(customer) == 24_000
