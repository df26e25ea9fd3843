"""A jump in M-Pesa's running balance starts a pull, and does nothing else."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from risiti.features.intake import running_balance
from risiti.features.reconciliation.gaps import Move, first_gap

START = datetime(2026, 3, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    ("moves", "gap_at"),
    [
        ([(0, 100, 100), (1, 100, 200), (2, 50, 250)], None),
        ([(0, 100, 100), (1, 100, 200), (5, 50, 350)], 1),
        ([(0, 100, 300), (0, 100, 100), (0, 100, 200)], None),
        ([(0, 100, 300), (0, 100, 100)], 0),
        ([(0, 100, 900), (5, 100, 100)], None),
        ([(0, 100, 100), (2, 70, None), (5, 100, 270)], None),
        ([(0, 100, 900), (2, -500, None), (5, 100, 600)], 0),
        ([(0, 100, 100), (0, 100, None), (0, 100, 300), (0, 100, 500)], 0),
    ],
    ids=["whole", "lost", "one second", "lost in a second", "swept", "pulled", "behind a payout", "one of two found"],
)
def test_only_a_rise_that_nothing_booked_explains_is_a_gap(moves, gap_at):
    moves = [Move(START + timedelta(seconds=at), *rest) for at, *rest in moves]
    for arrived in (moves, moves[::-1]):
        assert first_gap(arrived, START) == (None if gap_at is None else START + timedelta(seconds=gap_at))


async def test_a_lost_callback_is_found_in_seconds_and_pulls_are_bounded(world, merchant, mpesa):
    simulator, customer = mpesa.simulator, await merchant.customer("AB102")

    async def pay(*, lost=False):
        simulator.plan.drop = int(lost)
        await simulator.deposit(mpesa.account, 100_000, "AB102")

    async def pulls():
        await world.advance(seconds=3)
        return len(await merchant.all("reports"))

    late, courier = [], simulator.courier
    simulator.courier = late.append
    for _ in range(4):
        await pay()
    simulator.courier = courier
    await asyncio.gather(*map(simulator.send, late[::-1]))
    assert await pulls() == 0
    assert len(await merchant.all("jobs", kind=running_balance.CHECK_JOB)) < 4

    await pay(lost=True)
    await pay()
    assert (await pulls(), await merchant.credit(customer)) == (1, 600_000)

    # A balance that no payment stands behind, seen by processes that know nothing of each other.
    for number in range(1, 4):
        running_balance._last_queued.clear()
        figure = f"{number}000000.00"
        await mpesa.confirm(f"UAA100000{number}", 10, "AB102", at=world.clock.now(), OrgAccountBalance=figure)
        assert await pulls() == 1
    await world.advance(minutes=1)
    await world.advance(minutes=5)
    assert (await pulls(), await merchant.credit(customer)) == (2, 603_000)
