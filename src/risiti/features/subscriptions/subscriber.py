"""One customer's subscriptions and credit under their lock, and what time does to them. It does no I/O."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Any, TypeVar

from risiti.books.rules import customer_rules
from risiti.books.rules.accounts import Account
from risiti.books.rules.changes import Changes
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import WAKE_JOB, Period, Plan, Status, Subscription, SubscriptionView

R = TypeVar("R", Subscription, Period)

# A timer always runs a little late. Later than this, Risiti was down, and FreeRADIUS has ended the service itself.
_TIMER_SLACK = timedelta(hours=1)
_ON_BECOMING = {"grace": "overdue", "expired": "expired", "suspended": "suspended", "cancelled": "cancelled"}


@dataclass(frozen=True, slots=True)
class UntoldReceipt:
    """A receipt that the customer has not been told of."""

    id: str
    number: str | None
    amount_minor: int
    currency: str
    credited_minor: int
    order_id: str | None
    subscription_id: str | None
    """The one that its payment names."""


@dataclass(slots=True)
class Subscriber:
    unit: UnitOfWork
    zone: tzinfo
    customer_id: str
    credit: Counter[str]
    """By currency, like `reserved`."""
    reserved: Counter[str] = field(default_factory=Counter)
    """Held by refunds that may yet fail: not to be spent, and not yet lost."""
    untold: list[UntoldReceipt] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)
    periods: list[Period] = field(default_factory=list)
    """Those that can still change, oldest first. Stored ones are here only after `store.read_periods`."""
    restoring: dict[str, datetime | None] = field(default_factory=dict)
    changes: Changes = field(default_factory=lambda: Changes(Subscription, Period))
    _access_read: dict[str, tuple[object, ...]] = field(default_factory=dict)
    _shut_out: set[str] = field(default_factory=set)
    _news: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)

    def add(self, kind: type[R], prefix: str, /, **fields: Any) -> R:
        row = kind(tenant_id=self.unit.tenant_id, id=self.unit.new_id(prefix), created_at=self.unit.now, **fields)
        self.changes.add(row)
        return row

    def change(self, row: Subscription | Period, **fields: Any) -> None:
        self.changes.change(row, **fields)

    def track(self, subscription: Subscription) -> None:
        self.subscriptions[subscription.id] = subscription
        self._access_read[subscription.id] = _access(subscription)
        if not subscription.may_log_in:
            self._shut_out.add(subscription.id)

    def subscribe(self, plan: Plan, login: str | None, paid_until: datetime | None, **fields: Any) -> Subscription:
        self.plans[plan.id] = plan
        subscription = self.add(
            Subscription,
            "sub",
            customer_id=self.customer_id,
            plan_id=plan.id,
            login=login,
            paid_until=paid_until,
            imported_until=paid_until,
            grace_until=paid_until and paid_until + durations.length(plan.grace),
            anchor_day=paid_until.astimezone(self.zone).day if paid_until else None,
            **fields,
        )
        subscription.status, subscription.due_minor = self.status_of(subscription), self.due_minor(subscription)
        self.subscriptions[subscription.id] = subscription
        self.unit.audit(subscription, None, subscription.status, "created")
        self.announce("created", subscription)
        return subscription

    def plan_of(self, subscription: Subscription) -> Plan:
        return self.plans[subscription.plan_id]

    def plan_to_buy(self, subscription: Subscription) -> Plan:
        return self.plans[subscription.next_plan_id or subscription.plan_id]

    def is_live(self, subscription: Subscription) -> bool:
        """Whether it is served, or would be if it renewed now that its timer has rung."""
        was_served = subscription.status in ("active", "grace")
        return subscription.is_served(self.unit.now - _TIMER_SLACK if was_served else self.unit.now)

    def is_ending(self, subscription: Subscription) -> bool:
        return self.is_live(subscription) and (subscription.paid_until or self.unit.now) <= self.unit.now

    def note_if_late(self, subscription: Subscription) -> None:
        """Call it before a renewal. If the login was shut out, the wait until it works again is owed."""
        was_shut_out = subscription.login is not None and subscription.id in self._shut_out
        if was_shut_out and not subscription.is_served(self.unit.now):
            self.change(subscription, late_since=self.unit.now)

    def standing(self, subscription: Subscription | None = None) -> list[Period]:
        """The periods that have not been taken back: of one subscription, or of all."""
        periods = (each for each in self.periods if each.returned_minor is None)
        return [each for each in periods if subscription is None or each.subscription_id == subscription.id]

    # Credit

    def add_credit(self, source: Account, amount: Money, memo: str, cause_id: str) -> None:
        """A negative amount goes from the credit to `source`."""
        self.credit[amount.currency] += amount.minor
        customer_rules.add_credit(self.unit, self.customer_id, source, amount, memo, cause_id)

    def shortfall_minor(self, currency: str) -> int:
        return max(-self.credit[currency] - self.reserved[currency], 0)

    # The end date

    def end_at(self, subscription: Subscription, end: datetime | None, anchor_day: int | None, why: str) -> None:
        before = subscription.paid_until
        self.unit.audit(subscription, iso(before) if before else "unpaid", iso(end) if end else "unpaid", why)
        # Reminders whose time has passed are not sent for the new date.
        self.change(subscription, paid_until=end, anchor_day=anchor_day, reminded_at=self.unit.now)
        if subscription.next_plan_at:  # Whatever is bought from this end on is of the next plan.
            self.change(subscription, next_plan_at=min(subscription.next_plan_at, end or self.unit.now))
        self._apply_grace(subscription)

    def move_end(self, subscription: Subscription, end: datetime, why: str) -> None:
        """The anchor follows, unless the end stays on its day: 28 February may stand for the 31st."""
        local, before = end.astimezone(self.zone), subscription.paid_until
        same_day = before is not None and before.astimezone(self.zone).date() == local.date()
        self.end_at(subscription, end, subscription.anchor_day if same_day else local.day, why)

    def _apply_grace(self, subscription: Subscription) -> None:
        end, grace = subscription.paid_until, durations.length(self.plan_of(subscription).grace)
        self.change(subscription, grace_until=end and end + grace)

    # The clock

    def keep_time(self) -> None:
        """Brings each status up to now, and sends the reminder that is due."""
        for subscription in self.subscriptions.values():
            self._start_next_plan(subscription)
            self._apply_grace(subscription)
            if subscription.is_served(self.unit.now):
                self.change(subscription, cut_off_at=None)
            self._become(subscription, self.status_of(subscription))
            if self.is_reminder_due(subscription):
                self.change(subscription, reminded_at=self.unit.now)
                self.announce("reminder", subscription, **self._bill(subscription))

    def _start_next_plan(self, subscription: Subscription) -> None:
        if subscription.next_plan_at and subscription.next_plan_at <= self.unit.now:
            self.change(subscription, plan_id=subscription.next_plan_id, next_plan_id=None, next_plan_at=None)
            self.unit.audit(subscription, None, "changed", "the plan that was waiting began")
            self.announce("changed", subscription)

    def status_of(self, subscription: Subscription) -> Status:
        if not subscription.is_running:
            return "suspended" if subscription.enabled else "cancelled"
        if subscription.paid_until and self.unit.now < subscription.paid_until:
            return "active"
        return "grace" if subscription.is_served(self.unit.now) else "expired"

    def _become(self, subscription: Subscription, status: Status) -> None:
        if status == subscription.status:
            return
        if subscription.is_running and subscription.status in ("suspended", "cancelled"):
            self.announce("resumed", subscription)
        self.unit.audit(subscription, subscription.status, status)
        self.change(subscription, status=status)
        self.announce_status(subscription)

    def announce_status(self, subscription: Subscription) -> None:
        if what := _ON_BECOMING.get(subscription.status):
            self.announce(what, subscription, **self._bill(subscription) if subscription.is_running else {})

    def _reminder_times(self, subscription: Subscription) -> list[datetime]:
        end, dealt_with = subscription.paid_until, subscription.reminded_at
        if end is None or subscription.status != "active":
            return []
        times = (end - durations.length(lead) for lead in self.plan_of(subscription).reminders)
        return [at for at in times if dealt_with is None or at > dealt_with]

    def is_reminder_due(self, subscription: Subscription) -> bool:
        return any(at <= self.unit.now for at in self._reminder_times(subscription))

    def due_minor(self, subscription: Subscription) -> int:
        plan = self.plan_to_buy(subscription)
        return max(plan.amount_minor - self.credit[plan.currency], 0)

    def note_sums_due(self) -> None:
        """Messages and bills go by the stored sum, which changes in the same commit as the end."""
        for subscription in self.subscriptions.values():
            if (due_minor := self.due_minor(subscription)) != subscription.due_minor:
                self.change(subscription, due_minor=due_minor)
                if subscription.is_running:
                    self.announce("due_changed", subscription, **self._bill(subscription))

    def _bill(self, subscription: Subscription) -> dict[str, Any]:
        return {"due_minor": self.due_minor(subscription), "currency": self.plan_of(subscription).currency}

    def to_cut_off(self) -> list[Subscription]:
        return [
            each for each in self.subscriptions.values() if each.status == "expired" and each.login and each.may_log_in
        ]

    def cut_off(self, subscription: Subscription) -> None:
        self.change(subscription, cut_off_at=self.unit.now)
        self.unit.audit(subscription, None, "cut off")
        self.announce("cut_off", subscription)

    def wake(self, subscription: Subscription, at: datetime) -> None:
        """A timer that a later one has replaced still runs, and finds nothing to do."""
        if at != subscription.wake_at:
            self.change(subscription, wake_at=at)
            self.unit.enqueue(WAKE_JOB, "", subscription.id, at, at=iso(at))

    def set_timers(self) -> None:
        for subscription in self.subscriptions.values():
            ends = subscription.paid_until, subscription.grace_until, subscription.next_plan_at
            times = [*self._reminder_times(subscription), *ends]
            if subscription.is_running and (ahead := [at for at in times if at and at > self.unit.now]):
                self.wake(subscription, min(ahead))

    # Events

    def announce(self, what: str, subscription: Subscription, **more: Any) -> None:
        self._news[what, subscription.id] = more

    def publish(self) -> None:
        """Each event shows its subscription as the transaction leaves it."""
        for subscription in self.subscriptions.values():
            if _access(subscription) != self._access_read.get(subscription.id):
                self.announce("access_changed", subscription)
        for (what, id), more in self._news.items():
            data = self.view(self.subscriptions[id]).model_dump() | more
            self.unit.emit_data(f"subscription.{what}", id, data)

    def view(self, subscription: Subscription) -> SubscriptionView:
        view = SubscriptionView.model_validate(subscription)
        view.restoring_since = self.restoring.get(subscription.id)
        return view


def _access(subscription: Subscription) -> tuple[object, ...]:
    return subscription.login, subscription.may_log_in, subscription.grace_until, subscription.plan_id
