"""Puts subscriptions right after the clock has come back from a leap forward."""

from datetime import datetime

from risiti.common.clock import iso
from risiti.features.subscriptions import cutoffs, layout, store, true_times
from risiti.features.subscriptions.model import Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.timers import wake_all
from risiti.infra.db import Sql
from risiti.outbox.leaps import SLACK, Leap
from risiti.outbox.rewinding import end_waits, move_dates

# Whatever moves an end date sets `reminded_at` too.
_AFFECTED = """(greatest(reminded_at, cut_off_at, late_since) > $2
    OR (status = 'grace' AND paid_until > $2) OR (status = 'expired' AND grace_until > $2))"""


async def rewind(tx: Sql, leap: Leap) -> None:
    """Has each one that the wrong time touched corrected, in a job of its own."""
    await end_waits(tx, "cutoffs", leap, "confirmed_at")
    for (tenant_id,) in await tx.fetch("SELECT DISTINCT tenant_id FROM plans ORDER BY tenant_id"):
        leap_began = {"leap_began_at": iso(leap.began_at), "leap_is_certain": leap.is_certain}
        await true_times.note(tx, tenant_id, leap)
        await wake_all(tx, tenant_id, leap.now, _AFFECTED, leap.future, **leap_began)
        await cutoffs.resume_after_false_wave(tx, tenant_id, leap.now, leap.future)
    await end_waits(tx, "quiet_customers", leap, "since", "ended_at")
    await move_dates(tx, "extensions", leap, "created_at")
    await move_dates(tx, "subscriptions", leap, "created_at", "restoring_since", "withdrawn_at")
    await move_dates(tx, "subscribing_tenants", leap, "since")


async def correct(
    tx: Sql, subscriber: Subscriber, subscription: Subscription, began_at: datetime, is_certain: bool
) -> None:
    """Undoes the wrong dates. `updating` then restores the status and the login."""
    unit, end = subscriber.unit, subscription.paid_until
    future = unit.now + SLACK
    if subscription.late_since and subscription.late_since > future:
        subscriber.change(subscription, late_since=None)
    if subscription.cut_off_at and subscription.cut_off_at > future:
        subscriber.change(subscription, cut_off_at=unit.now)
    if subscription.reminded_at and subscription.reminded_at > future:
        subscriber.change(subscription, reminded_at=began_at)
    if is_certain:
        await store.read_periods(tx, subscriber)
        layout.move_misdated(subscriber, subscription)
    subscriber.announce("corrected", subscription, end_moved=subscription.paid_until != end)
