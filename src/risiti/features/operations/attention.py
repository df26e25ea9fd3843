"""The one list of what needs a person. The console, the API, alerts and `risiti tenant list` all read it."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from risiti.common.counts import counted
from risiti.features.access import attention as access
from risiti.features.access.mikrotik import attention as mikrotik
from risiti.features.balances import attention as balances
from risiti.features.connections import attention as connections
from risiti.features.messages import attention as messages
from risiti.features.messages.messages import SEND_JOB
from risiti.features.payouts import attention as payouts
from risiti.features.reconciliation import attention as reconciliation
from risiti.features.reports import lists, tasks
from risiti.features.reviews import attention as reviews
from risiti.features.settlements import attention as settlements
from risiti.features.subscriptions import attention as subscriptions
from risiti.features.webhooks import attention as webhooks
from risiti.infra.db import Paging, Sql
from risiti.outbox import failures
from risiti.tenants.attention import KINDS, MOST, Item

_HEALTH = "/console/health"
_NAMES_SHOWN = 3
# Each table that holds a secret, with the SQL for a row's name, and its pages under the set-up.
_HOLD_SECRETS = {
    "connections": ("name", "connections"),
    "endpoints": ("'an endpoint'", "endpoints"),
    "channels": ("name", "messages/channels"),
    "routers": ("name", "routers"),
    "mikrotik_routers": ("name", "mikrotik-routers"),
    "radius_databases": ("'the RADIUS database'", "radius-databases"),
}
_LOST = " UNION ALL ".join(
    f"""SELECT id, {name} AS name, '{pages}' AS pages, created_at FROM {table}
        WHERE tenant_id = $1 AND enabled AND sealed = ''"""
    for table, (name, pages) in _HOLD_SECRETS.items()
)


async def _lost_secrets(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        f"""SELECT *, greatest(created_at, (SELECT max(created_at) FROM audit
                WHERE tenant_id = $1 AND subject_id = lost.id)) AS since FROM ({_LOST}) AS lost""",
        tenant_id,
    ):
        yield Item(
            kind="secret.lost",
            subject=row["id"],
            since=row["since"],
            summary=f"The secret of {row['name']} was lost with this server's key, so its work is waiting.",
            advice="An owner must set it again.",
            link=f"/console/setup/{row['pages']}/{row['id']}",
        )


async def _second_factors(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT staff.id, email, coalesce(factor.created_at, staff.created_at) AS since, waits_until
           FROM staff JOIN tenants ON tenants.id = staff.tenant_id
           LEFT JOIN second_factors AS factor ON (factor.tenant_id, factor.id) = ($1, staff.id)
           WHERE staff.tenant_id = $1 AND mode = 'live' AND role = 'owner' AND password_hash IS NOT NULL
             AND (factor.id IS NULL OR waits_until > $2)""",
        *(tenant_id, now),
    ):
        if row["waits_until"]:
            kind, summary = "second_factor.new", "has a new authenticator app, which can approve payouts after a day."
            advice = "Ask whether they set it up. If not, their password is stolen: reset their two-step sign-in."
        else:
            kind, summary = "second_factor.missing", "is an owner, and only a password guards their account."
            advice = "Send them a password link, so that they set up two-step sign-in."
        yield Item(
            kind=kind,
            subject=row["id"],
            since=row["since"],
            summary=f"{row['email']} {summary}",
            advice=advice,
            link=f"/console/setup/staff/{row['id']}",
        )


async def _failed_jobs(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for kind, gave_up, outlook, advice in (
        ("jobs.dead", True, "will not be tried again", "Mend the cause, then retry them under Health."),
        ("jobs.failing", False, "will be tried again", "See why under Health."),
    ):
        if not (jobs := (await tasks.failed(db, tenant_id, Paging(MOST), gave_up=gave_up)).data):
            continue
        names = sorted((await lists.names(db, tenant_id, (job.customer for job in jobs))).values())
        others = " and others" if len(names) > _NAMES_SHOWN else ""
        affected = f" This affects {', '.join(names[:_NAMES_SHOWN])}{others}." if names else ""
        # Not an alert's own job, or each alert that cannot be sent would raise the next.
        news = [job.finished_at for job in jobs if job.finished_at and (job.kind, job.lane) != (SEND_JOB, "alert")]
        yield Item(
            kind=kind,
            subject=tenant_id,
            since=min(job.since for job in jobs),
            worse_at=max(news, default=None),
            is_alerting=bool(news),
            summary=f"{counted(len(jobs), 'task', most=MOST)} failed, and {outlook}.{affected}",
            advice=advice,
            link=f"{_HEALTH}#tasks",
        )


async def _server(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    (tenant,) = await db.fetch("SELECT held_since, created_at FROM tenants WHERE id = $1", tenant_id)
    if tenant["held_since"]:
        yield Item(
            kind="payouts.held",
            subject=tenant_id,
            since=tenant["held_since"],
            summary="Payouts and refunds have been on hold since the books were restored from a backup.",
            advice="Whoever runs this server frees them with “risiti hold release”.",
            link="/console/payouts",
        )
    if since := await failures.no_worker_since(db, now, if_never=tenant["created_at"]):
        yield Item(
            kind="worker.stopped",
            subject=tenant_id,
            since=since,
            summary="Background work has stopped. Money is still booked, but nothing is renewed or sent.",
            advice="Ask whoever runs this server to start a worker.",
            link=_HEALTH,
        )


# Each item of these has a customer as its subject.
_ABOUT_CUSTOMERS = (subscriptions.not_renewed, access.shut_out)
_FINDERS = (
    connections.notices,
    connections.calls,
    webhooks.endpoints,
    messages.channels,
    access.database,
    access.cutoffs_off,
    access.routers,
    access.logins,
    mikrotik.routers,
    subscriptions.paused_cutoffs,
    subscriptions.not_texted,
    *_ABOUT_CUSTOMERS,
    payouts.one_time_passwords,
    reviews.open_reviews,
    settlements.in_question,
    settlements.not_at_bank,
    settlements.never_settled,
    reconciliation.gaps,
    reconciliation.differences,
    reconciliation.settlement_pulls,
    balances.differences,
    balances.unread,
    _lost_secrets,
    _second_factors,
    _failed_jobs,
    _server,
)


async def of_tenant(db: Sql, tenant_id: str, now: datetime) -> list[Item]:
    """The most urgent first."""
    items, order = [item for find in _FINDERS async for item in find(db, tenant_id, now)], list(KINDS)
    return sorted(items, key=lambda item: (order.index(item.kind), item.since))


async def of_customers(db: Sql, tenant_id: str, now: datetime, ids: Sequence[str]) -> list[Item]:
    """Their items, even those that a long list leaves out."""
    return [item for find in _ABOUT_CUSTOMERS async for item in find(db, tenant_id, now, ids)]
