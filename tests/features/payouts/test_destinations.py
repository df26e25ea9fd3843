"""A destination that a rail cannot really pay is refused before any money is reserved."""

import pytest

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


@pytest.mark.parametrize(("currency", "bank_code"), [("GHS", "040100"), ("NGN", "035A")])
async def test_paystack_still_pays_a_bank(merchant, paystack, currency, bank_code):
    payout = await pay_out(paystack, currency=currency, destination={"bank_code": bank_code, "account": "0123456789"})

    await merchant.becomes("payouts", payout, "completed")
    assert [(moved.amount_minor, moved.currency) for moved in paystack.money] == [(300_000, currency)]
