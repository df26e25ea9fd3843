"""Tells a subscriber when their time ends and what renews it, and tells them again when that stops being true."""

from dataclasses import replace
from datetime import datetime, timedelta

from risiti.features.messages import refused, templates, told
from risiti.features.messages.messages import Kind
from risiti.features.messages.recipient import Draft, Recipient
from risiti.features.messages.told import Line, Told
from risiti.outbox.events import EventView
from risiti.outbox.leaps import SLACK

# Someone whose time ended longer ago than this has left, and a new price is no news to them.
_LEFT_AFTER = timedelta(days=90)


async def remind(to: Recipient, event: EventView) -> str:
    """A reminder or an expiry notice."""
    line = to.lines[event.data["id"]]
    if line.end is None or not line.due.minor:
        return "Nothing is to be renewed."
    if line.end != (event.data["paid_until"] and datetime.fromisoformat(event.data["paid_until"])):
        return "The end has moved since."
    if event.timestamp > to.now + SLACK and line.end > to.now:
        return "The clock was ahead when this was found."
    if await refused.is_refused(to, line.id):
        return "Their login is refused, so their paid time is not running."
    kind: Kind = "reminder" if event.type == "subscription.reminder" else "expiry"
    return await to.tell(replace(_about(line, kind, kind, event.id), due=line.due, can_wait=kind == "reminder"))


async def correct_wrong_clock(to: Recipient, event: EventView) -> str:
    """For someone who was told, while the clock was ahead, that their time had ended or when it would."""
    line = to.lines[event.data["id"]]
    if line.status != "active":
        return "It is not paid up."
    heard = await told.last(to.tx, to.tenant_id, line.id, sent_only=True)
    last = await told.last(to.tx, to.tenant_id, line.id)
    if not (heard and last) or heard.end_holds(line) or last.end_holds(line):
        return "They were told nothing wrong."
    return await to.tell(_update(line, "correction"))


async def update_for(to: Recipient, line: Line) -> Draft | None:
    """Compares what they were last told with what holds now. It needs no cause, and a repeat finds nothing to say."""
    last = await told.last(to.tx, to.tenant_id, line.id)
    if line.status == "active" and not (last and last.gave_end) and await _was_renewed_unannounced(to, line):
        last = Told(gave_end=True, end=None, due_minor=None)
    if last is None or last.holds(line) or not (template := _template_for(last, line, to.now)):
        return None
    if line.status != "cancelled" and await refused.is_refused(to, line.id):  # They are told once it works.
        return None
    if not last.end_holds(line) and await _is_renewal_kept_quiet(to, line):
        return None
    draft = _update(line, template)
    if template in ("due_changed", "expiry", "unpaid"):
        draft = replace(draft, due=line.due, can_wait=last.end_holds(line))
    return draft


def _template_for(last: Told, line: Line, now: datetime) -> str | None:
    if line.status == "suspended":  # No date or sum would get them online. They are told when it is resumed.
        return None
    if line.status == "cancelled":
        return "cancelled" if last.end and last.end > now else None
    if line.status == "active":
        return "due_changed" if line.due.minor and last.due_minor not in (None, line.due.minor) else "end_changed"
    if line.end is None:
        return "unpaid"
    if line.end > now + SLACK:  # A clock that was ahead made it expire. Its correction brings them here again.
        return None
    return None if last.end_holds(line) and line.end < now - _LEFT_AFTER else "expiry"


async def _was_renewed_unannounced(to: Recipient, line: Line) -> bool:
    """By a receipt whose text spoke of another line, or by credit at some time since the customer's first text."""
    return bool(
        await to.tx.fetchval(
            """SELECT true FROM periods JOIN messages ON (messages.tenant_id, messages.customer_id) = ($1, $2)
               WHERE periods.tenant_id = $1 AND periods.subscription_id = $3 AND returned_minor IS NULL AND ends_at > $4
                 AND status <> 'failed' AND (about_id = receipt_id OR messages.created_at < periods.created_at)
               LIMIT 1""",
            *(to.tenant_id, to.customer["id"], line.id, to.now),
        )
    )


async def _is_renewal_kept_quiet(to: Recipient, line: Line) -> bool:
    """A tenant that has turned off the receipt for a renewal does not want another text in its place."""
    if (await templates.get(to.tx, to.tenant_id, "receipt_renewed")).enabled:
        return False
    return bool(
        await to.tx.fetchval(
            """SELECT true FROM periods WHERE tenant_id = $1 AND subscription_id = $2 AND ends_at = $3
                   AND returned_minor IS NULL AND receipt_id IS NOT NULL""",
            *(to.tenant_id, line.id, line.end),
        )
    )


def _update(line: Line, template: str) -> Draft:
    return _about(line, "update", template, f"{line.id}:{line.version}")


def _about(line: Line, kind: Kind, template: str, once: str) -> Draft:
    return Draft(
        kind=kind,
        template=template,
        once=once,
        about_id=line.id,
        line=line,
        paid_until=line.end,
        says_ended=template == "expiry",
    )
