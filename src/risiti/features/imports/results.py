"""What an import says that it did, or would do."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from risiti.common.fields import View
from risiti.common.money import Money
from risiti.features.imports.accounts import Account
from risiti.features.imports.lines import MAX_ERRORS, Line, LineError, LineStatus
from risiti.features.imports.subscriptions import Forecast, Wanted
from risiti.infra.db import Row

_PREVIEW_LINES = 20

Outcome = Literal["created", "updated", "unchanged", "kept"]


@dataclass(slots=True)
class Step:
    """What one customer's lines ask of the books as they stand."""

    account: Account
    outcome: Outcome
    customer_id: str | None
    opening: Money | None
    """Still to be posted."""
    errors: list[LineError] = field(default_factory=list)
    wanted: list[Wanted] = field(default_factory=list)
    forecasts: dict[int, Forecast] = field(default_factory=dict)
    already_made: dict[int, Row] = field(default_factory=dict)
    gaining_logins: list[Line] = field(default_factory=list)
    """Those whose subscription is there already, with no login."""
    has_subscription: bool = False
    has_credit: bool = False


class PreviewLine(View):
    line: int
    outcome: Outcome
    account_number: str
    name: str
    phone: str | None
    email: str | None
    metadata: dict[str, Any]
    opening_minor: int | None = Field(description="Only on a customer's first line.")
    currency: str | None
    plan: str | None
    paid_until: datetime | None
    login: str | None
    status: LineStatus = Field(description="`active` runs until `paid_until`, which may have passed.")
    tags: list[str]
    subscribed: bool = Field(description="It makes a subscription. One that exists already stays as it is.")
    spent_minor: int = Field(description="The credit that buys time at once, in `spent_currency`.")
    spent_currency: str | None
    renewed_until: datetime | None = Field(description="The end, once that credit is spent.")


class Imported(View):
    dry_run: bool
    columns: dict[str, str] = Field(description="The heading under which each field was read.")
    unread_columns: list[str] = Field(description="The file's other columns. Nothing in them is imported.")
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    kept: int = Field(0, description="Customers whose details differ from the file's, and stay without `update`.")
    credit_minor: dict[str, int] = Field({}, description="Opening credit that this import gives, by currency.")
    owed_minor: dict[str, int] = Field({}, description="Opening debts that this import records, by currency.")
    subscribed: int = Field(0, description="New subscriptions. One that exists already stays as it is.")
    suspended: int = Field(0, description="Of those, how many are suspended. Their logins are shut out at once.")
    cancelled: int = Field(0, description="Of those, how many are cancelled. Their logins are shut out at once.")
    cut_off: int = Field(0, description="Of those, expired logins, which go once the tenant confirms cut-offs.")
    renewed: int = Field(0, description="Of those, how many have the credit to buy a period at once.")
    spent_minor: dict[str, int] = Field({}, description="The credit that those spend at once, by currency.")
    plans: dict[str, int] = Field({}, description="New subscriptions, by the name of their plan.")
    credited_subscribers: int = Field(
        0, description="Customers with a subscription already, whose opening credit may buy time too."
    )
    texted: int = Field(0, description="Of the new subscriptions, how many get a reminder at once.")
    quiet: bool = Field(False, description="The new subscribers get no texts yet. See `/v1/subscriptions/quiet`.")
    logins_added: int = Field(0, description="Subscriptions that had no login, and get the file's by `update`.")
    passwords: int = Field(0, description="Logins that get the file's password.")
    preview: list[PreviewLine] = Field([], description=f"The first {_PREVIEW_LINES} lines, as they were read.")
    notes: list[str] = Field(description=f"The first {MAX_ERRORS} remarks on what was left out, or read one way.")
    errors: list[LineError] = Field([], description=f"The first {MAX_ERRORS}.")

    def count(self, step: Step) -> None:
        setattr(self, step.outcome, getattr(self, step.outcome) + 1)
        if opening := step.opening:
            sums = self.credit_minor if opening.minor > 0 else self.owed_minor
            sums[opening.currency] = sums.get(opening.currency, 0) + abs(opening.minor)
            self.credited_subscribers += step.has_subscription and opening.minor > 0
        for wanted in step.wanted:
            self._count_subscription(wanted, step.forecasts[wanted.line.number])
        self.logins_added += len(step.gaining_logins)
        self.cut_off += sum(step.already_made[line.number]["status"] == "expired" for line in step.gaining_logins)
        for line in step.account.lines[: _PREVIEW_LINES - len(self.preview)]:
            self.preview.append(_shown(step, line))

    def _count_subscription(self, wanted: Wanted, forecast: Forecast) -> None:
        self.subscribed += 1
        self.plans[wanted.plan.name] = self.plans.get(wanted.plan.name, 0) + 1
        self.suspended += wanted.line.status == "suspended"
        self.cancelled += wanted.line.status == "cancelled"
        self.cut_off += forecast.cut_off
        self.texted += forecast.texted
        if (spent := forecast.spent).minor:
            self.renewed += 1
            self.spent_minor[spent.currency] = self.spent_minor.get(spent.currency, 0) + spent.minor


def _shown(step: Step, line: Line) -> PreviewLine:
    details, forecast = step.account.details, step.forecasts.get(line.number)
    opening = details.opening if line.number == details.number else None
    spent = forecast.spent if forecast and forecast.spent.minor else None
    return PreviewLine(
        line=line.number,
        outcome=step.outcome,
        account_number=line.account_number,
        name=details.name,
        phone=details.phone,
        email=details.email,
        metadata=details.metadata,
        opening_minor=opening and opening.minor,
        currency=opening and opening.currency,
        plan=line.plan,
        paid_until=line.paid_until,
        login=line.login,
        status=line.status,
        tags=list(line.tags),
        subscribed=forecast is not None,
        spent_minor=spent.minor if spent else 0,
        spent_currency=spent.currency if spent else None,
        renewed_until=forecast.paid_until if forecast and spent else None,
    )
