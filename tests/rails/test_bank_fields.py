"""Banks' notices whose fields hold a placeholder, an odd time, or an account with no marked end."""

import pytest

from risiti.rails import safaricom
from tests.support.banks import connect, coop_credit, notify


@pytest.mark.parametrize("placeholder", ["0", "N/A", "STKPUSH", ""])
async def test_payments_under_one_placeholder_are_told_apart_by_their_codes(merchant, placeholder):
    line, customer = await connect(merchant, "coop"), await merchant.customer("A1")

    for code in ("UCE1AAA001", "UCE1AAA002", "UCE1AAA001"):
        await notify(line, coop_credit(line, placeholder, f"{code}~1#A1~254700000023~MPESAC2B_400222~OTIENO"))

    assert await merchant.credit(customer) == 24_000
    assert await merchant.world.db.fetchval("SELECT count(*) FROM receipt_keys WHERE key NOT LIKE 'mpesa:%'") == 0


async def test_a_payment_with_no_id_and_no_code_is_booked_once_a_person_confirms_it(merchant):
    line, customer = await connect(merchant, "coop"), await merchant.customer("A1")
    notices = [coop_credit(line, "0", f"PESALINK~1#A1~{name}") for name in ("ADA", "BOLA")]
    for body in notices * 2:
        await notify(line, body)
    assert await merchant.credit(customer) == 0

    for review in await merchant.open_reviews():
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "confirm"})
    for body in notices:
        await notify(line, body)

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (24_000, [])


@pytest.mark.parametrize("text", ["STKPUSH", "000000", "NOTPROVIDED", "UCE0000000"])
def test_a_placeholder_is_no_mpesa_code(text):
    assert safaricom.receipt_code("ucekqwerty") == "UCEKQWERTY"
    with pytest.raises(ValueError, match="placeholder"):
        safaricom.receipt_code(text)


@pytest.mark.parametrize("written", ["2026-03-14+08:10:00", "2026-03-14+21:45", "14 March"])
async def test_a_posting_is_dated_by_the_banks_own_day(merchant, written):
    line = await connect(merchant, "coop")

    await notify(line, coop_credit(line, "CB1", "Cash") | {"TransactionDate": written})

    assert (await merchant.all("receipts"))[0]["occurred_at"] == "2026-03-13T21:00:00Z"


@pytest.mark.parametrize(
    ("typed", "name", "credited"),
    [
        ("12 B", "Ann Mfano", "12B"),
        ("12 B", "", None),
        ("12", "", "12"),
        ("HSE 7", "", "HSE7"),
        ("12 ANNEX", "Ann", "12ANNEX"),
    ],
)
async def test_equitys_reference_never_picks_between_two_customers(merchant, typed, name, credited):
    line = await connect(merchant, "equity")
    customers = {account: await merchant.customer(account) for account in ("12", "12B", "12ANNEX", "HSE7")}
    info = f"MPS 254700000007 UCE4DD0001 000888#{typed} ANN MFANO"
    posting = {"reference": "S1", "amount": "750", "paymentMode": "TPG", "status": "SUCCESS", "additionalInfo": info}

    await notify(line, {"customer": {"name": name}, "transaction": posting, "bank": {"transactionType": "C"}})

    credits = {account: await merchant.credit(each) for account, each in customers.items()}
    assert credits == {account: 75_000 if account == credited else 0 for account in customers}
    assert len(await merchant.open_reviews()) == (0 if credited else 1)
