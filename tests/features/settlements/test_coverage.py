"""Which payments a settlement covered, and what it deducted."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from risiti.books.model import Settlement
from risiti.common.money import Money
from risiti.features.settlements import arithmetic, owed
from risiti.features.settlements.arithmetic import Due
from risiti.rails.notice import Movement
from risiti.rails.own_money import Covered, Deduction
from tests.support.own_money import attention, by_number, ledger, now, payment, settlement, tell, today

MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
PAYMENTS = [Due(name, name, MONDAY + timedelta(hours=hour), minor, minor // 100) for name, hour, minor in (
    ("A", 0, 10_000), ("B", 1, 20_000), ("C", 2, 40_000), ("D", 24, 80_000)
)]  # fmt: skip
REFUND = Due("R", "R", MONDAY + timedelta(hours=3), -5000, is_return=True)


def sent(amount_minor, **more):
    blank = dict.fromkeys(
        ("tenant_id", "id", "created_at", "connection_id", "kind", "key", "entry_id", "number", "route")
    )
    facts = {"destination": "bank", "currency": "KES", "occurred_at": MONDAY + timedelta(hours=30)}
    return Settlement(**blank, **facts, amount_minor=amount_minor, **more)


def names(verdict):
    groups = verdict.covered, verdict.netted, verdict.left_out
    return *("".join(each.number for each in group) for group in groups), verdict.unexplained_minor


@pytest.mark.parametrize(
    ("total", "expected"),
    [
        (sent(69_300), ("ABC", "", "", 0)),
        (sent(148_500), ("ABCD", "", "", 0)),
        (sent(64_300), ("ABC", "R", "", 0)),
        (sent(49_500), ("AC", "", "B", 0)),
        (sent(29_700), ("AB", "", "C", 0)),
        (sent(44_500), ("AC", "R", "B", 0)),
        (sent(44_500, gross_minor=50_000, deductions={"fees": 500, "other": 5000}), ("AC", "R", "B", 0)),
        (sent(69_250, deductions={"fees": 700, "duty": 50}), ("ABC", "", "", 0)),
        (sent(69_000, fee_minor=300), ("ABC", "", "", 0)),
        (sent(69_000), ("ABC", "", "", 300)),
        (sent(200_000), ("ABCD", "", "", -51_500)),
    ],
)
def test_a_bare_total_is_explained_by_whole_days_of_payments(total, expected):
    waiting = sorted([*PAYMENTS, REFUND], key=lambda each: each.occurred_at)
    assert names(arithmetic.of_total(total, waiting, UTC)) == expected


def test_of_equal_payments_it_names_all_that_it_may_be_short_by():
    equal = [replace(PAYMENTS[0], number=name) for name in "XYZ"]
    for verdict in (arithmetic.of_total(sent(19_800), equal, UTC), arithmetic.of_listed(sent(19_800), equal, [], UTC)):
        assert verdict.suspects == equal
        assert verdict.unexplained_minor + sum(each.net_minor for each in verdict.left_out) == 9900


def test_a_stated_refund_that_is_not_booked_is_unexplained():
    short = sent(62_300, deductions={"refunds": 7000})
    assert names(arithmetic.of_listed(short, PAYMENTS[:3], [REFUND], UTC)) == ("ABC", "R", "", 2000)


@pytest.mark.parametrize("covers", [["P1", "P2", "P3"], ["P1", "P3"], None])
async def test_one_that_is_short_by_a_payment_names_it_until_the_next_pays_it(world, merchant, paystack, covers):
    await tell(paystack, *(payment(paystack, f"P{n}", n * n * 10_000, 100) for n in (1, 2, 3)))
    await tell(paystack, settlement(paystack, "S1001", 99_800, covers))

    short, (item,) = (await by_number(merchant))["S1001"], await attention(merchant)
    assert (short["status"], short["short_minor"], item["kind"]) == ("short", 39_900, "settlement.short")
    assert [each["number"] for each in short["coverage"]["missing"]] == ["P2"]
    assert "P2 (KES 400.00)" in item["summary"]
    assert {each["number"] for each in await merchant.all(f"settlements/{short['id']}/receipts")} == {"P1", "P3"}
    assert await owed.unsettled(world.db, merchant.tenant.id, paystack.id) == {"KES": owed.Unsettled(1, 39_900)}

    await tell(paystack, payment(paystack, "P4", 7000))
    await tell(paystack, settlement(paystack, "S1002", 46_900, covers and ["P2", "P4"]))

    assert [each["status"] for each in await merchant.all("settlements")] == ["in_transit"] * 2
    assert (await attention(merchant), await owed.unsettled(world.db, merchant.tenant.id, paystack.id)) == ([], {})
    assert "provider" not in await ledger(merchant)


@pytest.mark.parametrize("how", ["leave_out", "short_by"])
@pytest.mark.parametrize("provider", ["paystack", "flutterwave", "monnify"])
async def test_each_gateways_short_settlement_names_the_payment(world, merchant, provider, how):
    gateway = await merchant.connect(provider)
    for minor in (100_000, 250_000, 700_000):
        await gateway.pay(minor)
        gateway.simulator.approve(gateway.charges[-1])
    await world.until_idle()
    (unpaid,) = [each for each in await merchant.all("receipts") if each["amount_minor"] == 250_000]

    gateway.simulator.settle(gateway.account, **{how: [gateway.money[1].number]})
    await merchant.post(f"/v1/connections/{gateway.id}/reconcile", {})
    await world.until_idle()

    (short,), (item,) = await merchant.all("settlements"), await attention(merchant)
    assert [each["receipt"] for each in short["coverage"]["missing"]] == [unpaid["id"]]
    assert short["short_minor"] == (await ledger(merchant))["provider"] == gateway.money[1].net_minor
    assert unpaid["number"] in item["summary"]


async def test_nothing_is_deducted_twice_even_after_a_write_off(world, merchant, paystack):
    await tell(paystack, payment(paystack, "P1", 10_000, 150), payment(paystack, "P2", 20_000))
    covers = [Covered(("gate:P1",), "P1", 10_000, 9850), Covered(("gate:P2",), "P2", 20_000, 19_700)]
    deductions = Deduction("fees", 450), Deduction("duty", 50), Deduction("refunds", 4000)
    report = settlement(paystack, "S1001", 25_500, covers, deductions=deductions)
    await tell(paystack, report, report, payment(paystack, "P2", 20_000, 300))
    short = (await by_number(merchant))["S1001"]
    assert (short["charged_minor"], short["unexplained_minor"], (await ledger(merchant))["fees"]) == (50, 4000, 500)

    await merchant.post(f"/v1/settlements/{short['id']}/accept", {"reason": "Nobody knows"})
    assert "provider" not in await ledger(merchant)
    refund = {"leg": "reversal", "reverses": ("gate:P1",), "occurred_at": report.occurred_at}
    await tell(paystack, Movement(keys=("gate:R1",), amount=Money(4000, "KES"), **refund))
    await world.advance(hours=2)

    books = await ledger(merchant)
    assert (books["fees"], "provider" in books) == (500, False)
    assert (await by_number(merchant))["S1001"]["coverage"]["netted_minor"] == 4000


async def test_a_listed_payment_that_the_books_lack_is_pulled(world, merchant):
    monnify = await merchant.connect("monnify")
    monnify.simulator.plan.drop = 1
    await monnify.pay()
    monnify.simulator.approve(monnify.charges[0])
    await world.db.execute("DELETE FROM jobs")  # Or a poll would find it first.
    await world.until_idle()
    assert await merchant.all("receipts") == []
    monnify.simulator.plan.drop = 0
    world.clock.advance(timedelta(minutes=5))

    monnify.simulator.settle(monnify.account)
    await world.until_idle()

    (settled,), (receipt,) = await merchant.all("settlements"), await merchant.all("receipts")
    assert (receipt["route"], settled["coverage"]["payments"], settled["is_in_question"]) == ("listing", 1, False)
    assert "provider" not in await ledger(merchant)


async def test_a_payment_from_before_the_books_is_not_missed_but_a_later_one_is(world, merchant, paystack):
    old = Covered(("gate:P0",), "P0", occurred_at=now(paystack) - timedelta(days=1))
    new = Covered(("gate:P9",), "P9", occurred_at=now(paystack))
    await tell(paystack, payment(paystack, "P1", 10_000))
    await tell(paystack, settlement(paystack, "S1001", 30_000, [old, "P1"]), settlement(paystack, "S1002", 500, [new]))
    await world.advance(minutes=11)

    (item,) = await attention(merchant)
    assert (item["kind"], item["summary"].endswith("the books lack: P9.")) == ("settlement.unexplained", True)
    assert (await owed.unsettled(world.db, merchant.tenant.id, paystack.id))["KES"].earlier_minor == 20_000

    await merchant.post("/v1/settlements/confirm-all")
    assert await blocking(merchant, paystack) == [item["subject"]]
    await merchant.post(f"/v1/settlements/{item['subject']}/accept", {"reason": "It was another shop's"})
    assert await blocking(merchant, paystack) == []


async def blocking(merchant, connection):
    month = await merchant.get(f"/v1/months/{today(connection):%Y-%m}")
    return [id for each in month["blockers"] if each["kind"] == "settlements" for id in each["subjects"]]


async def test_payments_that_no_settlement_pays_for_are_overdue(world, merchant, paystack, mpesa):
    await mpesa.confirm("UAA1000001", 100, "NOBODY")
    await tell(paystack, payment(paystack, "P1", 10_000))
    await tell(paystack, settlement(paystack, "S1001", 10_000, ["P1"]))
    await tell(paystack, settlement(paystack, "S1001", 10_000, state="failed"))
    start = now(paystack)
    world.worker.stop()
    world.clock.advance(timedelta(days=13))

    (item,) = await attention(merchant)
    assert (item["kind"], item["subject"], "P1" in item["summary"]) == ("settlement.overdue", paystack.id, True)
    for until, items in ((now(paystack), 0), (start - timedelta(days=1), 1)):
        form = {"connection": paystack.id, "until": until.isoformat(), "reason": "Paid to the balance"}
        assert (await merchant.post("/v1/settlements/mark-settled", form))["count"] == 1
        assert len(await attention(merchant)) == items
