"""Every type of event. A listener for any other would wait for ever, so users may name only these."""

from typing import Annotated

from pydantic import AfterValidator, Field

_BY_SUBJECT = {
    "order": "paid reversed cancelled reopened paid_again",
    "payment": "completed failed cancelled abandoned held",
    "payout": "completed failed reversed needs_otp",
    "receipt": "recorded assigned reversed voided settled",
    "settlement": "sent arrived short unmatched withheld failed voided",
    "virtual_account": "opened closed",
    "review": "opened",
    "adjustment": "created",
    "subscription": "created changed extended shortened reminder overdue expired suspended resumed cancelled "
    "cut_off access_changed corrected due_changed",
    "cutoffs": "confirmed paused",
    "connection": "breaker_opened misconfigured sends_halted changed",
    "pay_page": "changed",
    "second_factor": "changed",
    "router": "unreachable recovered",
    "mikrotik_router": "unreachable recovered",
    "radius_database": "unreachable recovered",
}
EVENT_TYPES = [f"{subject}.{what}" for subject, happenings in _BY_SUBJECT.items() for what in happenings.split()]
SUBSCRIPTION_EVENTS = [each for each in EVENT_TYPES if each.startswith("subscription.")]


def _known(typed: str) -> str:
    if typed in EVENT_TYPES:
        return typed
    # The nearest spelling can mean the opposite, as payment.cancelled does for payment.success, so all are offered.
    subject = typed.partition(".")[0].lower()
    subject = "payout" if subject == "refund" else subject  # A refund's events are a payout's.
    if family := [each for each in EVENT_TYPES if each.startswith(f"{subject}.")]:
        raise ValueError(f"is not an event type. Choose from {', '.join(family)}.")
    raise ValueError(f"is not an event type. The part before the dot must be one of {', '.join(_BY_SUBJECT)}.")


EventType = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": [*EVENT_TYPES]})]
