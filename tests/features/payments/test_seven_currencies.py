"""One Kenyan tenant that trades in seven other currencies, by every door."""

import csv
import io
from decimal import Decimal
from typing import NamedTuple

from tests.console.test_pay import turn_on
from tests.support.console import Visitor, signed_in
from tests.support.money_out import assert_books_agree


class Market(NamedTuple):
    currency: str
    provider: str
    credentials: dict
    local: str
    """A number as people there write it."""
    phone: str
    typed: str
    """An amount as people there write it."""
    minor: int
    shown: str
    exported: str


CAMEROON, TANZANIA = {"target_environment": "mtncameroon"}, {"country": "TZ"}
MARKETS = [
    Market("UGX", "mtn", {}, "0772 123456", "+256772123456", "USh 25,000/=", 25_000, "25,000", "25000"),
    Market("RWF", "pawapay", {}, "0781 234 567", "+250781234567", "1,500 Frw", 1500, "1,500", "1500"),
    Market("XAF", "mtn", CAMEROON, "6 71 23 45 67", "+237671234567", "2 500 FCFA", 2500, "2,500", "2500"),
    Market("XOF", "airtel", {"country": "NE"}, "96 12 34 56", "+22796123456", "7 250 F CFA", 7250, "7,250", "7250"),
    Market("GHS", "pawapay", {}, "024 123 4567", "+233241234567", "GH₵ 20.50", 2050, "20.50", "20.50"),
    Market("TZS", "airtel", TANZANIA, "0684 123 456", "+255684123456", "TSh 10,000", 10**6, "10,000", "10000.00"),
    Market("ZMW", "airtel", {}, "097 1234567", "+260971234567", "K1,150.05", 115_005, "1,150.05", "1150.05"),
]


async def rows_of(merchant, sheet):
    exported = await merchant.request("GET", f"/v1/exports/{sheet}")
    return list(csv.DictReader(io.StringIO(exported.body.decode("utf-8-sig"))))


async def test_amounts_and_local_numbers_are_right_in_each(world, merchant):
    sms, owner = world.sandbox.sms["africastalking"], await signed_in(merchant)
    await merchant.post("/v1/channels", sms.channel())
    payer = await Visitor.arrive(world)
    for it in MARKETS:
        connection = await merchant.connect(it.provider, credentials=it.credentials, name=it.currency)
        customer = await merchant.customer(it.currency, phone=it.phone)
        typed = {"amount": it.typed, "currency": it.currency, "connection": connection.id}

        async def approve(connection=connection):
            connection.simulator.approve(connection.charges[-1])
            await world.until_idle()

        await connection.pay(it.minor, currency=it.currency, phone=it.local, customer=it.currency)
        await approve()

        path = await turn_on(merchant, connection, currency=it.currency)
        asked = {"account": it.currency, "amount": it.typed, "phone": it.local}
        result = await payer.send((await payer.get(path)).form(path), asked)
        assert f"{it.currency} {it.shown}" in result.text
        await approve()

        path = f"/console/customers/{customer['id']}/request"
        await owner.send((await owner.get(path)).form(path), typed, phone=it.local)
        await approve()

        path = f"/console/payouts/new?to=phone&way={it.provider}"
        preview = await owner.submit(path, "Continue", typed | {"destination.phone": it.local})
        assert it.phone in preview.text
        await owner.send(preview.form(f"Send {it.currency} {it.shown}"))
        await world.until_idle()

        sent = connection.simulator.payouts[-1]
        assert [(each.amount_minor, each.currency) for each in connection.money] == [(it.minor, it.currency)] * 4
        assert {sent.destination, *(each.payer for each in connection.charges)} == {it.phone.removeprefix("+")}
        assert await merchant.credit(customer, it.currency) == 3 * it.minor
        await assert_books_agree(connection)
        texts = [each.text for each in sms.sent if each.to == it.phone]
        assert [f"we received {it.currency} {it.shown} (" in text for text in texts] == [True] * 3

    assert await merchant.open_reviews() == []
    sheets = ("receipts", "journal", "customer-balances", "providers")
    receipts, journal, *totals = [await rows_of(merchant, sheet) for sheet in sheets]
    for it in MARKETS:
        own = [row for row in receipts if row["currency"] == it.currency]
        assert [row["amount"].removeprefix("-") for row in own] == [it.exported] * 4
        assert [row["payer_phone"].lstrip("'") for row in own[:3]] == [it.phone] * 3
        assert {row["amount"] for row in journal if row["currency"] == it.currency} == {it.exported}
        for rows in totals:
            (row,) = (row for row in rows if row["currency"] == it.currency)
            assert str(3 * Decimal(it.exported)) in row.values()


async def test_a_local_number_is_one_phone_for_every_try_or_is_refused(merchant):
    congo = await merchant.connect("mtn", credentials={"target_environment": "mtncongo"})
    gabon = await merchant.connect("airtel", credentials={"country": "GA"})
    anywhere = await merchant.connect("pawapay")
    form = {"amount_minor": 500, "currency": "XAF", "phone": "062123456"}  # A number in both countries.

    for unsure in ([congo, gabon], [anywhere]):
        refused = await merchant.request("POST", "/v1/payments", form | {"connections": [each.id for each in unsure]})
        assert "must start with +" in str(refused.json)
    payment = await merchant.post("/v1/payments", form | {"connections": [congo.id, anywhere.id]})

    assert (payment["phone"], len(congo.simulator.charges)) == ("+242062123456", 1)
