"""Sends one message: by each SMS channel in turn, then by email, until one accepts it.

No gateway deduplicates. So each try is written down before it is made, and a medium is left alone once it may have
carried the message.
"""

from collections.abc import Sequence
from datetime import timedelta
from zoneinfo import ZoneInfo

from risiti.common.daytime import next_daytime
from risiti.engine import Engine
from risiti.errors import SecretLost
from risiti.features.messages import alerts, channels, told
from risiti.features.messages.gateways.gateway import Letter
from risiti.features.messages.messages import Status, Try
from risiti.infra.db import Database, Row, Sql, one
from risiti.outbox import GiveUp, Job, Later, Retry, require_lease
from risiti.tenants import evidence, tenants
from risiti.tenants.vault import LOST

# About a day in all, which leaves time to top up credit or fix a key.
BACKOFF = (5, 30, 120, 300, 900, 1800, 3600, 3600, 7200, 14400, 28800, 28800)
# A worker that died in mid-try may have sent nothing, so the first death earns one more try. The second does not.
_DEATHS = 2
_BEHIND = {"sending": timedelta(seconds=1), "waiting": timedelta(seconds=10)}
_ADDRESS = {"sms": "phone", "email": "email"}


async def send(engine: Engine, job: Job) -> str:
    db, clock = engine.db, engine.clock
    message = await one(db, "message", "messages", job.tenant_id, job.payload["message"])
    history = [Try.model_validate(each) for each in message["history"]]
    if message["status"] in ("sent", "withdrawn"):
        return f"Already {message['status']}."
    if ahead := await _statuses_ahead(db, message):
        raise Later(clock.now() + max(_BEHIND[status] for status in ahead))
    if await _is_stale(db, message):
        await _commit(db, job, "withdrawn", history)
        return "Withdrawn: it is no longer true, or no longer news."
    tenant, now = await tenants.get(db, job.tenant_id), clock.now()
    if message["can_wait"] and (at := next_daytime(now, ZoneInfo(tenant.time_zone), message["paid_until"])) > now:
        raise Later(at)
    usable = [
        channel
        for channel in await channels.in_order(db, tenant.id, clock.now())
        if message[_ADDRESS[channel["medium"]]] and channel["id"] != message["avoid_channel"]
    ]
    for channel in usable:
        if _is_spent(channel["medium"], history) or channel["sealed"] == LOST:
            continue
        started = Try(at=clock.now(), channel=channel["id"], medium=channel["medium"], result="started")
        if not await _commit(db, job, "sending", [*history, started]):
            return "Already withdrawn."
        to = message[_ADDRESS[channel["medium"]]]
        letter = Letter(message["id"], to, message["subject"], message["text"], message["created_at"])
        outcome = await channels.send(engine, tenant, channel, letter)
        history.append(started.model_copy(update={"result": outcome.result, "detail": outcome.detail}))
        async with db.transaction() as tx:
            await _save(tx, job, "sent" if outcome.result == "sent" else "waiting", history)
            await channels.observe(tx, channel, outcome, clock.now())
            if not outcome.healthy and message["kind"] != "alert":  # An alert that fails raises no other.
                await evidence.failed(tx, tenant.id, channel["id"], clock.now(), outcome.result)
                if not channel["failed_at"]:
                    await alerts.look_now(tx, tenant.id, clock.now())
        if outcome.result == "sent":
            return f"Sent by {channel['medium']} through {channel['name']}."
    return await _fall_short(db, job, usable, history)


async def _fall_short(db: Database, job: Job, usable: Sequence[Row], history: Sequence[Try]) -> str:
    reason = f"Last try: {history[-1].detail or history[-1].result}" if history else ""
    hopeful = [channel for channel in usable if not _is_spent(channel["medium"], history)]
    if hopeful and all(channel["sealed"] == LOST for channel in hopeful):
        raise SecretLost(hopeful[0]["id"])
    if hopeful and job.failures < len(BACKOFF):
        raise Retry(reason)
    uncertain = any(each.result in ("unknown", "started") for each in history)
    await _commit(db, job, "uncertain" if uncertain else "failed", history)
    if hopeful:
        raise GiveUp(reason)
    return f"It may have been sent. {reason}" if uncertain else f"No channel reaches them. {reason}".strip()


