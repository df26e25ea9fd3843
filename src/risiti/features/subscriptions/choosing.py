"""Which of a customer's subscriptions their money is for."""

from collections.abc import Sequence

from risiti.features.subscriptions.model import Subscription
from risiti.features.subscriptions.subscriber import Subscriber, UntoldReceipt


def in_turn(subscriber: Subscriber, currency: str) -> list[Subscription]:
    """Credit is saved up for the first. So a cheap line cannot starve a dear one, nor a lapsed line a live one."""

    def turn(each: Subscription) -> tuple[object, ...]:
        is_lapsed = not subscriber.is_live(each)
        is_out_of_reach = is_lapsed and subscriber.due_minor(each) > 0
        end = each.paid_until or each.created_at
        return each.suspended, not each.saved_for, is_lapsed, is_out_of_reach, end, each.id

    lines = (each for each in subscriber.subscriptions.values() if each.enabled)
    return sorted((each for each in lines if subscriber.plan_of(each).currency == currency), key=turn)


def named_by(subscriber: Subscriber, receipt: UntoldReceipt) -> Subscription | None:
    """By its payment, order or bill."""
    lines = in_turn(subscriber, receipt.currency)
    return next((each for each in lines if each.id == receipt.subscription_id and receipt.credited_minor), None)


def meant_by_sum(subscriber: Subscriber, receipt: UntoldReceipt) -> list[Subscription]:
    """The line whose sum due or price the receipt equals, or else all lines if it equals what they cost together."""
    # The credit includes the receipt, so it equals a price if the receipt was the sum due.
    return costing(subscriber, receipt.currency, [subscriber.credit[receipt.currency], receipt.credited_minor])


def costing(subscriber: Subscriber, currency: str, sums_minor: Sequence[int]) -> list[Subscription]:
    """The line, or all the lines together, whose price is the first of these sums that fits any."""
    lines = [each for each in in_turn(subscriber, currency) if each.is_running]
    choices = [*([each] for each in lines), lines]
    for minor in sums_minor:
        for choice in choices:
            if minor == sum(subscriber.plan_to_buy(each).amount_minor for each in choice):
                return choice
    return []
