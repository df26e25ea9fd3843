"""Every type of event. A listener for any other would wait for ever, so users may name only these."""

from typing import Annotated

from pydantic import AfterValidator, Field

from risiti.common.fields import not_among

_BY_SUBJECT = {
    "order": "paid reversed cancelled",
    "payment": "completed failed cancelled abandoned held",
    "payout": "completed failed reversed needs_otp",
    "receipt": "recorded assigned reversed voided settled",
    "review": "opened",
    "subscription": "created changed extended shortened reminder overdue expired suspended resumed cancelled "
    "cut_off access_changed corrected",
    "cutoffs": "confirmed paused",
    "connection": "breaker_opened misconfigured sends_halted changed",
    "pay_page": "changed",
    "router": "unreachable recovered",
    "radius_database": "unreachable recovered",
}
EVENT_TYPES = [f"{subject}.{what}" for subject, happenings in _BY_SUBJECT.items() for what in happenings.split()]


def _known(typed: str) -> str:
    if typed not in EVENT_TYPES:
        raise ValueError(not_among(typed, EVENT_TYPES, "an event type"))
    return typed


EventType = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": [*EVENT_TYPES]})]
