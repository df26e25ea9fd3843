"""One payment is one extension, whatever is repeated or killed."""

import signal
from datetime import timedelta

import pytest

from risiti.app import working
from risiti.features.subscriptions.invariants import INVARIANTS
from tests.features.subscriptions.isp import DAY, end_of
from tests.support.forking import python
from tests.support.processes import environment

# The real `risiti worker`, which stops dead at the chosen step.
DOOMED_WORKER = """
import os, signal, sys
from importlib import import_module
from risiti.cli import main

module, name, when = import_module("risiti." + sys.argv[1]), sys.argv[2], sys.argv[3]
step = getattr(module, name)

async def fatal(*args):
    if when == "after":
        await step(*args)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(module, name, fatal)
sys.argv[1:] = ["worker"]
main()
"""
STEPS = [
    "features.subscriptions.loading load_subscribers after",
    "features.subscriptions.store save_subscribers after",
    "outbox finish_all after",
    "outbox.leases end before",  # The job has committed, and its worker has yet to say so.
]


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("step", STEPS)
async def test_four_notices_and_a_killed_worker_give_one_extension(world, merchant, isp, mpesa, step):
    subscription = await isp.subscriber(days_left=5)
    payment = await mpesa.pay(customer="AB102")
    for _ in range(2):
        await mpesa.call_back(payment, "UAA1000001")
        await mpesa.confirm("UAA1000001", 1000, payment["code"])
    await world.db.execute("UPDATE jobs SET run_at = run_at + '1 hour' WHERE kind <> 'subscription.settle'")

    doomed = await python("-c", DOOMED_WORKER, *step.split(), env=environment(**world.settings))
    assert await doomed.wait() == -signal.SIGKILL
    assert len(await isp.told("subscription.extended")) == (step == STEPS[-1])
    world.clock.advance(timedelta(minutes=1))  # Past the dead worker's leases.
    async with working(world.engine) as world.worker:
        await world.advance(seconds=5)
    world.worker = None

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription) + 30 * DAY, 0)
    assert len(await isp.told("subscription.extended")) == len(await isp.told("receipt.settled")) == 1


DAMAGE = {
    "A subscription's customer has paid": "UPDATE periods SET amount_minor = 5",
    "Each adjustment moved": "UPDATE adjustments SET amount_minor = 5",
    "An order for a subscription": "UPDATE orders SET customer_id = (SELECT max(id) FROM customers)",
    "A subscription lasts": "UPDATE subscriptions SET paid_until = paid_until - interval '1 day'",
    "No time was sold twice": "UPDATE periods SET starts_at = starts_at - interval '1 day'",
    "A subscription that is being served": "DELETE FROM jobs",
    "Each customer was told once": "DELETE FROM told_receipts",
}


async def test_each_invariant_catches_its_own_damage(world, isp):
    await isp.merchant.order("INV-1", subscription=(await isp.subscriber())["id"])
    await isp.pay(2000, "INV-1")
    await isp.merchant.customer("AB103")
    await isp.merchant.post(
        "/v1/adjustments", {"customer": "AB103", "amount_minor": 1, "currency": "KES", "reason": "-"}
    )

    for invariant, query in INVARIANTS.items():
        (damage,) = [statement for start, statement in DAMAGE.items() if invariant.startswith(start)]
        async with world.db.transaction() as tx:
            await tx.execute(f"SAVEPOINT whole; {damage}")
            assert await tx.fetch(query), invariant
            await tx.execute("ROLLBACK TO whole")
            assert not await tx.fetch(query), invariant
