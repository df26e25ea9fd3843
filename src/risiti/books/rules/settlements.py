"""Settlements and top-ups: the tenant's own money, which is never income.

Once it is sent, a settlement to the bank rests in `transit`. It leaves by a bank's credit (`bank_matching.py`), by a
person's word that it arrived, or by being written off. A top-up is the same backwards.
"""

from datetime import timedelta
from typing import Any

from risiti.books.model import ListedPayment, NewDue, Receipt, Settlement, SettlementStatus, Standing
from risiti.books.received import Outcome, ReceivedNotice
from risiti.books.rules import accounts, cutover
from risiti.books.rules.accounts import Account
from risiti.books.rules.unit_of_work import ONCE, UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.rails import own_money

Report = own_money.Settlement | own_money.TopUp

CHECK_JOB = "settlement.check"
MATCH_JOB = "settlement.match"
SAME_WITHIN = timedelta(days=3)  # A person may give the day on which the bank credited it, after a weekend.

_STEPS: tuple[SettlementStatus, ...] = ("pending", "withheld", "sent", "failed", "void")
_ANNOUNCED = {"withheld", "short", "arrived", "failed", "void"}


# What is reported


def apply(unit: UnitOfWork, received: ReceivedNotice, report: Report) -> tuple[Outcome, Settlement | None]:
    kind = kind_of(report)
    known = next((each for each in unit.settlements() if (each.key, each.kind) == (report.key, kind)), None)
    if doubt := received.notice.doubt:
        if not known:
            summary = f"A {kind.replace('_', '-')} of {report.amount} is not booked. {doubt.summary}"
            unit.open_review("concern", received.digest, f"{summary} If it is real, enter it.", report.amount, ONCE)
        return ("duplicate" if known else "parked"), known
    known = known or _entered_as(unit, received, report)
    if known is None:
        # Providers give whole seconds.
        if (start := cutover.start_for(unit, received)) and report.occurred_at < start.replace(microsecond=0):
            return "earlier", None
        known = _add(unit, received, report)
    elif known.status == "sent" and _status_of(report) == "sent" and known.amount != report.amount:
        summary = f"{known.title} is booked as {known.amount}, but a later report gives {report.amount}."
        unit.open_review("concern", known.id, summary, report.amount, str(report.amount))
        return "differs", known
    return _follow(unit, known, report), known


def kind_of(report: Report) -> str:
    return "top_up" if isinstance(report, own_money.TopUp) else "settlement"


def like(unit: UnitOfWork, connection_id: str | None, report: Report) -> list[Settlement]:
    """Those that may be the same money, though no key says so. One with the same number comes first."""
    near = [
        each
        for each in unit.settlements()
        if (each.connection_id, each.kind, each.currency) == (connection_id, kind_of(report), report.amount.currency)
        and each.status not in ("failed", "void")
        and abs(each.occurred_at - report.occurred_at) <= SAME_WITHIN
        and (has_number(each, report.number) or each.amount == report.amount)
    ]
    return sorted(near, key=lambda it: (not has_number(it, report.number), abs(it.occurred_at - report.occurred_at)))


def has_number(settlement: Settlement, number: str | None) -> bool:
    return bool(number) and str(settlement.number).upper() == str(number).upper()


def _entered_as(unit: UnitOfWork, received: ReceivedNotice, report: Report) -> Settlement | None:
    """A person's entry of this money takes the provider's key. If they gave another amount, it is voided instead."""
    entries = (each for each in like(unit, received.connection_id, report) if each.is_on_persons_word)
    if received.route == "staff" or (entry := next(entries, None)) is None:
        return None
    if (entry.amount, entry.destination) != (report.amount, _facts_of(report)["destination"]):
        void(unit, entry, f"the provider reports it as {report.amount}")
        return None
    unit.change(entry, key=report.key, number=report.number or entry.number)
    unit.audit(entry, None, "note", "The provider has reported it.")
    return entry


