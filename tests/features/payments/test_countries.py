"""Phones, currencies and time zones outside Kenya."""

import json

import pytest
from yarl import URL

from risiti.common import phones
from risiti.console.forms import minor_units
from risiti.errors import Invalid
from risiti.tenants import tenants
from tests.support.console import Visitor, signed_in


@pytest.mark.parametrize(
    ("country", "currency", "typed", "sent"),
    [
        ("KE", "UGX", "0772123456", "+256772123456"),
        ("KE", "GHS", "024 123 4567", "+233241234567"),
        ("KE", "NGN", "08031234567", "+2348031234567"),
        ("KE", "ZAR", "0712345678", "+27712345678"),
        ("NG", "KES", "0772123456", "+254772123456"),
        ("KE", "UGX", "+254772123456", "+254772123456"),
        ("KE", "USD", "0712345678", "+254712345678"),  # Though it is also a number in Zimbabwe, which uses USD.
        ("SN", "XOF", "771234567", "+221771234567"),
        ("KE", "XOF", "0707123456", "+2250707123456"),
    ],
)
async def test_a_payers_phone_is_read_in_the_country_of_the_currency(world, country, currency, typed, sent):
    connection = await (await world.merchant(country=country)).connect("flutterwave")

    payment = await connection.pay(currency=currency, phone=typed)

    assert (payment["phone"], connection.charges[0].request["customer"]["phonenumber"]) == (sent, sent)


@pytest.mark.parametrize(
    ("read", "currency", "typed"),
    [
        (phones.of_payer, "XOF", "70123456"),  # A number in Mali, and in Burkina Faso.
        (phones.of_wallet, "XOF", "771234567"),
        (phones.of_wallet, "USD", "0712345678"),
        (phones.of_wallet, "NGN", "0712345678"),
    ],
)
def test_a_number_whose_country_would_be_a_guess_must_start_with_a_plus(read, currency, typed):
    with pytest.raises(Invalid, match=r"with \+"):
        read(typed, currency, "KE")
    assert read("+221771234567", currency, "KE") == "+221771234567"


async def test_a_foreign_payment_is_found_by_its_phone_as_it_was_typed(merchant):
    payment = await (await merchant.connect("flutterwave")).pay(currency="UGX", phone="0772123456")

    found = await (await signed_in(merchant)).get("/console/search", q="0772 123456")

    assert payment["id"] in found.html


@pytest.mark.parametrize(
    ("country", "balance", "booked"),
    [("MW", "MK 50", {"MWK": 5000}), ("GH", "GH₵50", {"GHS": 5000}), ("NG", "50/=", None), ("ZW", "50", None)],
)
async def test_an_imported_balance_is_in_the_countrys_currency_or_refused(world, country, balance, booked):
    merchant = await world.merchant(country=country)
    file = f"Account Number,Name,Opening Balance\nAB102,Duka,{balance}\n"

    await merchant.request("POST", "/v1/customers/import", data=file.encode())

    assert [each["balances"] for each in await merchant.all("customers")] == ([booked] if booked else [])


async def test_a_ugandan_tenant_prompts_and_pays_kenyan_numbers_on_mpesa(world):
    merchant = await world.merchant(country="UG")
    mpesa, owner = await merchant.connect("mpesa"), await signed_in(merchant)
    await merchant.customer("AB102", phone="0772123456")

    stored = await merchant.request("POST", "/v1/payments", mpesa.form(customer="AB102", phone=None))
    assert (stored.status, stored.json["errors"][0]["field"], mpesa.charges) == (422, "phone", [])
    assert (await mpesa.pay(phone="0772123456"))["phone"] == "+254772123456"

    typed = {"destination.phone": "0772123456", "amount": "500"}
    in_own_currency = await owner.submit("/console/payouts/new", "/new", typed)
    assert (in_own_currency.status, "KES only" in in_own_currency.text) == (422, True)
    confirmation = await owner.submit("/console/payouts/new", "/new", typed, currency="KES")
    assert "+254772123456" in confirmation.text
    await owner.send(confirmation.form("Send KES"))
    assert [each["destination"] for each in await merchant.all("payouts")] == [{"phone": "+254772123456"}]


