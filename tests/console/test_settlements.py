from risiti.features.reconciliation import whereabouts
from tests.support import banks
from tests.support.console import signed_in
from tests.support.jargon import jargon_in
from tests.support.own_money import by_number, credit, ledger, payment, settlement, tell


async def test_a_clerk_matches_a_short_settlement_an_owner_accepts_it_and_each_step_can_be_undone(merchant, paystack):
    bank, clerk = await banks.connect(merchant, "coop"), await signed_in(merchant, "clerk")
    await tell(paystack, *(payment(paystack, f"P{n}", n * n * 10_000) for n in (1, 2, 3)))
    await tell(paystack, settlement(paystack, "S1001", 100_000, ["P1", "P3"]))
    await credit(bank, "CB1", 980, "EFT FROM LAGOS")
    path, before = f"/console/settlements/{(await by_number(merchant))['S1001']['id']}", await ledger(merchant)
    assert "It did not pay for payment P2 (KES 400.00)." in (await clerk.get(path)).text
    assert "P2" in (await clerk.get("/console/settlements/unsettled")).text

    page = await clerk.confirm(path, "/match")

    assert "The bank has KES 20.00 less of it than was sent." in page.text
    assert "CB1" not in (await clerk.get("/console/receipts")).text
    (posting,) = (await by_number(merchant))["S1001"]["postings"]
    pages = [page, await clerk.get(f"/console/receipts/{posting}"), await clerk.get("/console/search", q="CB1")]
    assert "It is your own money" in pages[1].text and "No owner" not in pages[2].text
    assert "An owner can accept it" in page.text
    owner = await signed_in(merchant)
    pages.append(await owner.confirm(path, "/accept", reason="The bank's charge"))
    assert "Arrived" in pages[-1].text and (await ledger(merchant))["fees"] == 2000
    pages += [await owner.confirm(path, verb) for verb in ("/reopen", "/confirm", "/unmatch")]
    assert await ledger(merchant) == before
    pages.append(await clerk.get(f"/console/receipts/{posting}"))
    assert [text for each in pages for text in jargon_in(each.html)] == []


async def test_a_matched_credit_is_never_called_ownerless_void_or_a_payment(world, merchant, paystack):
    bank, clerk = await banks.connect(merchant, "coop"), await signed_in(merchant, "clerk")
    await merchant.post("/v1/plans", {"name": "Home", "amount_minor": 1000, "currency": "KES", "period": "P30D"})
    await tell(paystack, settlement(paystack, "S1001", 100_000))
    await credit(bank, "CB1", 1000, "PAYSTACK")
    (posting,) = (await by_number(merchant))["S1001"]["postings"]

    page, printed = [await clerk.get(f"/console/receipts/{posting}{path}") for path in ("", "/print")]
    place = (await whereabouts.of_receipts(world.db, merchant.tenant.id, [posting]))[posting]

    assert ("no owner" in page.text, "own money" in printed.text, "own money" in str(place)) == (False, True, True)


async def test_a_clerk_enters_one_says_that_all_arrived_and_voids_it(merchant, mpesa):
    clerk = await signed_in(merchant, "clerk")

    page = await clerk.submit("/console/settlements/new", "/settlements/new", amount="5,000", fee="30")
    await clerk.confirm("/console/settlements", "/confirm-all")

    assert await ledger(merchant) == {"provider": -503_000, "bank": 500_000, "fees": 3000}
    await clerk.confirm(page.path, "/void", reason="A slip")
    assert await ledger(merchant) == {}
