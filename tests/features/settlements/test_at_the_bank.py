"""A settlement is booked once, and its credit at the bank is never a payment."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest

from risiti.common.money import Money
from risiti.features.settlements import owed, settlements
from risiti.features.settlements.invariants import INVARIANTS
from risiti.rails.own_money import TopUp
from tests.support import banks
from tests.support.own_money import attention, by_number, credit, ledger, now, settlement, tell, upload


@pytest.fixture
async def bank(merchant):
    return await banks.connect(merchant, "coop")


@pytest.fixture
async def till(merchant):
    return await merchant.connect("kopokopo")


async def credits_of(merchant):
    """The bank's ids for each settlement's postings."""
    found = await by_number(merchant)
    return {
        number: [(await merchant.get(f"/v1/receipts/{id}"))["number"] for id in each["postings"]]
        for number, each in found.items()
    }


async def test_it_is_booked_once_only_moves_forward_and_a_failure_brings_it_back(world, merchant, till, bank):
    pending, sent, failed = (
        settlement(till, "S1001", 50_000, state=state, fee_minor=500) for state in ("pending", "sent", "failed")
    )
    await tell(till, pending)
    assert await ledger(merchant) == {}

    await asyncio.gather(*(tell(till, sent, pending, route=route) for route in ("webhook", "listing", "file") * 2))
    assert await ledger(merchant, till=till) == {"provider:till": -50_500, "transit:till": 50_000, "fees": 500}
    assert await owed.in_transit(world.db, merchant.tenant.id) == {(till.id, "KES"): 50_000}
    assert len(await settlements.unmatched(world.db, merchant.tenant.id, now(till))) == 1
    assert await settlements.unmatched(world.db, merchant.tenant.id, sent.occurred_at) == []
    (differs,) = await tell(till, settlement(till, "S1001", 60_000))
    assert (differs.outcome, len(await merchant.open_reviews())) == ("differs", 1)

    await credit(bank, "CB1", 500, "EFT")
    await tell(till, failed, sent)

    assert (await by_number(merchant))["S1001"]["status"] == "failed"
    assert await ledger(merchant, bank=bank) == {"provider:bank": 50_000, "suspense": -50_000}
    assert [each for each in await merchant.event_types() if each != "review.opened"] == [
        *("settlement.sent", "settlement.arrived", "receipt.recorded", "settlement.failed")
    ]
    with pytest.raises(asyncpg.RaiseError):
        await world.db.execute("UPDATE settlements SET status = 'sent'")


@pytest.mark.parametrize("not_income", [(), ("KOPO",)])
@pytest.mark.parametrize("steps", ["report hook file", "hook report file", "file report hook", "file hook report"])
async def test_the_banks_credit_clears_it_in_any_order_and_is_no_receipt(
    world, merchant, till, bank, steps, not_income
):
    do = {
        "report": lambda: tell(till, settlement(till, "S1001", 50_000)),
        "hook": lambda: credit(bank, "CB1", 500, "KOPO KOPO INC"),
        "file": lambda: upload(bank, ("CB1", 500, "KOPO KOPO INC"), not_income=not_income),
    }
    for step in steps.split() * 2:
        report = await do[step]() or {}

    assert await ledger(merchant, till=till, bank=bank) == {"provider:till": -50_000, "provider:bank": 50_000}
    assert await credits_of(merchant) == {"S1001": ["CB1"]}
    assert await merchant.all("receipts") == await merchant.open_reviews() == []
    assert await world.db.fetchval("SELECT coalesce(sum(amount_minor), 0) FROM tallies WHERE currency = 'KES'") == 0
    report = await do["file"]()
    assert (report["agrees"], report["not_income"]["count"], report["found"]["count"]) == (True, 1, 0)


async def test_a_credit_that_looks_like_a_payment_is_never_taken(merchant, till, bank):
    customer = await merchant.customer("AB102")
    await merchant.connect("paystack")
    await credit(bank, "CB1", 500, "EFT 522533#AB102")
    await tell(till, settlement(till, "S1001", 50_000))
    await credit(bank, "CB2", 500, "UAA1000001~254700000001~MPESAC2B_400222~AMINA")
    await credit(bank, "CB3", 500, "CASH DEPOSIT")
    await credit(bank, "CB4", 500, "PAYSTACK PAYOUT")
    assert await credits_of(merchant) == {"S1001": []}

    await credit(bank, "CB5", 500, "EFT")
    assert await credits_of(merchant) == {"S1001": ["CB5"]}
    await upload(bank, ("CB5", 500, "EFT 522533#AB102"))  # The statement says more than the webhook did.

    assert await credits_of(merchant) == {"S1001": []}
    assert (await merchant.credit(customer), len(await merchant.all("receipts"))) == (100_000, 5)


async def test_equal_ones_go_by_narration_then_by_order_and_else_to_a_person(merchant, mpesa, till, bank):
    await tell(till, *(settlement(till, number, 50_000) for number in ("S1001", "S1002", "S1003")))
    await credit(bank, "CB1", 500, "EFT S1002")
    await credit(bank, "CB2", 500, "EFT")
    assert await credits_of(merchant) == {"S1001": ["CB2"], "S1002": ["CB1"], "S1003": []}
    await credit(bank, "CB3", 500, "EFT S1001")
    assert await credits_of(merchant) == {"S1001": ["CB3"], "S1002": ["CB1"], "S1003": ["CB2"]}

    await tell(till, settlement(till, "S2001", 70_000))
    await tell(mpesa, settlement(mpesa, "M2002", 70_000))
    await credit(bank, "CB4", 700, "EFT")
    (review,), sweep = await merchant.open_reviews(), (await by_number(merchant))["M2002"]
    assert "may be a settlement" in review["summary"]
    (candidate,) = await merchant.all(f"settlements/{sweep['id']}/candidates")
    for _ in range(2):
        matched = await merchant.post(f"/v1/settlements/{sweep['id']}/match", {"posting": candidate["id"]})
    assert (matched["status"], matched["postings"], await merchant.open_reviews()) == (
        "arrived",
        [review["receipt"]],
        [],
    )
    for verb, form in (("reverse", {}), ("assign", {"customer": (await merchant.customer("A1"))["id"]})):
        refused = await merchant.request(
            "POST", f"/v1/receipts/{review['receipt']}/{verb}", {"reason": "A slip"} | form
        )
        assert refused.status == 409

    await merchant.post(f"/v1/settlements/{sweep['id']}/unmatch")
    await merchant.world.until_idle()
    found = await credits_of(merchant)
    assert (found["M2002"], found["S2001"]) == ([], ["CB4"])


async def test_a_credit_that_a_clerk_gave_to_a_customer_can_be_taken_back(merchant, till, bank):
    customer = await merchant.customer("AB102")
    plan = await merchant.post(
        "/v1/plans", {"name": "Home", "amount_minor": 50_000, "currency": "KES", "period": "P1M"}
    )
    line = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
    await credit(bank, "CB1", 500, "EFT")
    (receipt,) = await merchant.all("receipts")
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB102"})
    (result,) = await tell(till, settlement(till, "S1001", 50_000))
    assert (await merchant.fresh("subscriptions", line))["status"] == "active"

    await merchant.post(f"/v1/settlements/{result.subject_id}/match", {"posting": receipt["id"]})
    await merchant.world.until_idle()

    assert (await merchant.fresh("subscriptions", line))["status"] != "active"
    assert (await merchant.credit(customer), await merchant.all("receipts")) == (0, [])


async def test_a_row_from_before_the_banks_books_clears_nothing(merchant, till, bank):
    since = (now(bank) + timedelta(days=2)).isoformat()
    await upload(bank, ("CB1", 500, "KOPO KOPO"), not_income=("KOPO",), since=since)
    await tell(till, settlement(till, "S1001", 50_000))
    assert await credits_of(merchant) == {"S1001": []}


async def test_a_smaller_credit_is_short_but_a_stated_part_is_not(merchant, till, bank):
    await tell(till, settlement(till, "S1001", 50_000), settlement(till, "S1002", 90_000, parts_minor=(60_000, 30_000)))
    await upload(bank, ("CB1", 480, "EFT S1001"), ("CB2", 300, "EFT"))

    found = await by_number(merchant)
    assert [(found[each]["status"], found[each]["short_minor"]) for each in ("S1001", "S1002")] == [
        *(("short", 2000), ("in_transit", 0))
    ]
    (item,) = await attention(merchant)
    assert (item["kind"], item["subject"]) == ("settlement.short", found["S1001"]["id"])
    path, before = f"/v1/settlements/{item['subject']}", await ledger(merchant)
    for _ in range(2):
        await merchant.post(f"{path}/accept", {"reason": "The bank's charge"})
    assert ((await ledger(merchant))["fees"], await attention(merchant)) == (2000, [])
    await merchant.post(f"{path}/reopen")
    assert await ledger(merchant) == before

    await merchant.post(f"{path}/accept", {"reason": "The bank's charge"})
    await upload(bank, ("CB3", 20, "EFT S1001"), ("CB4", 600, "EFT"))
    assert await ledger(merchant, till=till, bank=bank) == {"provider:till": -140_000, "provider:bank": 140_000}
    assert not (await merchant.get(path))["is_accepted"]


async def test_what_was_accepted_of_a_wrong_match_goes_with_it(merchant, till, bank):
    await tell(till, settlement(till, "S1001", 50_000))
    await upload(bank, ("CB1", 480, "EFT S1001"))
    path = f"/v1/settlements/{(await by_number(merchant))['S1001']['id']}"

    assert (await merchant.post(f"{path}/accept", {"reason": "The bank's charge"}))["is_accepted"]
    assert not (await merchant.post(f"{path}/unmatch"))["is_accepted"]


async def test_a_credit_of_the_banks_first_day_waits_for_its_settlement(merchant, till):
    bank = await merchant.connect("bank", credentials={"preset": "coop", "username": "bank", "password": "agreed"})
    await merchant.customer("AB102")
    rows = ("CB1", 500, "EFT 522533#AB102"), ("CB2", 500, "EFT"), ("CB3", 700, "CASH"), ("CB4", 900, "EFT")
    assert (await upload(bank, *rows))["parked"]["count"] == 4
    (review,) = [each for each in await merchant.open_reviews() if "CB4" in each["summary"]]
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})

    entry = {"connection": till.id, "amount_minor": 50_000, "currency": "KES", "number": "S1001"}
    await merchant.post("/v1/settlements", entry)
    await tell(till, settlement(till, "S1002", 71_000), settlement(till, "S1003", 90_000))
    assert await credits_of(merchant) == {"S1001": ["CB2"], "S1002": [], "S1003": ["CB4"]}

    path = f"/v1/settlements/{(await by_number(merchant))['S1002']['id']}"
    offered = {each["number"]: each["id"] for each in (await merchant.get(f"{path}/candidates"))["data"]}
    assert (await merchant.request("POST", f"{path}/match", {"posting": offered["CB1"]})).status == 409
    assert (await merchant.post(f"{path}/match", {"posting": offered["CB3"]}))["status"] == "short"
    assert ["CB1" in each["summary"] for each in await merchant.open_reviews()] == [True]
    assert (await ledger(merchant, bank=bank))["provider:bank"] == 210_000


async def test_a_top_up_is_cleared_by_the_statements_debit_or_by_a_person(merchant, till, bank):
    def top_up(number, minor):
        return TopUp(key=f"gate:{number}", amount=Money(minor, "KES"), occurred_at=now(till), number=number)

    await upload(bank, ("", -800, "TRANSFER"), ("DR2", -75, "SALARY"))
    await tell(till, top_up("T1", 80_000), top_up("T2", 10_000))
    await upload(bank, ("", -800, "TRANSFER"), ("DR2", -75, "SALARY"))
    first, second = map((await by_number(merchant)).get, ("T1", "T2"))
    await merchant.post(f"/v1/settlements/{second['id']}/confirm")
    settled = {"provider:till": 90_000, "provider:bank": -80_000, "bank": -10_000}
    assert await ledger(merchant, till=till, bank=bank) == settled

    await merchant.post(f"/v1/settlements/{first['id']}/unmatch")
    await merchant.world.until_idle()
    assert (await ledger(merchant))["transit"] == -80_000
    likeliest, _ = (await merchant.get(f"/v1/settlements/{first['id']}/candidates"))["data"]
    for _ in range(2):
        await merchant.post(f"/v1/settlements/{first['id']}/match", {"posting": likeliest["id"]})
    assert await ledger(merchant, till=till, bank=bank) == settled
    assert await merchant.all("receipts") == await merchant.open_reviews() == []


async def test_an_entry_by_hand_is_booked_once_and_gives_way_to_the_provider(merchant, till, bank):
    form = {"connection": till.id, "amount_minor": 50_000, "currency": "KES", "fee_minor": 100}
    mistake = await merchant.post("/v1/settlements", form | {"amount_minor": 5})
    for _ in range(2):
        await merchant.post(f"/v1/settlements/{mistake['id']}/void", {"reason": "A slip"})
    assert await ledger(merchant) == {}

    entered = await merchant.post("/v1/settlements", form, key="once")
    await merchant.world.db.execute("DELETE FROM risiti_idempotency_keys")
    assert (await merchant.post("/v1/settlements", form, key="once"))["id"] == entered["id"]
    for change, status in (({}, 409), ({"connection": bank.id}, 422), ({"occurred_at": "2099-01-01T00:00:00Z"}, 422)):
        assert (await merchant.request("POST", "/v1/settlements", form | change)).status == status
    await merchant.post("/v1/settlements", form | {"amount_minor": 7000, "fee_minor": 0, "number": "S1002"})
    assert (await merchant.post("/v1/settlements/confirm-all"))["count"] == 2
    await tell(till, settlement(till, "S1001", 50_000), settlement(till, "S1002", 70_000))
    await credit(bank, "CB1", 500, "EFT")

    expected = {"provider:till": -120_100, "fees": 100, "provider:bank": 50_000, "transit:till": 70_000}
    assert await ledger(merchant, till=till, bank=bank) == expected
    assert (await merchant.request("POST", f"/v1/settlements/{entered['id']}/void", {"reason": "No"})).status == 409


async def test_only_what_a_connected_bank_should_show_is_overdue(world, merchant, till):
    early = settlement(till, "S1000", 100, occurred_at=now(till) - timedelta(days=1))
    results = await tell(till, early, *(settlement(till, each, 50_000) for each in ("S1001", "S1002")))
    assert [each.outcome for each in results] == ["earlier", "booked", "booked"]
    await tell(till, settlement(till, "W1003", 50_000, destination="wallet"))
    await world.advance(days=6)
    assert await attention(merchant) == []

    await banks.connect(merchant, "coop")

    (item,) = await attention(merchant)
    assert (item["kind"], item["summary"].startswith("2 settlements")) == ("settlement.overdue", True)
    await merchant.post("/v1/settlements/confirm-all", {"connection": till.id})
    assert (await attention(merchant), await ledger(merchant)) == ([], {"provider": -100_000, "bank": 100_000})


async def test_each_invariant_catches_its_own_damage(world, merchant, till, bank):
    await tell(till, settlement(till, "S1001", 50_000))
    await credit(bank, "CB1", 500, "EFT")
    damage = {
        "A settlement took": "UPDATE settlements SET charged_minor = 1",
        "Money in transit": "UPDATE settlements SET in_transit_minor = 1",
        "What a settlement has cleared": "UPDATE receipts SET settlement_id = NULL",
        "A bank's posting": """INSERT INTO entries (tenant_id, id, debit, credit, amount_minor, currency, memo,
            receipt_id, created_at) SELECT tenant_id, 'ent_x', 'others', 'sales', 5, currency, '', id, now()
            FROM receipts""",
    }
    for invariant, query in INVARIANTS.items():
        (statement,) = [each for start, each in damage.items() if invariant.startswith(start)]
        async with world.db.transaction() as tx:
            await tx.execute(f"SAVEPOINT whole; {statement}")
            assert await tx.fetch(query), invariant
            await tx.execute("ROLLBACK TO whole")


async def test_a_credit_that_the_release_left_in_suspense_is_matched(released):
    merchant = await released.merchant()
    till, bank = await merchant.connect("kopokopo"), await banks.connect(merchant, "coop")
    posting = banks.coop_credit(bank, "CB1", "KOPO KOPO") | {"PostingDate": f"{now(bank):%Y-%m-%d}+03:00"}
    await banks.notify(bank, posting)
    await released.upgrade()

    await tell(till, settlement(till, "S1001", 12_000))

    assert (await credits_of(merchant), await merchant.open_reviews()) == ({"S1001": ["CB1"]}, [])


async def test_a_number_beside_another_providers_name_does_not_make_a_settlement_short(merchant, till, bank):
    gateway = await merchant.connect("flutterwave")
    await tell(till, settlement(till, "70001", 90_000))

    await credit(bank, "CB1", 400, "FLUTTERWAVE SETTLEMENT RV70001")
    await tell(gateway, settlement(gateway, "RV70001", 40_000))
    await credit(bank, "CB2", 900, "KOPO KOPO 70001")

    assert await credits_of(merchant) == {"70001": ["CB2"], "RV70001": ["CB1"]}
