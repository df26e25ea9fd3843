"""Undoing what credit bought when it was given by mistake. The business bears its own slip, so no debt is left.

The periods that were bought since the slip are paid for again, on paper, with only the customer's own money as it came.
Those that it does not reach go back whole, used or not. The others start when that money would have bought them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from heapq import merge
from itertools import zip_longest

from risiti.common.money import Money
from risiti.features.subscriptions import choosing, durations, returning
from risiti.features.subscriptions.layout import Time, lay_out
from risiti.features.subscriptions.model import Period
from risiti.features.subscriptions.subscriber import Subscriber

_WHY = "it was bought with credit that was given by mistake"


@dataclass(frozen=True, slots=True)
class Credit:
    at: datetime
    minor: int
    receipt_id: str | None


@dataclass(frozen=True, slots=True)
class Slip:
    """Credit that should never have been given and has now been taken away again, and what happened in between."""

    amount: Money
    given_at: datetime
    receipt_id: str | None
    own_credit: Sequence[Credit]
    """What the customer has rightly been credited since. It includes the right amount of a mistyped receipt."""
    returns: Collection[tuple[str, datetime]]
    """When each subscription returned time to the credit."""
    gifts: Collection[tuple[str, datetime]]
    """When each was given time."""


@dataclass(frozen=True, slots=True)
class _Turn:
    """A moment at which the customer's own money could buy, and the lines that it was for."""

    at: datetime
    lines: Sequence[str]
    """One period is tried for each."""
    minor: int = 0
    """The money that came."""
    starts_at: datetime | None = None
    """When the time could start, if that is before `at`."""
    buys_a_part: bool = False
    exchange: Period | None = None
    """The first period of a new plan, for which the old plan's time was given up."""


def undo(subscriber: Subscriber, slip: Slip) -> None:
    currency, left_minor = slip.amount.currency, slip.amount.minor
    bought = [each for each in subscriber.standing() if each.created_at >= slip.given_at and each.currency == currency]
    lines = {id: [each for each in bought if each.subscription_id == id] for id in subscriber.subscriptions}
    gifts = {id: _gifts_between(subscriber, slip, periods) for id, periods in lines.items()}
    meant = _meant_by_right_amount(subscriber, slip)
    kept = _pay_again(subscriber, slip, bought, meant)

    for period in reversed(bought):
        stays = kept.get(period.id)
        # Once the slip is covered, a period that only a reversal left unpaid is still owed.
        if not stays and left_minor <= 0 and subscriber.shortfall_minor(currency):
            kept[period.id] = Time(min(period.created_at, period.starts_at), period)
        else:
            left_minor -= returning.keep_share(subscriber, period, stays.minor if stays else 0, _WHY)

    for id, periods in lines.items():
        own = [kept[each.id] for each in periods if each.id in kept]
        if periods:
            times = list(merge(own, gifts[id], key=lambda each: each.at))
            lay_out(subscriber, subscriber.subscriptions[id], periods[0], times)
        if id in meant and not own and len(lines) > 1:
            subscriber.change(subscriber.subscriptions[id], saved_for=True)


def _meant_by_right_amount(subscriber: Subscriber, slip: Slip) -> list[str]:
    """The wrong amount may have gone to another line than the right one would have."""
    right = [each.minor for each in slip.own_credit if each.receipt_id and each.receipt_id == slip.receipt_id]
    return [each.id for each in choosing.costing(subscriber, slip.amount.currency, right)]


def _pay_again(subscriber: Subscriber, slip: Slip, bought: Sequence[Period], meant: Sequence[str]) -> dict[str, Time]:
    """The periods that stay, by id. A line's periods are paid for in their order."""
    credit_minor = subscriber.credit[slip.amount.currency] + sum(each.amount_minor for each in bought)
    credit_minor -= sum(each.minor for each in slip.own_credit)
    unpaid = {id: [each for each in bought if each.subscription_id == id] for id in subscriber.subscriptions}
    turns = [*_payments(subscriber, slip, bought, meant), *_other_purchases(subscriber, slip, bought)]
    exchanges = {turn.exchange for turn in turns}
    kept = {}
    for turn in sorted(turns, key=lambda each: each.at):
        credit_minor += turn.minor
        for periods in (unpaid[id] for id in turn.lines):
            if turn.exchange:  # What is still unpaid of the old plan is never bought now.
                del periods[: periods.index(turn.exchange)]
            elif not periods or periods[0] in exchanges:
                continue
            if turn.buys_a_part or periods[0].amount_minor <= credit_minor:
                period = periods.pop(0)
                if (minor := min(period.amount_minor, credit_minor)) > 0:
                    credit_minor -= minor
                    kept[period.id] = Time(turn.starts_at or turn.at, period, minor)
    return kept


def _payments(subscriber: Subscriber, slip: Slip, bought: Sequence[Period], meant: Sequence[str]) -> Iterator[_Turn]:
    """Money is for the lines that it went to. With one line, it may reach periods that the slip had bought sooner."""
    only_line = [each.subscription_id for each in bought] if len(subscriber.subscriptions) == 1 else []
    for credit in slip.own_credit:
        went_to = [each.subscription_id for each in bought if each.receipt_id and each.receipt_id == credit.receipt_id]
        is_mistyped = credit.receipt_id == slip.receipt_id
        yield _Turn(credit.at, only_line or (is_mistyped and meant) or went_to, credit.minor)


def _other_purchases(subscriber: Subscriber, slip: Slip, bought: Sequence[Period]) -> Iterator[_Turn]:
    """What a timer, an order or a change of plan bought, and what a reversal left of a period."""
    receipt_ids, returns = {slip.receipt_id, *(each.receipt_id for each in slip.own_credit)}, set(slip.returns)
    for period in bought:
        id, at = period.subscription_id, period.created_at
        if period.receipt_id is None:
            # A change of plan buys as it returns time. Only the first that it buys can be a part of a period.
            exchange = period if (id, at) in returns else None
            returns.discard((id, at))
            yield _Turn(at, [id], starts_at=min(at, period.starts_at), exchange=exchange, buys_a_part=bool(exchange))
        elif period.receipt_id not in receipt_ids:
            yield _Turn(at, [id])
    for id, last in {each.subscription_id: each for each in bought}.items():
        is_short = last.amount_minor < subscriber.plan_of(subscriber.subscriptions[id]).amount_minor
        if is_short and any(line == id and at > last.created_at for line, at in returns):
            yield _Turn(subscriber.unit.now, [id], starts_at=last.created_at, buys_a_part=True)


def _gifts_between(subscriber: Subscriber, slip: Slip, periods: Sequence[Period]) -> list[Time]:
    """Time that a person gave is the gap between one period and whatever the next one followed."""
    gifts = []
    for period, following in zip_longest(periods, periods[1:]):
        subscription = subscriber.subscriptions[period.subscription_id]
        end = following.until_before if following else subscription.paid_until
        before = following.created_at if following else subscriber.unit.now
        times = [at for id, at in slip.gifts if id == subscription.id and period.created_at <= at <= before]
        grace = durations.length(subscriber.plan_of(subscription).grace)
        start = min(times) if times and min(times) >= period.ends_at + grace else period.ends_at
        if end and end > start:
            gifts.append(Time(max(times, default=period.created_at), given=end - start))
    return gifts