@pytest.mark.parametrize(
    ("typed", "currency", "minor"),
    [
        ("₦5,000", "NGN", 500_000),
        ("N5000", "NGN", 500_000),
        ("5000 ngn", "NGN", 500_000),
        ("5000 naira", "NGN", 500_000),
        ("1,000 Kenyan shillings", "KES", 100_000),
        ("1000 shillings", "KES", 100_000),
        ("20 Ghana cedis", "GHS", 2000),
        ("GH₵ 20.50", "GHS", 2050),
        ("USh 5,000/=", "UGX", 5000),
        ("US$ 10", "USD", 1000),
        ("5 000 F CFA", "XOF", 5000),
        ("K50", "ZMW", 5000),
    ],
)
def test_an_amount_may_bear_its_own_currencys_sign(typed, currency, minor):
    assert minor_units(typed, currency) == minor


@pytest.mark.parametrize(
    ("typed", "currency"),
    [
        ("₦5,000", "KES"),
        ("5000 naira", "KES"),
        ("1000 Kenyan shillings", "UGX"),
        ("Ksh 1000", "USD"),
        ("Ksh 1000", "UGX"),
        ("1000/=", "USD"),
        ("KES 1000 USD", "KES"),
        ("abc 1000", "KES"),
        ("5K", "ZMW"),
        ("5.000", "XOF"),
    ],
)
def test_an_amount_with_any_other_sign_is_refused(typed, currency):
    with pytest.raises(Invalid):
        minor_units(typed, currency)


async def test_a_clerk_cannot_book_shillings_as_dollars_and_one_dollar_receipt_changes_no_default(world):
    merchant = await world.merchant(country="ZM")
    clerk, path = await signed_in(merchant, "clerk"), "/console/receipts/new"
    await merchant.customer("AB102")

    refused = await clerk.submit(path, path, customer="AB102", amount="Ksh 1000", currency="USD")
    assert (refused.status, await merchant.all("receipts")) == (422, [])

    await clerk.submit(path, path, customer="AB102", amount="100")
    await clerk.submit(path, path, customer="AB102", amount="$5", currency="USD")
    await clerk.submit(path, path, customer="AB102", amount="200")
    assert [each["currency"] for each in await merchant.all("receipts")] == ["ZMW", "USD", "ZMW"]


async def test_a_nigerian_pay_page_charges_naira(world):
    merchant = await world.merchant(country="NG")
    paystack, payer = await merchant.connect("paystack"), await Visitor.arrive(world)
    await merchant.customer("AB102")
    assert (await merchant.get("/v1/pay-page"))["currency"] == "NGN"
    path = URL((await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [paystack.id]}))["url"]).path
    typed = {"account": "AB102", "email": "payer@example.com"}

    assert (await payer.submit(path, path, typed, amount="Ksh 5,000")).status == 422
    await payer.submit(path, path, typed, amount="₦5,000")
    left_open = (await payer.get(path)).form(path)
    await merchant.patch("/v1/pay-page", {"currency": "USD"})
    assert (await payer.send(left_open, typed, amount="5,000")).status == 409

    assert [(each["currency"], each["amount_minor"]) for each in await merchant.all("payments")] == [("NGN", 500_000)]


async def test_a_pay_page_takes_its_connections_only_currency_and_then_keeps_it(world):
    merchant = await world.merchant(country="UG")
    mpesa, paystack, monnify = [await merchant.connect(each) for each in ("mpesa", "paystack", "monnify")]

    async def choose(connection):
        return await merchant.request("PATCH", "/v1/pay-page", {"enabled": True, "connections": [connection.id]})

    assert (await choose(paystack)).json["errors"][0]["field"] == "currency"  # It takes several, and not UGX.
    assert (await choose(mpesa)).json["currency"] == "KES"
    assert (await choose(monnify)).json["errors"][0]["field"] == "connections"


@pytest.mark.parametrize(
    ("given", "place"),
    [
        ({}, ("KE", "Africa/Nairobi")),
        ({"country": "ng"}, ("NG", "Africa/Lagos")),
        ({"time_zone": "Africa/Accra"}, ("GH", "Africa/Accra")),
        ({"time_zone": "UTC"}, ("KE", "UTC")),
        ({"country": "CD", "time_zone": "Africa/Lagos"}, ("CD", "Africa/Lagos")),
    ],
)
def test_a_tenants_country_and_time_zone_follow_each_other(given, place):
    form = tenants.NewTenant(name="Duka", **given)
    assert (form.country, form.time_zone) == place


async def test_the_command_takes_a_countrys_zone_or_asks_for_one(world):
    _, out, _ = await world.command("tenant", "create", "Duka", "--country", "NG", "--json")
    assert (await tenants.get(world.db, json.loads(out)["id"])).time_zone == "Africa/Lagos"

    status, _, err = await world.command("tenant", "create", "Duka", "--country", "CD")
    assert (status != 0, "time_zone: is needed" in err) == (True, True)
