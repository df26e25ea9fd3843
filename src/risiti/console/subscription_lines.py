"""What the audit trail says of a subscription, and what keeps one from service, in an owner's words."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from risiti.common.money import Money
from risiti.features.reports.offline import Obstacle

_SWITCHES = {
    ("enabled", False): "Cancelled",
    ("enabled", True): "Restored",
    ("suspended", True): "Suspended",
    ("suspended", False): "Resumed",
}
_OBSTACLES = {
    "no_owner": "This money has no owner yet, so it has renewed nobody.",
    "no_plan": "This customer has no subscription, so their money buys no time.",
    "cancelled": "{plan} is cancelled, so their money stays as credit.",
    "suspended": "{plan} is suspended. It stays off, whatever they pay, until someone resumes it.",
    "too_little": "{plan} has run out. {due} more is needed to renew it.",
    "other_currency": "{plan} has run out, and this money is in another currency. {due} is needed to renew it.",
    "not_renewed": "{plan} has run out. Their credit covers it, but it has not been renewed yet.",
    "radius_disabled": "{plan} is paid for, but the RADIUS database is disabled, so the login is still shut out.",
    "routers_disabled": "{plan} is paid for, but the routers are disabled, so the login is still shut out.",
    "radius_down": "{plan} is paid for, but the RADIUS database does not answer, so the login is still shut out.",
    "refused": "{plan} is paid for, but the login would be refused, so no paid time runs. See “Check of logins”.",
    "restoring": "{plan} is paid for, but the login is not back online yet. Risiti keeps trying.",
}


class Said(NamedTuple):
    title: str
    detail: str = ""
    tone: str = "neutral"
    until: str | None = None


def obstacle(found: Obstacle) -> str:
    due = found.currency and Money(found.due_minor or 0, found.currency)
    return _OBSTACLES[found.why].format(plan=found.plan, due=due)


def change(data: Mapping[str, Any], names: Mapping[str, str]) -> Said:
    after, note = data["after"], data["note"] or ""
    if note == "created":
        return Said("Subscription added")
    match after:
        case "changed" if note.startswith("{"):
            fields = json.loads(note)
            tone = "warn" if fields.get("suspended") or fields.get("enabled") is False else "neutral"
            return Said(", ".join(_changes(fields, names)) or "Subscription changed", fields.get("reason") or "", tone)
        case "active" | "grace" if data["before"] == "expired":
            return Said("Cut-off lifted" if data.get("was_cut_off") else "Subscription became active", tone="good")
        case "active":
            return Said("Subscription became active", tone="good")
        case "grace":
            return Said("Paid time ran out", "Service goes on for the plan's grace.", "warn")
        case "expired":
            return Said("Subscription expired", tone="warn")
        case "cut off":
            # The decision, which disconnects nobody unless network access is set up.
            return Said("Marked for cut-off", "No paid time was left.", "bad")
        case "password_set":
            return Said("The login's password was set")
        case _ if after == "unpaid" or after[:1].isdigit():
            return _new_end(note)._replace(until=None if after == "unpaid" else after)
    return Said("Subscription changed", note)


def _new_end(note: str) -> Said:
    what, _, reason = note.partition(": ")
    if what in ("given", "the end was set"):
        return Said("Time given" if what == "given" else "End date set", reason)
    if note.startswith("bought for "):
        return Said("Subscription renewed", f"{note}.", "good")
    if " returned, as " in note:
        detail = note.removesuffix(".").replace(" returned, ", " returned to their credit, ", 1)
        return Said("Subscription time taken back", f"{detail}.", "warn")
    if note == "waited for service":
        return Said("Back online", "The wait was added to their time.", "good")
    return Said("End date moved", f"{note}.")


def _changes(fields: Mapping[str, Any], names: Mapping[str, str]) -> Iterator[str]:
    if plan := fields.get("plan"):
        later = ", from the period's end" if fields.get("when") == "period_end" else ""
        yield f"Plan changed to {names[plan]}{later}"
    if "tags" in fields:
        yield f"Tags set to {', '.join(fields['tags'])}" if fields["tags"] else "Tags removed"
    if "login" in fields:
        yield f"Login changed to {fields['login']}" if fields["login"] else "Login removed"
    yield from (said for (name, value), said in _SWITCHES.items() if fields.get(name) is value)
