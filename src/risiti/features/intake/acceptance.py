"""What an accepted webhook shows about its connection. It is written down once a second at most."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import ONCE
from risiti.common.batching import batched
from risiti.engine import Engine
from risiti.features.intake import running_balance
from risiti.infra.audit import Actor
from risiti.infra.db import insert_together
from risiti.outbox import NewJob
from risiti.outbox.jobs import queued
from risiti.rails.listing import Lists
from risiti.rails.notice import Enquiry, Notice
from risiti.rails.rail import Webhook
from risiti.tenants import evidence
from risiti.tenants.connection import Connection


class _Accepted(NamedTuple):
    connection: Connection
    is_evidence: bool
    balance_check: NewJob | None


async def note(engine: Engine, connection: Connection, webhook: Webhook, notice: Notice) -> None:
    """Call it after the notice's commit."""
    now = engine.clock.now()
    is_evidence = _shows_that_money_is_heard(connection, webhook, notice) and evidence.take_turn(connection.id, now)
    balance_check = running_balance.check_after(connection, notice, now)
    if is_evidence or balance_check:
        await _write(engine, _Accepted(connection, is_evidence, balance_check))


def _shows_that_money_is_heard(connection: Connection, webhook: Webhook, notice: Notice) -> bool:
    if isinstance(notice.says, Enquiry):  # Some banks sign no enquiry, so one proves nothing about their notices.
        return False
    # A prompt or a payout carries its own callback URL, which works even if the paybill or till was never registered.
    is_at_own_url = (webhook.topic, webhook.attempt_id) == (connection.rail.webhook_topic, None)
    return is_at_own_url or connection.rail.credentials.business_number() is None


@batched
async def _write(engine: Engine, accepted: list[_Accepted]) -> list[None]:
    """Evidence ends any run of refusals, whose money is still unbooked. Where no pull can find it, a person must."""
    working = {each.connection.id: each.connection for each in accepted if each.is_evidence}
    unlisted = [(each.tenant.id, id) for id, each in working.items() if not isinstance(each.rail, Lists)]
    # The review comes first, so that a crash cannot clear the refusals and leave nobody told.
    for id, since in (await evidence.failing_since(engine.db, unlisted)).items():
        await _ask_for_statement(engine, working[id], since)
    now = engine.clock.now()
    await insert_together(
        engine.db,
        evidence.noted(evidence.Success(each.tenant.id, id, now) for id, each in working.items()),
        queued([each.balance_check for each in accepted if each.balance_check]),
    )
    return [None] * len(accepted)


async def _ask_for_statement(engine: Engine, connection: Connection, since: datetime) -> None:
    tenant = connection.tenant
    subject = f"{connection.id}:refused:{since.isoformat()}"
    summary = (
        f"Reports to {connection.name} are accepted again, but were refused from "
        f"{since.astimezone(ZoneInfo(tenant.time_zone)):%-d %b %Y, %H:%M}, so money paid then may not be booked. "
        "Import a statement from then on, and dismiss this."
    )
    await engine.books.change(
        Actor.engine(tenant.id),
        LoadPlan(locks={subject}),
        lambda unit: unit.open_review("reconciliation_gap", subject, summary, None, ONCE),
    )