def _add(unit: UnitOfWork, received: ReceivedNotice, report: Report) -> Settlement:
    settlement = unit.add(
        Settlement,
        "stl",
        connection_id=received.connection_id,
        kind=kind_of(report),
        key=report.key,
        entry_id=received.attempt_id if received.route == "staff" else None,
        route=received.route,
        **_facts_of(report),
    )
    unit.audit(settlement, None, "pending")
    return settlement


def _status_of(report: Report) -> SettlementStatus:
    return "sent" if isinstance(report, own_money.TopUp) else report.state


def _facts_of(report: Report) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "amount_minor": report.amount.minor,
        "currency": report.amount.currency,
        "occurred_at": report.occurred_at,
        "number": report.number,
        "destination": "bank",
    }
    if isinstance(report, own_money.Settlement):
        deductions: dict[str, int] = {}
        for each in report.deductions:
            deductions[each.kind] = deductions.get(each.kind, 0) + each.amount_minor
        facts |= {
            "destination": report.destination,
            "bank_account": report.bank_account,
            "gross_minor": report.gross_minor,
            "deductions": deductions,
            "parts": {"minor": list(report.parts_minor)} if report.parts_minor else {},
        }
    return facts


def _follow(unit: UnitOfWork, settlement: Settlement, report: Report) -> Outcome:
    """Takes what is news in the report. A stale one changes nothing."""
    before, status = settlement.status, _status_of(report)
    if _STEPS.index(status) < _STEPS.index(before):
        return "duplicate"
    if status == "failed":
        if before != "failed":
            _end(unit, settlement, "failed")
        return "duplicate" if before == "failed" else "applied"
    if before != "sent":  # Until it is sent, the provider may still change its sums.
        unit.change(settlement, **_facts_of(report))
    if status != before:
        unit.set_status(settlement, status)
    if status != "sent":
        restate(unit, settlement)
        return "noted"
    if before != "sent":
        unit.emit("settlement.sent", settlement)
        _move(unit, settlement, 1, settlement.kind.replace("_", "-"))
        if settlement.awaited_minor:
            enqueue_match(unit, settlement)
    if _add_details(unit, settlement, report) or before != "sent":
        unit.change(settlement, is_checked=settlement.kind == "top_up")
        _enqueue_check(unit, settlement)
    restate(unit, settlement)
    return "duplicate" if before == "sent" else "booked"


def _add_details(unit: UnitOfWork, settlement: Settlement, report: Report) -> bool:
    """Whether there were any."""
    version = settlement.version
    unit.change(
        settlement, **{name: it for name, it in _facts_of(report).items() if it and not getattr(settlement, name)}
    )
    set_cost(unit, settlement, "fee_minor", max(report.fee_minor, settlement.fee_minor))
    covers = report.covers if isinstance(report, own_money.Settlement) else None
    if covers and len(covers) > (settlement.listed or 0):
        unit.change(settlement, listed=len(covers))
        for each in covers:
            facts = each.keys[0], each.number, each.amount_minor, each.net_minor, each.occurred_at
            unit.writes.listed += [ListedPayment(unit.tenant_id, settlement.id, key, *facts) for key in each.keys]
    return settlement.version > version


def _end(unit: UnitOfWork, settlement: Settlement, status: SettlementStatus, note: str | None = None) -> None:
    """Whatever it moved comes back by new entries."""
    if settlement.status == "sent":
        for receipt_id in list(settlement.postings):
            release(unit, settlement, unit.get(Receipt, receipt_id), "the settlement that it matched did not happen")
        set_cleared(unit, settlement, "confirmed_minor", 0)
        set_cleared(unit, settlement, "lost_minor", 0)
        for cost in ("fee_minor", "charged_minor", "written_off_minor"):
            set_cost(unit, settlement, cost, 0)
        _move(unit, settlement, -1, "settlement undone")
        unit.change(settlement, unexplained_minor=0, left_out_minor=0, earlier_minor=0, lacking=0, findings={})
        _enqueue_check(unit, settlement)
    unit.set_status(settlement, status, note)
    restate(unit, settlement)


def _enqueue_check(unit: UnitOfWork, settlement: Settlement) -> None:
    is_itemised = settlement.listed or unit.terms_of(settlement.connection_id).settles_payments
    if settlement.kind == "settlement" and is_itemised:
        unit.enqueue(CHECK_JOB, settlement.connection_id, settlement.id)
    else:
        unit.change(settlement, is_checked=True)


