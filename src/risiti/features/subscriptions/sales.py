"""What a commit tells the sales report of the periods that it bought or changed."""

from dataclasses import dataclass
from datetime import datetime

from risiti.features.subscriptions.model import Period
from risiti.features.subscriptions.subscriber import Subscriber


@dataclass(frozen=True, slots=True)
class Sale:
    tenant_id: str
    plan_id: str
    currency: str
    sold_minor: int
    earned_minor: int
    starts_at: datetime
    ends_at: datetime
    created_at: datetime


def of(subscriber: Subscriber) -> list[Sale]:
    """A period that changed is taken out as it was, and put in as it is."""

    def sale(period: Period, sign: int) -> Sale:
        minor, times = sign * (period.amount_minor - (period.returned_minor or 0)), (period.starts_at, period.ends_at)
        return Sale(period.tenant_id, period.plan_id, period.currency, minor, minor, *times, subscriber.unit.now)

    sales = [sale(period, 1) for period in subscriber.changes.new(Period)]
    for before, after in subscriber.changes.changed(Period):
        sales += sale(before, -1), sale(after, 1)
    return [each for each in sales if each.sold_minor]
