"""Giving a transfer's one-time password, and having it sent again. The rules are in `books/rules/payout_otps.py`."""

from typing import Annotated

from risiti.books.model import Payout
from risiti.books.rules import payout_otps
from risiti.common.fields import Form, line
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.payouts import credit, payouts, send
from risiti.features.payouts.destinations import sender
from risiti.infra import audit
from risiti.rails.calls import ProviderError
from risiti.rails.sending import NeverReceived
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller


class OneTimePassword(Form):
    otp: Annotated[str, line(20)]


async def submit(engine: Engine, caller: Caller, id: str, otp: str) -> Payout:
    payout, connection = await _waiting(engine, caller, id)
    if not caller.tenant.may_send:
        raise Conflict("Sending is on hold after a restore. Ask whoever runs this server.", code="sends-held")
    if await credit.is_gone(engine.db, payout):
        raise Conflict(f"{credit.GONE.message} Cancel it.", code="too-little-credit")
    transfer = await send.transfer_of(engine, payout)
    await payouts.step(engine.books, caller.actor, id, payout_otps.about_to_give)
    try:
        notices = await sender(connection).submit_otp(transfer, otp)
    except ProviderError as error:
        # This try, or an earlier one whose reply was lost, may have been accepted. Then the money is on its way.
        is_answered = await ask_if_possible(engine, connection, payout)
        if not (payout := await payouts.get(engine.db, caller.tenant.id, id)).needs_otp:
            return payout
        is_refused = error.failure.kind in ("config", "decline")
        if error.failure.kind == "provider" or (is_refused and is_answered):
            await payouts.step(engine.books, caller.actor, id, payout_otps.not_taken)
        if is_refused:
            raise Invalid("otp", f"was refused: {error}") from None
        raise BadGateway(f"{connection.rail.title} did not confirm the password: {error}") from None
    engine.db.last_step()
    await send.record(engine, connection, payout, notices)
    return await payouts.get(engine.db, caller.tenant.id, id)


async def resend(engine: Engine, caller: Caller, id: str) -> Payout:
    """The provider sends it to the holder of the account, as it did the first."""
    payout, connection = await _waiting(engine, caller, id)
    try:
        await sender(connection).resend_otp(await send.transfer_of(engine, payout))
    except ProviderError as error:
        await ask_if_possible(engine, connection, payout)  # The transfer may have lapsed, or been approved elsewhere.
        payout_otps.require_waiting(await payouts.get(engine.db, caller.tenant.id, id))
        raise BadGateway(f"{connection.rail.title} did not confirm that it sent the password again: {error}") from None
    engine.db.last_step()
    async with engine.db.transaction() as tx:
        await audit.write(tx, caller.actor, engine.clock.now(), id, "password sent again")
    return payout


async def _waiting(engine: Engine, caller: Caller, id: str) -> tuple[Payout, Connection]:
    caller.require_payouts()
    engine.db.step_by_step()
    payout = await payouts.get(engine.db, caller.tenant.id, id)
    payout_otps.require_waiting(payout)
    return payout, await engine.connections.get(caller.tenant, payout.connection_id)


async def ask_if_possible(engine: Engine, connection: Connection, payout: Payout) -> bool:
    """Books what the provider says of the payout. False if it said nothing."""
    try:
        return await send.ask(engine, connection, payout, await send.transfer_of(engine, payout))
    except (ProviderError, NeverReceived):
        return False