def enqueue_match(unit: UnitOfWork, settlement: Settlement) -> None:
    unit.enqueue(MATCH_JOB, unit.tenant_id, settlement.id)


def new_dues(unit: UnitOfWork) -> list[NewDue]:
    """The receipts that the unit books at a provider, or moves there, and that a settlement should count."""

    def is_due(receipt: Receipt) -> bool:
        if receipt.leg == "reversal" and receipt.direction == "in":  # A loss won back is. A returned payout is not.
            undone = unit.find(Receipt, receipt.reverses_id)
            return undone is not None and undone.leg == "reversal"
        return receipt.leg in ("in", "reversal")

    rows = unit.writes.rows
    moved = [after for before, after in rows.changed(Receipt) if after.connection_id != before.connection_id]
    return [
        NewDue(unit.tenant_id, each.id, each.connection_id, each.occurred_at)
        for each in (*rows.new(Receipt), *moved)
        if each.connection_id and unit.terms_of(each.connection_id).settles_payments and is_due(each)
    ]


# What a person says


def confirm(unit: UnitOfWork, settlement: Settlement, note: str | None) -> None:
    """What is in transit has reached a bank account that no connection reports or, for a top-up, has left one."""
    require_sent(settlement)
    if settlement.in_transit_minor:
        unit.audit(settlement, None, "confirmed", note)
        set_cleared(unit, settlement, "confirmed_minor", settlement.confirmed_minor + settlement.in_transit_minor)
        restate(unit, settlement)


def accept(unit: UnitOfWork, settlement: Settlement, reason: str) -> None:
    """What it is short by will not come, and is a fee. A payment that it left out is still owed."""
    require_sent(settlement)
    if not settlement.is_in_question:
        if settlement.is_accepted or settlement.lost_minor:
            return
        raise Conflict(f"{settlement.title} is not short, so there is nothing to write off.")
    unit.audit(settlement, None, "accepted", reason)
    set_cleared(unit, settlement, "lost_minor", settlement.lost_minor + settlement.short_at_bank_minor)
    set_cost(unit, settlement, "written_off_minor", max(settlement.unexplained_minor, 0))
    unit.change(settlement, is_accepted=True)
    restate(unit, settlement)


def reopen(unit: UnitOfWork, settlement: Settlement, reason: str | None) -> None:
    """Undoes `accept`."""
    if settlement.status == "sent" and (settlement.is_accepted or settlement.lost_minor):
        unit.audit(settlement, None, "reopened", reason)
        set_cleared(unit, settlement, "lost_minor", 0)
        set_cost(unit, settlement, "written_off_minor", 0)
        unit.change(settlement, is_accepted=False)
        restate(unit, settlement)


def unmatch(unit: UnitOfWork, settlement: Settlement, reason: str | None) -> None:
    """Puts all of it back in transit. The books will not match it with the same postings again, but a person may."""
    if not (settlement.postings or settlement.confirmed_minor):
        return
    unit.audit(settlement, None, "unmatched", reason)
    for receipt in [unit.get(Receipt, id) for id in settlement.postings]:
        unit.change(settlement, refused=settlement.refused | {each.key: True for each in unit.keys_of(receipt)})
        release(unit, settlement, receipt, "a person said that it is not the settlement that it matched")
    set_cleared(unit, settlement, "confirmed_minor", 0)
    set_cleared(unit, settlement, "lost_minor", 0)
    restate(unit, settlement)


def void(unit: UnitOfWork, settlement: Settlement, reason: str) -> None:
    if not settlement.is_on_persons_word:
        raise Conflict(f"{settlement.title} was reported by its provider, so it cannot be voided.")
    if settlement.status != "void":
        _end(unit, settlement, "void", reason)


def require_sent(settlement: Settlement) -> None:
    if settlement.status != "sent":
        raise Conflict(f"{settlement.title} is {settlement.status}, so no money is on its way.")


# Its entries


