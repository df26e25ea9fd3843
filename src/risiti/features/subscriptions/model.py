"""The rows, and how the API and events show them. The migrations explain each column."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from risiti.books.model import Versioned
from risiti.common.fields import View, line
from risiti.features.subscriptions import durations

Status = Literal["active", "grace", "expired", "suspended", "cancelled"]
# What FreeRADIUS looks up as it is typed. It escapes other characters, and would find no such user.
LOGIN = r"^[A-Za-z0-9@._:/-]{1,64}$"
Login = Annotated[str, StringConstraints(pattern=LOGIN)]

_MOST_TAGS, _LONGEST_TAG = 20, 60


def tidy_tags(texts: Iterable[str]) -> tuple[str, ...]:
    """`Tower 1` and `tower  1` are one tag, or a selection would miss people. A comma or a semicolon parts two."""
    tags = {" ".join(part.lower().split()) for text in texts for part in re.split("[,;]", text)} - {""}
    if len(tags) > _MOST_TAGS or any(len(tag) > _LONGEST_TAG for tag in tags):
        raise ValueError(f"may hold {_MOST_TAGS} tags, of up to {_LONGEST_TAG} characters each.")
    return tuple(sorted(tags))


Tags = Annotated[tuple[Annotated[str, line(2000)], ...], AfterValidator(tidy_tags)]

RECEIPT_JOB = "subscription.settle"
WAKE_JOB = "subscription.wake"
RESTORED_JOB = "subscription.restored"


class Plan(View):
    id: str
    name: str
    amount_minor: int
    currency: str
    period: str
    grace: str | None
    reminders: list[str]
    download_kbps: int | None
    upload_kbps: int | None
    burst: str | None = None
    ppp_profile: str | None = None
    enabled: bool
    version: int
    created_at: datetime


@dataclass(slots=True, kw_only=True, eq=False)
class Subscription(Versioned):
    customer_id: str
    plan_id: str
    login: str | None
    status: Status = "expired"
    suspended: bool = False
    enabled: bool = True
    paid_until: datetime | None = None
    grace_until: datetime | None = None
    anchor_day: int | None = None
    cut_off_at: datetime | None = None
    late_since: datetime | None = None
    reminded_at: datetime | None = None
    wake_at: datetime | None = None
    imported_until: datetime | None = None
    next_plan_id: str | None = None
    next_plan_at: datetime | None = None
    saved_for: bool = False
    renews_at_end: bool = False
    due_minor: int = 0
    tags: tuple[str, ...] = ()
    withdrawn_at: datetime | None = None

    @property
    def is_running(self) -> bool:
        return self.enabled and not self.suspended

    @property
    def may_log_in(self) -> bool:
        return self.is_running and self.cut_off_at is None

    def is_served(self, now: datetime) -> bool:
        """Whether it is paid for, or in its grace."""
        return self.grace_until is not None and now < self.grace_until


@dataclass(slots=True, kw_only=True, eq=False)
class Period(Versioned):
    subscription_id: str
    plan_id: str
    receipt_id: str | None
    amount_minor: int
    returned_minor: int | None = None
    currency: str
    starts_at: datetime
    ends_at: datetime
    until_before: datetime | None
    anchor_before: int | None

    @property
    def length(self) -> timedelta:
        return self.ends_at - self.starts_at

    def used_until(self, now: datetime) -> datetime:
        return (
            self.ends_at if now >= self.ends_at else self.starts_at + durations.used(self.length, now - self.starts_at)
        )


class SubscriptionView(View):
    id: str
    customer: str = Field(validation_alias="customer_id")
    plan: str = Field(validation_alias="plan_id")
    next_plan: str | None = Field(validation_alias="next_plan_id", description="A change of plan that is waiting.")
    next_plan_at: datetime | None
    login: str | None
    tags: list[str] = []
    status: Status
    suspended: bool
    enabled: bool
    paid_until: datetime | None = Field(description="Null if it was never paid for.")
    grace_until: datetime | None
    cut_off_at: datetime | None = Field(description="When its login was shut out for having expired.")
    restoring_since: datetime | None = Field(None, description="Set while it is paid for and not yet restored.")
    version: int
    created_at: datetime
