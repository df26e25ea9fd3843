"""A destination that a rail cannot really pay is refused before any money is reserved."""

import pytest

from tests.support.gateways import GATEWAYS
from tests.support.money_out import pay_out, payout_form


@pytest.mark.parametrize(
    ("provider", "currency", "bank_code", "field"),
    [
        *[("flutterwave", currency, "044", "currency") for currency in ("GHS", "KES", "UGX", "TZS", "ZAR", "USD")],
        ("flutterwave", "KES", "MPS", "currency"),
        *[("paystack", "GHS", wallet, "destination.bank_code") for wallet in ("MTN", "VOD", "atl")],
        *[("paystack", "KES", wallet, "destination.bank_code") for wallet in ("MPESA", "MPTILL")],
    ],
)
async def test_it_is_refused_and_nothing_is_reserved(merchant, provider, currency, bank_code, field):
    line = await merchant.connect(provider)
    form = payout_form(line, currency=currency, destination={"bank_code": bank_code, "account": "0551234987"})

    reply = await merchant.request("POST", "/v1/payouts", form)

    assert (reply.status, reply.json["errors"][0]["field"]) == (422, field)
    assert (await merchant.all("payouts"), await merchant.all("entries")) == ([], [])


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_nigerian_account_has_ten_digits_and_its_bank_a_code(merchant, provider):
    line = await merchant.connect(provider)

    for field, typed in (
        ("account", "12345"),
        ("account", "012345678O"),
        ("bank_code", "GTBank"),
        ("bank_code", "9PSB"),
    ):
        form = payout_form(line, destination=dict(line.simulator.destination) | {field: typed})
        reply = await merchant.request("POST", "/v1/payouts", form)
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, f"destination.{field}")

    assert (await merchant.all("payouts"), await merchant.all("entries")) == ([], [])


@pytest.mark.parametrize(("currency", "bank_code"), [("GHS", "040100"), ("NGN", "035A"), ("NGN", "MFB50094")])
async def test_paystack_still_pays_a_bank(merchant, paystack, currency, bank_code):
    payout = await pay_out(paystack, currency=currency, destination={"bank_code": bank_code, "account": "0123456789"})

    await merchant.becomes("payouts", payout, "completed")
    assert [(moved.amount_minor, moved.currency) for moved in paystack.money] == [(300_000, currency)]
