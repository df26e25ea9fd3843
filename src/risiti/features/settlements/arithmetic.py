"""Does a settlement add up? Pure sums over the payments that it may cover, and the refunds that it may net."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from itertools import accumulate

from risiti.books.model import Settlement


@dataclass(frozen=True, slots=True, eq=False)
class Due:
    """A receipt, as a settlement would count it."""

    receipt_id: str
    number: str | None
    occurred_at: datetime
    amount_minor: int
    """Negative for money that went back."""
    fee_minor: int = 0
    listed_net_minor: int | None = None
    is_return: bool = False
    """A refund or a chargeback, or the winning back of one."""
    is_late: bool = False
    """An earlier settlement left it out."""

    @property
    def net_minor(self) -> int:
        return self.amount_minor - self.fee_minor


@dataclass(slots=True)
class Verdict:
    covered: list[Due] = field(default_factory=list)
    netted: list[Due] = field(default_factory=list)
    left_out: list[Due] = field(default_factory=list)
    """Payments that it should have paid for, and did not."""
    suspects: list[Due] = field(default_factory=list)
    """Payments of one price, when it is short by one of them and nothing says which."""
    charged_minor: int = 0
    """Fees and duty that the provider states, and that no receipt has booked."""
    unexplained_minor: int = 0
    """Negative if it paid more than the books can account for."""


def _net(dues: Sequence[Due]) -> int:
    return sum(each.net_minor for each in dues)


def _stated(settlement: Settlement, *kinds: str) -> int:
    return sum(settlement.deductions.get(kind, 0) for kind in kinds)


def stated_returns(settlement: Settlement) -> int:
    """A provider that does not say what a deduction is for most often means refunds."""
    return _stated(settlement, "refunds", "chargebacks", "other")


def of_listed(settlement: Settlement, listed: list[Due], waiting: list[Due], zone: tzinfo) -> Verdict:
    """`waiting` is what no settlement counts, oldest first, and has none of `listed`."""
    unpaid = [each for each in listed if each.listed_net_minor == 0]
    verdict = _explained(settlement, [each for each in listed if each not in unpaid], waiting)
    verdict.left_out += unpaid
    if verdict.unexplained_minor < 0:  # It may pay, without listing it again, for what an earlier one only listed.
        late = [each for each in waiting if each.is_late]
        if made_up := _run(late, -verdict.unexplained_minor):
            verdict.covered += made_up
            verdict.unexplained_minor = 0
    verdict.left_out += skipped(settlement, verdict.covered, waiting, zone)
    return verdict


def skipped(settlement: Settlement, covered: list[Due], waiting: list[Due], zone: tzinfo) -> list[Due]:
    """The payments of the days that it covers, made before it, that it does not mention."""
    if not (times := [each.occurred_at for each in covered if not each.is_late]):
        return []
    first, last, cut_off = _day(min(times), zone), _day(max(times), zone), max(settlement.occurred_at, *times)
    return [
        each
        for each in waiting
        if not each.is_return
        and not each.is_late
        and first <= _day(each.occurred_at, zone) <= last
        and each.occurred_at <= cut_off
    ]


def of_total(settlement: Settlement, waiting: list[Due], zone: tzinfo) -> Verdict:
    """For a provider that lists nothing. It settles the oldest payments first, and whole days of them as a rule."""
    payments = [each for each in waiting if not each.is_return and each.occurred_at <= settlement.occurred_at]
    on_time = [each for each in payments if not each.is_late]
    lines = [on_time] if len(on_time) == len(payments) else [payments, on_time]
    days = [
        _explained(settlement, line[:count], waiting, is_inferred=True)
        for line in lines
        for count in range(1, len(line) + 1)
        if count == len(line) or _day(line[count].occurred_at, zone) != _day(line[count - 1].occurred_at, zone)
    ]
    if exact := next((it for it in days if not (it.unexplained_minor or it.left_out)), None):
        return exact
    enough = next((it for it in days if it.unexplained_minor >= 0), None)
    if enough and not enough.unexplained_minor:
        return enough
    # The provider's day may end at another hour than ours.
    paid_minor = settlement.amount_minor + settlement.fee_minor + stated_returns(settlement)
    for line in lines:
        for count, net_minor in enumerate(accumulate(each.net_minor for each in line), 1):
            if net_minor == paid_minor:
                return _explained(settlement, line[:count], waiting, is_inferred=True)
    return enough or _explained(settlement, payments, waiting)


def _explained(settlement: Settlement, paid: list[Due], waiting: list[Due], *, is_inferred: bool = False) -> Verdict:
    """Accounts for the gap between what these payments were worth and what was sent."""
    verdict = _deducted(settlement, paid, waiting)
    if verdict.unexplained_minor <= 0:
        return verdict
    # The sums are tried without each price in turn, since the stated fees may or may not include that payment's.
    excess_minor = sum(each.amount_minor for each in paid) - (settlement.gross_minor or 0)
    beyond_returns_minor = verdict.unexplained_minor + _net(_returns(waiting))
    prices = {
        each.net_minor: each
        for each in paid
        if each.net_minor in (verdict.unexplained_minor, beyond_returns_minor) or each.amount_minor == excess_minor
    }
    for suspect in prices.values():
        without = _deducted(settlement, [each for each in paid if each is not suspect], waiting)
        if without.unexplained_minor:
            continue
        alike = [each for each in paid if each.net_minor == suspect.net_minor]
        if len(alike) == 1 or is_inferred:
            without.left_out, without.suspects = [suspect], alike if len(alike) > 1 else []
        else:  # The next settlement may list the right one again.
            without.covered, without.suspects, without.unexplained_minor = paid, alike, suspect.net_minor
        return without
    return verdict


def _returns(waiting: Sequence[Due]) -> list[Due]:
    return [each for each in waiting if each.is_return]


def _deducted(settlement: Settlement, paid: list[Due], waiting: list[Due]) -> Verdict:
    gap_minor = _net(paid) - settlement.amount_minor
    listed_minor = sum(
        each.fee_minor if each.listed_net_minor is None else each.amount_minor - each.listed_net_minor for each in paid
    )
    new_minor = max(_stated(settlement, "fees", "duty"), listed_minor) - sum(each.fee_minor for each in paid)
    returns, stated_minor = _returns(waiting), stated_returns(settlement)
    # The fee for the transfer comes out of the same payments, or else out of the wallet.
    for fee_minor in dict.fromkeys((settlement.fee_minor, 0)):
        rest_minor = gap_minor - max(new_minor, 0) - fee_minor
        netted = _run(returns, -rest_minor)
        if netted or not rest_minor:
            return Verdict(paid, netted, charged_minor=max(new_minor, 0))
    netted = _run(returns, -stated_minor) or _enough_for(returns, stated_minor)
    gap_minor -= min(-_net(netted), max(stated_minor, 0))
    gap_minor -= max(min(settlement.fee_minor, gap_minor), 0)
    charged_minor = max(min(new_minor, gap_minor), 0)
    return Verdict(paid, netted, charged_minor=charged_minor, unexplained_minor=gap_minor - charged_minor)


def _run(dues: Sequence[Due], net_minor: int) -> list[Due]:
    """Neighbours in time that come to this much."""
    starts = {0: 0}
    for end, total in enumerate(accumulate(each.net_minor for each in dues), 1):
        if net_minor and total - net_minor in starts:
            return list(dues[starts[total - net_minor] : end])
        starts.setdefault(total, end)
    return []


def _enough_for(returns: Sequence[Due], minor: int) -> list[Due]:
    """The last may be netted only in part, with the rest of it paid from the wallet."""
    gone = [each for each in returns if each.amount_minor < 0]
    before = accumulate((-each.net_minor for each in gone), initial=0)
    return [each for each, taken_minor in zip(gone, before, strict=False) if taken_minor < minor]


def _day(moment: datetime, zone: tzinfo) -> date:
    return moment.astimezone(zone).date()
