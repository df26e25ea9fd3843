"""Running totals for the overview and the lists. A transaction only appends lines, so no writer waits for another."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time, tzinfo

from risiti.books.model import Order, Payment, Payout, Receipt
from risiti.books.rules.unit_of_work import UnitOfWork


@dataclass(slots=True)
class Tally:
    tenant_id: str
    at: datetime
    measure: str
    connection_id: str | None = None
    currency: str | None = None
    count: int = 1
    amount_minor: int = 0
    folded: bool = False


def of(unit: UnitOfWork) -> list[Tally]:
    """What the unit's writes add to the totals. A row that changed is taken out as it was, and put in as it is."""
    rows, lines = unit.writes.rows, []
    for receipt in rows.new(Receipt):
        lines += _of_receipt(receipt, 1)
    for before, after in rows.changed(Receipt):
        lines += _of_receipt(before, -1) + _of_receipt(after, 1)
    for was, payment in rows.changed(Payment):
        lines += _of_payment(was, -1) + _of_payment(payment, 1)
    kinds: tuple[type[Order | Payment | Payout], ...] = Order, Payment, Payout
    for kind in kinds:
        lines += [_by_status(row, 1) for row in rows.new(kind)]
        for old, new in rows.changed(kind):
            lines += _by_status(old, -1), _by_status(new, 1)
    for notice in unit.writes.notices:
        # Pulls and files repeat what we know as a matter of course, so only what was sent to us counts.
        if notice.outcome == "duplicate" and notice.route in ("webhook", "staff"):
            lines.append(Tally(unit.tenant_id, _quarter_hour(notice.created_at), "duplicate"))
    return _summed(lines)


def by_day(lines: Iterable[Tally], zone: tzinfo) -> list[Tally]:
    def at_midnight(line: Tally) -> Tally:
        line.at, line.folded = datetime.combine(line.at.astimezone(zone), time(), zone), True
        return line

    return _summed(map(at_midnight, lines))


def _of_receipt(receipt: Receipt, sign: int) -> list[Tally]:
    if receipt.merged_into or receipt.settlement_id:
        return []
    if receipt.leg != "in":
        parts = {"out" if receipt.direction == "out" else "came back": receipt.amount_minor}
    else:
        # A fee that the payer added goes with the rest.
        others_minor = receipt.amount_minor if receipt.others_minor >= receipt.worth_minor else receipt.others_minor
        ours = "recovered" if receipt.looked_up or receipt.route in ("listing", "file") else "collected"
        parts = {ours: receipt.amount_minor - others_minor, "others": others_minor}
    at, where = _quarter_hour(receipt.occurred_at), (receipt.connection_id, receipt.currency)
    return [Tally(receipt.tenant_id, at, name, *where, sign, sign * minor) for name, minor in parts.items() if minor]


def _by_status(row: Order | Payment | Payout, sign: int) -> Tally:
    """Its measure is such as `order.paid`."""
    measure = f"{type(row).__name__.lower()}.{row.status}"
    return Tally(
        row.tenant_id, _quarter_hour(row.created_at), measure, None, row.currency, sign, sign * row.amount_minor
    )


def _of_payment(payment: Payment, sign: int) -> list[Tally]:
    failed_as = payment.failure["class"] if payment.failure else None
    measure = {"completed": "paid", "held": "paid", "abandoned": "unknown", "failed": failed_as}.get(payment.status)
    return [Tally(payment.tenant_id, _quarter_hour(payment.created_at), measure, count=sign)] if measure else []


def _quarter_hour(moment: datetime) -> datetime:
    """A quarter of an hour lies within one day in every time zone."""
    return moment.replace(minute=moment.minute // 15 * 15, second=0, microsecond=0)


def _summed(lines: Iterable[Tally]) -> list[Tally]:
    sums: dict[object, Tally] = {}
    for line in lines:
        total = sums.setdefault((line.at, line.measure, line.connection_id, line.currency), line)
        if total is not line:
            total.count += line.count
            total.amount_minor += line.amount_minor
    return [total for total in sums.values() if total.count or total.amount_minor]
