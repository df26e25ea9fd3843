"""Credit buys whole periods, and the rest stays."""

from datetime import datetime, timedelta

from risiti.books import accounts
from risiti.money import Money
from risiti.outbox import Event
from risiti.subscriptions import durations
from risiti.subscriptions.account import Account, Fresh
from risiti.subscriptions.model import SERVICE, Period, Subscription

# A fortune paid for an hourly plan must not make a transaction without end. What is left buys more later.
_MOST_AT_ONCE = 1000
LAST_YEAR = 2199
# A timer always runs a little late. Later than this, Risiti was down, and FreeRADIUS has ended the service itself.
_TIMER_SLACK = timedelta(hours=1)


def spend(account: Account) -> None:
    """Fresh receipts count one at a time, so that each is told what it bought, however close together they came."""
    for receipt in account.fresh:
        account.credit[receipt.currency] -= receipt.credited_minor
    for currency in list(account.credit):
        _buy(account, currency)
    for receipt in account.fresh:
        account.credit[receipt.currency] += receipt.credited_minor
        _tell(account, receipt, _buy(account, receipt.currency))


def _next_to_end(account: Account, currency: str) -> Subscription | None:
    """Credit is saved up for whichever ends first, so that a cheap plan cannot starve a dear one."""
    return min(
        (
            each
            for each in account.subscriptions.values()
            if each.enabled and account.plan_of(each).currency == currency
        ),
        key=lambda each: (each.suspended, each.paid_until or each.created_at, each.id),
        default=None,
    )


def _buy(account: Account, currency: str) -> list[Subscription]:
    renewed: list[Subscription] = []
    while len(renewed) < _MOST_AT_ONCE:
        subscription = _next_to_end(account, currency)
        if not subscription or subscription.suspended or account.due_minor(subscription):
            break
        if subscription.paid_until and subscription.paid_until.year >= LAST_YEAR:
            break
        _renew(account, subscription)
        renewed.append(subscription)
    return renewed


def _renew(account: Account, subscription: Subscription) -> None:
    folio, plan = account.folio, account.plan_of(subscription)
    start, end, anchor_day = following(account, subscription, plan.period)
    if account.was_shut_out(subscription) and not subscription.is_served(folio.now):
        folio.change(subscription, late_since=folio.now)
    price = Money(plan.amount_minor, plan.currency)
    period = folio.add(
        Period,
        "per",
        subscription_id=subscription.id,
        amount_minor=price.minor,
        currency=price.currency,
        starts_at=start,
        ends_at=end,
        until_before=subscription.paid_until,
        anchor_before=subscription.anchor_day,
    )
    account.periods.append(period)
    account.credit[price.currency] -= price.minor
    folio.post(accounts.customer(account.customer_id), SERVICE, price, "period", None, subscription.id)
    account.end_at(subscription, end, anchor_day, f"bought for {price}")
    account.announce("extended", subscription)


def following(account: Account, subscription: Subscription, duration: str) -> tuple[datetime, datetime, int]:
    """The start, end and anchor day of more time: from the current end if service never stopped, else from now."""
    now = account.folio.now
    if subscription.paid_until:
        end, anchor_day = durations.after(subscription.paid_until, duration, account.zone, subscription.anchor_day)
        is_just_ending = subscription.status in ("active", "grace") and subscription.is_served(now - _TIMER_SLACK)
        if subscription.is_served(now) or (is_just_ending and end > now):
            return subscription.paid_until, end, anchor_day
    return now, *durations.after(now, duration, account.zone)


def _tell(account: Account, receipt: Fresh, renewed: list[Subscription]) -> None:
    subscription = renewed[-1] if renewed else _next_to_end(account, receipt.currency)
    data = {
        "receipt": receipt.id,
        "number": receipt.number,
        "amount_minor": receipt.amount_minor,
        "currency": receipt.currency,
        "customer": account.customer_id,
        "credit_minor": account.credit[receipt.currency],
        "periods": len(renewed),
        **dict.fromkeys(("subscription", "status", "paid_until", "due_minor")),
    }
    if subscription and (renewed or receipt.credited_minor):
        data |= {
            "subscription": subscription.id,
            "status": account.status_of(subscription),
            "paid_until": subscription.paid_until,
            "due_minor": 0 if renewed else account.due_minor(subscription),
        }
    folio = account.folio
    folio.writes.events.append(Event(folio.tenant_id, "receipt.settled", receipt.id, data, folio.now))


def make_up_wait(account: Account, subscription: Subscription, since: datetime, restored_at: datetime) -> None:
    """A late renewal starts when the login works again. Clearing `late_since` is why it moves only once."""
    if subscription.late_since != since or subscription.paid_until is None:
        return
    account.folio.change(subscription, late_since=None)
    if restored_at <= since:  # Two nodes' clocks.
        return
    wait = restored_at - since
    for period in account.standing():
        if period.subscription_id == subscription.id and period.created_at >= since:
            account.folio.change(period, starts_at=period.starts_at + wait, ends_at=period.ends_at + wait)
            if period.until_before and period.until_before > since:
                account.folio.change(period, until_before=period.until_before + wait)
    account.move_end(subscription, subscription.paid_until + wait, "waited for service")
    account.announce("changed", subscription)
