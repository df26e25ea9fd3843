"""Entries and reviews that the released version stored can be put right."""

from tests.features.receipts.test_reversing import COLUMNS, debit_notice, debit_rows
from tests.features.reconciliation.statements import review_kinds
from tests.support import banks
from tests.support.corrections import correct, enter, reverse, void


async def test_stored_amounts_can_be_corrected_and_chosen(released):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    cash = await enter(merchant, 1500, customer="AB102")
    confirmed, *typed = [
        await enter(merchant, 1500, customer="AB102", mpesa_code=f"UAA100000{number}") for number in range(4)
    ]
    await mpesa.confirm("UAA1000000", 1500, "AB102")
    await mpesa.confirm("UAA1000004", 1500, "AB102")
    for number in range(1, 5):
        await mpesa.confirm(f"UAA100000{number}", 150, "AB102")
    chosen, _, dismissed, of_two_providers = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{dismissed['id']}/resolve", {"action": "dismiss"})

    await released.upgrade()
    await correct(merchant, confirmed, 150, expect=409)
    await void(merchant, typed[0], expect=409)
    await correct(merchant, cash, 150)
    for review in (chosen, of_two_providers):
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"})
    for number in range(1, 5):
        await mpesa.confirm(f"UAA100000{number}", 150, "AB102")
    await mpesa.confirm("UAA1000004", 1500, "AB102")

    amounts = [each["amount_minor"] // 100 for each in await merchant.all("receipts")]
    assert (amounts, await review_kinds(merchant)) == ([150, 1500, 150, 150, 1500, 150], [])
    await correct(merchant, typed[2], 150)
    assert await merchant.credit(customer) == 225_000


async def test_a_stored_review_of_a_banks_debit_closes_with_its_reversal(released):
    merchant = await released.merchant()
    await merchant.post("/v1/mappings", {"name": "Co-op", "currency": "KES", "columns": COLUMNS})
    coop = await banks.connect(merchant, "coop")
    await banks.notify(coop, banks.coop_credit(coop, "CB0001", "A DEPOSIT"))
    await debit_notice(coop)
    await debit_rows(coop)
    assert await review_kinds(merchant) == ["concern", "concern", "unmatched"]

    await released.upgrade()
    await reverse(merchant, (await merchant.all("receipts"))[0])
    await debit_notice(coop)
    await debit_rows(coop)

    assert (await review_kinds(merchant), len(await merchant.all("receipts"))) == ([], 2)
