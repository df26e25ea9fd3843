"""The steps of a timeline, as lines that staff can read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.console import labels
from risiti.features.messages import messages
from risiti.features.reports import lists
from risiti.features.reports.timeline import Step, timeline
from risiti.infra.db import Sql
from risiti.rails.registry import RAILS

_ID = re.compile(r"\b[a-z]{2,4}_[0-9a-f]{25}\b")
_SUBJECTS = {
    "pay": "Payment request",
    "ord": "Order",
    "pot": "Payout",
    "rct": "Receipt",
    "rev": "Review",
    "cus": "Credit",
}
_BECOMES = {
    "pending": "created",
    "processing": "sent to the provider",
    "completed": "paid",
    "held": "put on hold",
    "abandoned": "got no answer",
    "note": "has a note",
    "code disproved": "proved not to have this code",
    "reversal undone": "had its reversal undone",
    "about to send": "sent again",
    "password given": "was given a one-time password",
    "password not taken": "was not released by that password",
    "password sent again": "had its one-time password sent again",
}
_TONES = {"completed": "good", "paid": "good", "failed": "bad", "held": "warn", "reversed": "warn"}
# What these jobs achieve has its own line, so the job itself is shown only when it fails.
_ROUTINE_JOBS = {"payment.poll", "payment.recheck", "payout.send", "subscription.settle", "message.receipt"}


@dataclass(slots=True)
class Line:
    step: Step
    title: str
    detail: str = ""
    tone: str = "neutral"
    badge: str | None = None
    source: str | None = None
    until: datetime | str | None = None
    quote: str | None = None
    ledger: list[tuple[str, str, Money]] = field(default_factory=list)


async def lines_of(db: Sql, tenant_id: str, id: str) -> list[Line]:
    steps = await timeline(db, tenant_id, id)
    names = await lists.names(db, tenant_id, ids_in([step.data for step in steps]))
    lines: list[Line] = []
    for step in _causes_first(steps):
        if step.kind == "entry":
            if not lines or not lines[-1].ledger or lines[-1].step.at != step.at:
                lines.append(Line(step, labels.MEMOS.get(step.data["memo"], "Written in the ledger")))
            debit, credit = (_account(step.data[side], names) for side in ("debit", "credit"))
            lines[-1].ledger.append((debit, credit, Money(step.data["amount_minor"], step.data["currency"])))
        elif line := _DESCRIBERS[step.kind](step, names):
            lines.append(line)
            if step.kind == "job" and step.data["message"]:
                message = await messages.get(db, tenant_id, step.data["message"])
                line.quote, line.detail = message.text, f"To {message.phone or message.email}"
                if step.data["status"] == "done":  # The job is also done when nobody could be reached.
                    line.badge, line.tone = labels.status(message.status)
    return lines


def ids_in(rows: object) -> list[str]:
    return _ID.findall(repr(rows))


def _causes_first(steps: list[Step]) -> Iterator[Step]:
    """Within a commit, a notice's ledger lines are kept together, straight after it."""
    for _, commit in groupby(steps, lambda step: step.at):
        in_order = list(commit)
        notices = accumulate(step.kind == "notice" for step in in_order)
        ranks = [
            (notices_so_far, notices_so_far and step.kind not in ("notice", "entry"))
            for notices_so_far, step in zip(notices, in_order, strict=True)
        ]
        yield from (step for _, step in sorted(zip(ranks, in_order, strict=True), key=itemgetter(0)))


def _account(account: str, names: Mapping[str, str]) -> str:
    kind, _, id = account.partition(":")
    name = names.get(id, id)
    own = {"provider": name, "customer": f"{name}'s credit", "order": f"Order {name}"}
    return own.get(kind) or labels.ACCOUNTS.get(kind, labels.from_name(kind))


def actor_name(actor: str, names: Mapping[str, str]) -> str:
    if actor.startswith("key_") and actor in names:
        return f"your system ({names[actor]})"
    return RAILS[actor].title if actor in RAILS else {"engine": "Risiti", "operator": "the operator"}.get(actor, actor)


def with_names(text: str | None, names: Mapping[str, str]) -> str:
    return _ID.sub(lambda id: names.get(id[0], id[0]), text or "")


def decision(resolution: str, names: Mapping[str, str]) -> str:
    text = "Dismissed" if resolution == "dismiss" else labels.DECISIONS.get(resolution) or with_names(resolution, names)
    return text[:1].upper() + text[1:]


def _notice(step: Step, names: Mapping[str, str]) -> Line:
    data = step.data
    badge, tone, detail = labels.OUTCOMES[data["outcome"]]
    source = (
        actor_name(data["actor"], names) if data["route"] == "staff" else names.get(data["connection"], "the provider")
    )
    origin = " from ".join(filter(None, (data["kind"], data["address"])))
    return Line(step, labels.ROUTES[data["route"]].format(source=source), detail, tone, badge, origin)


def _change(step: Step, names: Mapping[str, str]) -> Line | None:
    subject, before, after, note = (step.data[name] for name in ("subject", "before", "after", "note"))
    if (after, note) == ("about to send", "send 1"):  # The line before it has said so.
        return None
    what = _SUBJECTS.get(subject.partition("_")[0], "It")
    if what == "Order":
        what = f"Order {names.get(subject, '')}"
        becomes = "is open again" if before and after == "pending" else _BECOMES.get(after, after)
        if after == "processing":
            return None
    elif what == "Receipt" and (_ID.fullmatch(after) or after == str(accounts.SUSPENSE)):
        becomes = f"given to {names[after]}" if after in names else "given another owner"
    else:
        becomes = _BECOMES.get(after, after)
    detail = decision(note or "", names)
    if after == "failed" and note:
        detail = f"Code {note}."
    elif after == "held":
        detail = labels.HELD.get(note, detail)
    by = " from ".join(filter(None, (actor_name(step.data["actor"], names), step.data["address"])))
    return Line(step, f"{what} {becomes}", detail, _TONES.get(after, "neutral"), source=f"by {by}")


def _event(step: Step, names: Mapping[str, str]) -> Line | None:
    data: dict[str, Any] = step.data["data"] or {}
    if step.data["type"] == "review.opened":
        return Line(step, "Sent for review", with_names(data["summary"], names), "warn")
    if data.get("periods"):
        return Line(step, "Subscription renewed", tone="good", until=data["paid_until"])
    if data.get("due_minor"):
        due = Money(data["due_minor"], data["currency"])
        return Line(step, "Not enough to renew the subscription", f"Kept as credit. {due} more is needed.", "warn")
    return None


def _job(step: Step, names: Mapping[str, str]) -> Line | None:
    data = step.data
    failing = data["status"] == "waiting" and data["history"] and not data["history"][-1]["ok"]
    if data["kind"] in _ROUTINE_JOBS and data["status"] != "dead" and not failing:
        return None
    badge, tone = ("Will try again", "warn") if failing else labels.status(data["status"])
    to = names.get(data["lane"])
    detail = f"{data['event']} to {to}" if data["kind"] == "webhook.deliver" else to or ""
    return Line(step, labels.JOBS.get(data["kind"], labels.from_name(data["kind"])), detail, tone, badge)


_DESCRIBERS = {"notice": _notice, "change": _change, "event": _event, "job": _job}
