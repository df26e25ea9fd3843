"""After a restore, a payment that looks new may be the retry of one that was paid after the backup."""

from contextlib import suppress

from pydantic_core import to_json

from risiti.books.received import ReceivedNotice
from risiti.engine import Engine
from risiti.features.intake import intake
from risiti.infra.audit import Actor
from risiti.rails.calls import ProviderError
from risiti.rails.collecting import Attempt, Collects
from risiti.rails.notice import Movement, Notice
from risiti.tenants.connection import Connection


async def claim_earlier_money(engine: Engine, connection: Connection, rail: Collects, attempt: Attempt) -> None:
    """The first try had the same reference or code. If it was paid, that ends this payment and nobody pays again."""
    if rail.can_query(attempt):
        with suppress(ProviderError):  # The shop must go on selling, and a later notice finds the payment anyway.
            paid = [notice for notice in await rail.query(attempt) if isinstance(notice.says, Movement)]
            await intake.record_answers(engine, connection, paid, attempt.id)
    elif attempt.code:
        await _claim_receipts(engine, connection, attempt)


async def _claim_receipts(engine: Engine, connection: Connection, attempt: Attempt) -> None:
    """A prompt cannot be asked about before it is sent. But a pull may have booked its money, under its code."""
    tenant = connection.tenant
    for receipt in await engine.db.fetch(
        """SELECT id, route, ARRAY (SELECT key FROM receipt_keys
                                    WHERE tenant_id = $1 AND receipt_id = receipts.id AND leg = 'in') AS keys
           FROM receipts
           WHERE tenant_id = $1 AND occurred_at >= $2::timestamptz - interval '1 day' AND upper(account_reference) = $3
             AND (amount_minor, currency) = ($4, $5) AND leg = 'in' AND payment_id IS NULL AND merged_into IS NULL""",
        *(tenant.id, tenant.lost_since, attempt.code, attempt.amount.minor, attempt.amount.currency),
    ):
        money = Movement(keys=tuple(receipt["keys"]), amount=attempt.amount, account_reference=attempt.code)
        received = ReceivedNotice(
            notice=Notice("earlier_receipt", to_json({"receipt": receipt["id"]}), money),
            actor=Actor.engine(tenant.id),
            route=receipt["route"],
            connection_id=connection.id,
            attempt_id=attempt.id,
        )
        await engine.books.record([received])
