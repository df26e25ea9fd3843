"""What the tests of money out share."""

from collections import Counter

from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends

SENDING = [name for name, rail in RAILS.items() if issubclass(rail, Sends)]


def payout_form(connection, amount_minor=None, **more):
    simulator = connection.simulator
    amount_minor = 3 * simulator.amount_minor if amount_minor is None else amount_minor
    form = {"connection": connection.id, "amount_minor": amount_minor, "currency": simulator.currency}
    return form | {"destination": dict(simulator.destination)} | more


async def pay_out(connection, amount_minor=None, **more):
    return await connection.merchant.post("/v1/payouts", payout_form(connection, amount_minor, **more))


async def paid_in(connection, amount_minor=None, **more):
    """The receipt of a payment made through the simulator."""
    payment = await connection.pay(amount_minor, **more)
    connection.simulator.approve(connection.charges[-1])
    await connection.merchant.becomes("payments", payment, "completed")
    (receipt,) = await connection.merchant.all("receipts", payment=payment["id"])
    return receipt


async def wait_out(world, rounds=8, seconds=25):
    """Lets the chase run for a few minutes."""
    for _ in range(rounds):
        await world.advance(seconds=seconds)


async def assert_books_agree(connection):
    booked = [each for each in await connection.merchant.all("receipts") if each["connection"] == connection.id]
    assert Counter((each["direction"], each["amount_minor"]) for each in booked) == Counter(
        (moved.direction, moved.amount_minor) for moved in connection.money
    )
