"""The schema refuses what it can, and `risiti verify` names the rest."""

import json

import asyncpg
import pytest

from risiti.books.store.invariants import INVARIANTS


@pytest.fixture
async def paid(world, merchant, mpesa):
    paystack = await merchant.connect("paystack")
    await paystack.simulator.deposit(paystack.account, 50_000, "NOBODY")
    await world.until_idle()
    await merchant.post("/v1/refunds", {"receipt": (await merchant.all("receipts"))[0]["id"], "amount_minor": 20_000})
    await world.until_idle()
    await merchant.customer("AB102")
    await mpesa.call_back(await mpesa.pay(order="A-1"), "UAA1000001")
    await mpesa.pay(order="A-2")
    await mpesa.confirm("UAA1000002", 300, "NOBODY")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE entries SET amount_minor = 1",
        "DELETE FROM entries",
        "TRUNCATE audit",
        "UPDATE audit SET actor = 'nobody'",
        "UPDATE payments SET status = 'failed' WHERE status = 'completed'",
        "UPDATE orders SET status = 'pending' WHERE status = 'paid'",
        "INSERT INTO receipt_keys SELECT * FROM receipt_keys",
        "INSERT INTO receipt_keys SELECT tenant_id, leg, 'mpesa:OTHER' || id, id, true FROM receipts",
    ],
)
async def test_the_schema_refuses(world, paid, statement):
    with pytest.raises((asyncpg.RaiseError, asyncpg.IntegrityConstraintViolationError)):
        await world.db.execute(statement)


def _entry(debit, credit, receipt="receipt_id", cause="NULL"):
    return f"""INSERT INTO entries
               SELECT tenant_id, 'ent_x', {debit}, {credit}, 5, currency, memo, {receipt}, {cause}, now()
               FROM entries ORDER BY id LIMIT 1"""


DAMAGE = {
    "Each receipt moved": _entry("'cash'", "'sales'"),
    "Only a receipt, a": _entry("'cash'", "'sales'", "NULL"),
    "No account has given back": _entry("'others'", "'sales'"),
    "Each receipt has a key": "DELETE FROM receipt_keys",
    "No two receipts share": "UPDATE receipts SET network_code = 'SAME'",
    "No money is booked": "UPDATE reviews SET kind = 'booked_twice'",
    "Each receipt was booked": "DELETE FROM notices",
    "Money in suspense": "UPDATE reviews SET status = 'resolved'",
    "An order's paid_minor": "UPDATE orders SET paid_minor = 7 WHERE status = 'processing'",
    "An order names each": "UPDATE orders SET receipts = '{}'",
    "An order's from_credit_minor": "UPDATE orders SET from_credit_minor = 7",
    "Each corrected amount": "UPDATE orders SET times_reopened = 1",
    "An order is paid": "UPDATE orders SET status = 'paid'",
    "An order is processing": "UPDATE orders SET status = 'pending' WHERE status = 'processing'",
    "A completed payment has": "UPDATE receipts SET payment_id = NULL",
    "An open payout": _entry("'reserved'", "'fees'", "NULL", "(SELECT min(id) FROM payouts)"),
    "A paid payout": "UPDATE receipts SET payout_id = NULL",
    "A payout from a credit": """UPDATE payouts SET kind = 'payout', refund_of = NULL, destination = '{}',
                                 customer_id = (SELECT min(id) FROM customers)""",
    "A receipt's reversed_minor": "UPDATE receipts SET reverses_id = NULL",
    "Reversed money": "UPDATE receipts SET reversed_minor = amount_minor",
    "Each receipt, completed": "UPDATE events SET type = 'order.paid'",
    "The audit trail explains": "UPDATE payments SET status = 'abandoned' WHERE status = 'processing'",
}


async def test_each_invariant_catches_its_own_damage(world, paid):
    for invariant, query in INVARIANTS.items():
        (damage,) = [statement for start, statement in DAMAGE.items() if invariant.startswith(start)]
        async with world.db.transaction() as tx:
            assert not await tx.fetch(query), invariant
            await tx.execute("SAVEPOINT whole")
            await tx.execute(damage)
            assert await tx.fetch(query), invariant
            await tx.execute("ROLLBACK TO whole")


async def test_the_command_names_the_row_and_exits_with_1(world, merchant, paid):
    assert (await world.command("verify"))[0] == 0
    world.books_must_verify = False
    await world.db.execute(DAMAGE["Money in suspense"] + " WHERE currency = 'KES'")

    status, out, _ = await world.command("verify", "--json")

    (receipt,) = await merchant.all("receipts", number="uaa1000002")
    assert status == 1
    assert [each["examples"] for each in json.loads(out)["invariants"] if each["broken"]] == [
        [f"{merchant.tenant.id}/{receipt['id']}"]
    ]
