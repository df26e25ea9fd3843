"""What the tests of money out share."""

from collections import Counter

from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends

SENDING = [name for name, rail in RAILS.items() if issubclass(rail, Sends)]
_BANK = {"bank_code": "058", "account": "0123456789", "name": "A SUPPLIER"}


def payout_form(connection, amount_minor=300_000, **more):
    destination = {"phone": "0700000004"} if connection.simulator.provider == "mpesa" else _BANK
    form = {"connection": connection.id, "amount_minor": amount_minor, "currency": connection.simulator.currency}
    return form | {"destination": destination} | more


async def pay_out(connection, amount_minor=300_000, **more):
    return await connection.merchant.post("/v1/payouts", payout_form(connection, amount_minor, **more))


async def paid_in(connection, amount_minor=100_000, **more):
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