def release(unit: UnitOfWork, settlement: Settlement, receipt: Receipt, because: str) -> None:
    """The bank's posting is not this settlement after all. It becomes what it would have been with no match."""
    match = settlement.postings[receipt.id]
    unit.change(settlement, postings={id: it for id, it in settlement.postings.items() if id != receipt.id})
    other = accounts.provider(receipt.connection_id) if match["is_set_aside"] else accounts.SUSPENSE
    post(unit, settlement, other, -receipt.amount_minor, "unmatched from settlement", receipt)
    unit.audit(receipt, settlement.id, "unmatched", because)
    if match["is_set_aside"]:  # Its row's notice remains, and can be matched again.
        for claimed in unit.keys_of(receipt):
            unit.release_key(claimed.leg, claimed.key)
        unit.change(receipt, merged_into=receipt.id)
        return
    unit.change(receipt, settlement_id=None, assigned_by=None)
    unit.emit("receipt.assigned" if match["is_announced"] else "receipt.recorded", receipt)
    unit.review_unowned(receipt, receipt.amount, because)


def post(
    unit: UnitOfWork, settlement: Settlement, to: Account, minor: int, memo: str, receipt: Receipt | None = None
) -> None:
    """Clears this much of it from transit to an account or, if negative, puts it back."""
    signed_minor = -minor if settlement.kind == "top_up" else minor
    _post(unit, settlement, to, accounts.transit(settlement.connection_id), signed_minor, memo, receipt)
    unit.change(settlement, in_transit_minor=settlement.in_transit_minor - minor)


_CLEARED = {"confirmed_minor": (accounts.BANK, "arrived"), "lost_minor": (accounts.FEES, "written off")}
_COSTS = {"fee_minor": "settlement fee", "charged_minor": "deducted", "written_off_minor": "written off"}


def set_cleared(unit: UnitOfWork, settlement: Settlement, field: str, minor: int) -> None:
    """Sets one of the sums that leave transit with no posting, and books the difference."""
    account, memo = _CLEARED[field]
    post(unit, settlement, account, minor - getattr(settlement, field), memo)
    unit.change(settlement, **{field: minor})


def set_cost(unit: UnitOfWork, settlement: Settlement, field: str, minor: int) -> None:
    """Sets one of the sums that the provider kept, and books the difference."""
    provider = accounts.provider(settlement.connection_id)
    _post(unit, settlement, accounts.FEES, provider, minor - getattr(settlement, field), _COSTS[field])
    unit.change(settlement, **{field: minor})


def _move(unit: UnitOfWork, settlement: Settlement, sign: int, memo: str) -> None:
    if settlement.destination == "bank":
        post(unit, settlement, accounts.provider(settlement.connection_id), -sign * settlement.amount_minor, memo)


def _post(
    unit: UnitOfWork,
    settlement: Settlement,
    debit: Account,
    credit: Account,
    signed_minor: int,
    memo: str,
    receipt: Receipt | None = None,
) -> None:
    sides = (debit, credit) if signed_minor > 0 else (credit, debit)
    amount = Money(abs(signed_minor), settlement.currency)
    unit.post(*sides, amount, memo, receipt, settlement.id, moved_at=None if receipt else settlement.occurred_at)


def restate(unit: UnitOfWork, settlement: Settlement) -> None:
    """Call it after any change. It works out where the settlement stands, and announces that."""
    has_findings = settlement.unexplained_minor or settlement.left_out_minor or settlement.lacking
    if not (has_findings or settlement.lost_minor):  # What a person accepted is no more, so their word on it lapses.
        unit.change(settlement, is_accepted=False)
    standing: Standing
    if settlement.status != "sent":
        standing = settlement.status
    else:
        standing = "short" if settlement.short_minor else "in_transit" if settlement.in_transit_minor else "arrived"
    if standing == settlement.standing:
        return
    if standing in _ANNOUNCED:
        unit.emit("settlement.voided" if standing == "void" else f"settlement.{standing}", settlement)
    elif settlement.standing == "arrived":
        unit.emit("settlement.unmatched", settlement)
    unit.change(settlement, standing=standing)
