"""The steps of a timeline or of a customer's history, as lines that staff can read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from risiti.books.model import PASSED_OVER
from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.console import labels, subscription_lines, words
from risiti.features.messages import messages
from risiti.features.reports import history, lists, offline
from risiti.features.reports.history import HistoryStep
from risiti.features.reports.names import ACCOUNTS
from risiti.features.reports.timeline import Step, related_to, timeline
from risiti.infra.db import Page, Paging, Sql
from risiti.rails.registry import RAILS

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
# How a review ends when nobody had to decide it.
_CLOSED = {
    "assigned": "The money was given to its owner",
    "made whole": "The debt was cleared",
    "more came": "More money came",
    "voided": "The receipt was voided",
    "reversed": "The money was reversed",
    "told apart": "It proved to be other money",
    "read": "The report has now been read",
    "settlement": "It proved to be a settlement",
    "pulled": "The check has caught up",
    "earlier": "It is from before your books",
}
_TONES = {"completed": "good", "paid": "good", "failed": "bad", "held": "warn", "reversed": "warn"}
# What these jobs achieve has its own line, so the job itself is shown only when it fails.
_ROUTINE_JOBS = {
    "payment.poll",
    "payment.recheck",
    "payout.send",
    "subscription.settle",
    "message.receipt",
    "message.reminder",
    "subscription.wake",
    "subscription.restored",
}
_PAGES = {"rct": "receipts", "ord": "orders", "pot": "payouts"}
# Why no message was written, by words in the note of the job that chose not to.
_UNSENT = {
    "has no phone": "The customer had no phone number or email address.",
    "not to be texted yet": "They were imported, and their texts had not started.",
    "is disabled": "That kind of message is turned off, under Set-up.",
    "too old": "The money was too old to write about.",
    "later payment": "A later payment moved the end date, and has its own message.",
    "no longer stands": "The receipt was voided or reversed first.",
}
_BOOKED_LATE = timedelta(hours=1)

AnyStep = Step | HistoryStep


@dataclass(slots=True)
class Line:
    step: AnyStep
    title: str
    detail: str = ""
    tone: str = "neutral"
    badge: str | None = None
    source: str | None = None
    until: datetime | str | None = None
    paid_at: str | None = None
    quote: str | None = None
    path: str | None = None
    ledger: list[tuple[str, str, Money]] = field(default_factory=list)


class Story(NamedTuple):
    lines: list[Line]
    obstacles: list[str]
    """Why the payer is still not served."""


async def story_of(db: Sql, tenant_id: str, id: str, now: datetime) -> Story:
    """Of a payment or a receipt."""
    receipts = await related_to(db, tenant_id, id)
    lines = await lines_of(db, tenant_id, id)
    # While a message's job is kept, that is its line, with the tries and a button.
    shown = {line.step.data["message"] for line in lines if line.step.kind == "job"}
    for step in await history.messages_about(db, tenant_id, receipts):
        if step.id not in shown and (line := _DESCRIBERS[step.kind](step, {})):
            lines.append(line)
    obstacles = await offline.obstacles(db, tenant_id, receipts, now)
    return Story(sorted(lines, key=attrgetter("step.at")), [subscription_lines.obstacle(each) for each in obstacles])


async def history_of(db: Sql, tenant_id: str, customer_id: str, paging: Paging) -> tuple[Page[HistoryStep], list[Line]]:
    page = await history.of_customer(db, tenant_id, customer_id, paging)
    names = await lists.names(db, tenant_id, ids_in([step.data for step in page.data]))
    lines = list(_counted(line for step in page.data if (line := _DESCRIBERS[step.kind](step, names))))
    for line in lines:
        id = line.step.data.get("subject", line.step.id)
        if line.step.kind != "unsent" and (kind := _PAGES.get(id.partition("_")[0])):
            line.path = f"/console/{kind}/{id}"
    return page, lines


def _counted(lines: Iterable[Line]) -> Iterator[Line]:
    """One correction can take back a year of periods, each with the same line. The first stands for them all."""

    def likeness(line: Line) -> object:
        return (line.step.at, line.title, line.detail, line.source) if line.step.kind == "change" else id(line)

    for _, alike in groupby(lines, likeness):
        first, *rest = alike
        if rest:
            first.title += f", {len(rest) + 1} times"
        yield first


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
                    line.badge, line.tone = _message_status(message.status)
                    last_try = message.history[-1].model_dump() if message.history else None
                    line.detail += _why_unsent(message.status, last_try)
    return lines


def ids_in(rows: object) -> list[str]:
    return words.ids_in(repr(rows))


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
    own = {"provider": name, "transit": "Money in transit", "customer": f"{name}'s credit", "order": f"Order {name}"}
    return own.get(kind) or ACCOUNTS[kind]


def actor_name(actor: str, names: Mapping[str, str]) -> str:
    if actor.startswith("key_") and actor in names:
        return f"your system ({names[actor]})"
    return RAILS[actor].title if actor in RAILS else {"engine": "Risiti", "operator": "the operator"}.get(actor, actor)


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def decision(resolution: str, names: Mapping[str, str], kind: str | None = None) -> str:
    if resolution == "dismiss":
        return "Set aside as another system's money" if kind in ("unmatched", "payment_held") else "Dismissed"
    return _capitalised(labels.DECISIONS.get(resolution) or _CLOSED.get(resolution) or words.plain(resolution, names))


def _notice(step: Step, names: Mapping[str, str]) -> Line:
    data = step.data
    badge, tone, detail = labels.OUTCOMES[data["outcome"]]
    source = (
        actor_name(data["actor"], names) if data["route"] == "staff" else names.get(data["connection"], "the provider")
    )
    origin = " from ".join(filter(None, (labels.from_name(data["kind"] or ""), data["address"])))
    return Line(step, labels.ROUTES[data["route"]].format(source=source), detail, tone, badge, origin)


def _change(step: AnyStep, names: Mapping[str, str]) -> Line | None:
    subject, before, after, note = (step.data[name] for name in ("subject", "before", "after", "note"))
    if (after, note) == ("about to send", "send 1"):  # The line before it has said so.
        return None
    by = " from ".join(filter(None, (actor_name(step.data["actor"], names), step.data["address"])))
    if subject.startswith("sub_"):
        said = subscription_lines.change(step.data, names)
        source = f"by {by} · {names[subject]}"
        return Line(step, said.title, _capitalised(said.detail), said.tone, source=source, until=said.until)
    if subject.startswith("cus_") and after == "changed":
        fields = (note or "").replace(",", " ").split()
        return Line(step, "Details changed", ", ".join(map(words.label, fields)), source=f"by {by}")
    if after == PASSED_OVER:
        connection, _, why = note.partition(": ")
        title = f"{names.get(connection, 'A connection')} could not take it"
        return Line(step, title, _capitalised(words.plain(why, names)), "warn", source=f"by {by}")
    what = _SUBJECTS.get(subject.partition("_")[0], "It")
    if what == "Order":
        what = f"Order {names.get(subject, '')}"
        becomes = "is open again" if before and after == "pending" else _BECOMES.get(after, after)
        if after == "processing":
            return None
    elif what == "Receipt" and (words.ID.fullmatch(after) or after == str(accounts.SUSPENSE)):
        order = "order " if after.startswith("ord_") else ""
        becomes = f"given to {order}{names[after]}" if after in names else "given another owner"
    else:
        becomes = _BECOMES.get(after, after)
    detail = _capitalised(words.plain(note, names))
    if decided := step.data["decision"]:
        detail = decision(decided, names) + (f". {detail}" if note != decided else "")
    elif after == "failed" and note:
        detail = f"Code {note.replace('_', ' ')}."
    elif after == "held":
        detail = labels.HELD.get(note, detail)
    return Line(step, f"{what} {becomes}", detail, _TONES.get(after, "neutral"), source=f"by {by}")


def _event(step: Step, names: Mapping[str, str]) -> Line | None:
    data: dict[str, Any] = step.data["data"] or {}
    if step.data["type"] == "review.opened":
        return Line(step, "Sent for review", words.plain(data["summary"], names), "warn")
    if data.get("periods"):
        return Line(step, "Subscription renewed", tone="good", until=data["paid_until"])
    if data.get("status") == "suspended":
        return Line(step, "Not renewed", "The subscription was suspended, so the money was kept as credit.", "warn")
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


def _receipt(step: HistoryStep, names: Mapping[str, str]) -> Line:
    data = step.data
    what = "Paid" if data["leg"] == "in" else "Reversal of" if data["direction"] == "out" else "Won back"
    through = f"through {names[data['connection']]}" if data["connection"] else "in cash"
    detail = " ".join(filter(None, (data["number"], through, data["order"] and f"for order {data['order']}")))
    by = actor_name(data["actor"], names) if data["actor"] else data["payer"]
    line = Line(step, f"{what} {Money(data['amount_minor'], data['currency'])}", _capitalised(detail))
    line.source = by and f"by {by}"
    if data["is_void"] or data["is_moved"]:
        line.badge = "Void" if data["is_void"] else "No longer theirs"
    elif data["reversed_minor"]:
        line.badge = "Reversed" if data["reversed_minor"] >= data["amount_minor"] else "Partly reversed"
        line.tone = "warn"
    else:
        line.tone = "good" if data["direction"] == "in" else "warn"
    if step.at - datetime.fromisoformat(data["occurred_at"]) > _BOOKED_LATE:
        line.paid_at = data["occurred_at"]
    return line


def _payout(step: HistoryStep, names: Mapping[str, str]) -> Line:
    data = step.data
    title = f"{data['kind'].capitalize()} of {Money(data['amount_minor'], data['currency'])}"
    badge, tone = labels.status(data["status"])
    return Line(
        step, title, data["reason"] or "", tone, badge, data["actor"] and f"by {actor_name(data['actor'], names)}"
    )


def _message(step: HistoryStep, names: Mapping[str, str]) -> Line:
    data = step.data
    badge, tone = _message_status(data["status"])
    detail = f"To {data['to']}{_why_unsent(data['status'], data['last_try'])}"
    return Line(step, labels.JOBS["message.send"], detail, tone, badge, quote=data["text"])


def _message_status(status: str) -> tuple[str, str]:
    return ("Not sent", "neutral") if status == "withdrawn" else labels.status(status)


def _why_unsent(status: str, last_try: Mapping[str, Any] | None) -> str:
    if status == "withdrawn":
        return ". It was no longer true, or no longer news, by the time that it could go."
    if status == "failed" and not last_try:
        return ". No SMS or email service that is set up reaches them."
    if status == "sent" or not (last_try and last_try["detail"]):
        return ""
    return f". The last try failed: {words.plain(last_try['detail'])}"


def _unsent(step: HistoryStep, names: Mapping[str, str]) -> Line:
    why = next((said for note in step.data["notes"] for part, said in _UNSENT.items() if part in (note or "")), "")
    if not why and not step.data["had_channel"]:
        return Line(step, "No message was sent", "No SMS or email service was turned on.")
    return Line(step, "No message was sent", why, "warn")


_DESCRIBERS: dict[str, Callable[[Any, Mapping[str, str]], Line | None]] = {
    "notice": _notice,
    "change": _change,
    "event": _event,
    "job": _job,
    "receipt": _receipt,
    "payout": _payout,
    "message": _message,
    "unsent": _unsent,
}