def _is_spent(medium: str, history: Sequence[Try]) -> bool:
    """It refused this person, or may have reached them."""
    results = [each.result for each in history if each.medium == medium]
    return "recipient" in results or "unknown" in results or results.count("started") >= _DEATHS


async def _is_stale(db: Sql, message: Row) -> bool:
    """Someone who has just paid must not be told to pay, nor anyone be thanked for money that is not theirs now."""
    if message["kind"] == "receipt_update":  # One that has become untrue is withdrawn by the job that replaces it.
        return False
    if message["kind"] == "receipt":
        return not await db.fetchval(
            """SELECT customer_id = $3 AND merged_into IS NULL AND reversed_minor < amount_minor
                      AND amount_minor = coalesce($4, amount_minor)
               FROM receipts WHERE tenant_id = $1 AND id = $2""",
            *(message["tenant_id"], message["about_id"], message["customer_id"], message["received_minor"]),
        )
    if message["subscription_id"] is None:
        return False
    tenant_id, says = message["tenant_id"], told.by(message)
    line = (await told.lines_of(db, tenant_id, message["customer_id"]))[message["subscription_id"]]
    if line.status == "suspended" or not says.holds(line) or (line.status == "cancelled" and says.due_minor):
        return True
    if message["can_wait"] and await _is_asked_again(db, message):
        return True
    if message["kind"] != "update" or message["status"] != "waiting":
        return False
    # A change that was undone before the customer heard of it leaves nothing to tell.
    heard = await told.last(db, tenant_id, line.id, sent_only=True)
    return heard is not None and heard.gave_end and heard.holds(line) and says.due_minor in (None, heard.due_minor)


async def _is_asked_again(db: Sql, message: Row) -> bool:
    """Of the messages that gather overnight to ask for one line's sum, only the last is sent."""
    return bool(
        await db.fetchval(
            """SELECT true FROM messages WHERE tenant_id = $1 AND subscription_id = $2 AND serial > $3
                   AND can_wait AND status NOT IN ('withdrawn', 'failed') LIMIT 1""",
            *(message["tenant_id"], message["subscription_id"], message["serial"]),
        )
    )


async def _statuses_ahead(db: Sql, message: Row) -> set[str]:
    """Of the line's earlier messages that must leave first, so that the last one that the customer reads is true.

    Nothing may overtake the news that the line has ended. An update also follows whatever is under way, and any
    receipt, since that is sent even if its end date is out of date.
    """
    if message["subscription_id"] is None:
        return set()
    rows = await db.fetch(
        """SELECT status FROM messages WHERE tenant_id = $1 AND subscription_id = $2 AND serial < $3 AND (
               status = 'sending' AND (says_ended OR $4)
               OR status = 'waiting' AND kind IN ('receipt', 'receipt_update') AND $4)""",
        *(message["tenant_id"], message["subscription_id"], message["serial"], message["kind"] == "update"),
    )
    return {status for (status,) in rows}


async def _commit(db: Database, job: Job, status: Status, history: Sequence[Try]) -> bool:
    async with db.transaction() as tx:
        return await _save(tx, job, status, history)


async def _save(tx: Sql, job: Job, status: Status, history: Sequence[Try]) -> bool:
    """False if the message has been withdrawn meanwhile."""
    is_saved = await tx.fetchval(
        """UPDATE messages SET status = $3, history = $4
           WHERE tenant_id = $1 AND id = $2 AND status <> 'withdrawn' RETURNING true""",
        *(job.tenant_id, job.payload["message"], status, history),
    )
    await require_lease(tx, job)  # A worker that outlived its lease must not send beside its successor.
    return bool(is_saved)
