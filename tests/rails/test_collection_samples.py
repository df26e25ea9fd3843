"""Conformance: the providers' own sample bodies, through the real routes."""

import pytest

from tests.support.helpers import sample

_FIELDS = (
    "number",
    "amount_minor",
    "fee_minor",
    "currency",
    "account_reference",
    "occurred_at",
    "payer_name",
    "payer_phone",
)
RECEIPTS = {
    "mpesa/stk_callback_success": (
        "UCE1AAA001",
        150_000,
        0,
        "KES",
        None,
        "2026-03-14T07:15:22Z",
        None,
        "+254700000001",
    ),
    "mpesa/c2b_confirmation_paybill_masked": (
        "UCE1AAA001",
        150_000,
        0,
        "KES",
        "INV1001",
        "2026-03-14T07:15:22Z",
        "AMANI",
        "2547 ***** 001",
    ),
    "mpesa/c2b_confirmation_paybill_hashed": (
        "UCE1AAA002",
        200_000,
        0,
        "KES",
        "inv 1002",
        "2026-03-14T08:02:10Z",
        "BARAKA",
        None,
    ),
    "mpesa/c2b_confirmation_till": ("UCE1AAA010", 35_000, 0, "KES", None, "2026-03-14T08:30:00Z", "CHAUSIKU", None),
    "paystack/webhook_charge_success": (
        "pay-7f3a9c1e5b2d4f60",
        500_000,
        17_500,
        "NGN",
        None,
        "2026-03-10T09:15:02Z",
        "Ada Example",
        None,
    ),
    "paystack/webhook_charge_success_dedicated_account": (
        "000099260310101502000000000001",
        1_000_000,
        10_000,
        "NGN",
        "9900000001",
        "2026-03-10T09:15:02Z",
        "ADA EXAMPLE",
        None,
    ),
}


@pytest.mark.parametrize("name", RECEIPTS)
async def test_a_sample_of_money_gives_its_receipt(merchant, name):
    provider = name.partition("/")[0]
    shortcode = {"shortcode": "600200" if "till" in name else "600100"} if provider == "mpesa" else {}
    connection = await merchant.connect(provider, credentials=shortcode)

    assert (await connection.hook(sample(f"{name}.json"))).status == 200

    (receipt,) = await merchant.all("receipts")
    assert tuple(receipt[field] for field in _FIELDS) == RECEIPTS[name]


@pytest.mark.parametrize(("name", "code"), [("cancelled", "1032"), ("no_answer", "1037")])
async def test_a_declined_prompt_fails_its_payment(merchant, mpesa, name, code):
    mpesa.simulator.plan.request = "cut"  # So that the sample's own request id is the first that we hear.
    payment = await mpesa.pay()

    await mpesa.hook(sample(f"mpesa/stk_callback_{name}.json"), mpesa.charges[0].request["CallBackURL"])

    failed = await merchant.fresh("payments", payment)
    assert (failed["status"], failed["failure"]["code"], failed["outcome_unknown"]) == ("failed", code, False)


async def test_samples_that_are_not_money_book_nothing(merchant, paystack):
    mpesa = await merchant.connect("mpesa", credentials={"shortcode": "600100"})

    validated = await mpesa.hook(
        sample("mpesa/c2b_validation_request.json"), mpesa.webhook_url.replace("confirm", "validate")
    )
    await paystack.hook(sample("paystack/webhook_bank_transfer_rejected.json"))

    assert validated.json == {"ResultCode": "0", "ResultDesc": "Accepted"}
    assert [notice["outcome"] for notice in await merchant.all("notices")] == ["noted", "noted"]
    confirmed = await mpesa.hook(sample("mpesa/c2b_confirmation_paybill_masked.json"))
    assert confirmed.json == {"ResultCode": 0, "ResultDesc": "Success"}
    assert len(await merchant.all("receipts")) == 1


async def test_the_published_signature_is_accepted(merchant):
    connection = await merchant.connect("paystack", credentials={"secret_key": "example-secret"})
    signature = sample("paystack/README.md").decode().rpartition("x-paystack-signature: ")[2][:128]

    reply = await connection.hook(
        sample("paystack/webhook_charge_success.json"), headers={"x-paystack-signature": signature}
    )

    assert reply.status == 200
