"""A clerk may give a code the wrong network, or mistype it. Then the provider's report shares no key with the entry.

The same code on another network is the same money, so the provider's network wins. Another code proves nothing: both
are booked, and a person is asked if the two are too alike to be chance.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from risiti.books.model import Order, Receipt
from risiti.books.received import ReceivedNotice
from risiti.books.rules import accounts, matching
from risiti.books.rules.load_plan import LoadPlan, Search
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.typos import one_slip_from
from risiti.rails.networks import NETWORKS
from risiti.rails.notice import Movement

_WITHIN = timedelta(days=7)  # Either may be a few days late, and some reports give no time of their own.


# What to load


def plan_for_notice(plan: LoadPlan, received: ReceivedNotice, money: Movement, now: datetime) -> None:
    if money.leg != "in" or not money.network:
        return
    if received.route != "staff":
        plan.unlocked_keys.update(_on_other_networks(money))
        plan.around(money.amount.minor, "typed code", _around(money, now))
    elif money.network_code:
        plan.keys.update(_on_other_networks(money))  # Locked, so that the provider's report cannot slip past it.
        _plan_for_entry(plan, money, received.order_id)


def plan_for_receipt(plan: LoadPlan, receipt: Receipt) -> None:
    plan.around(receipt.amount_minor, "typed code", _around(receipt, receipt.created_at))
    if receipt.code_is_typed:
        _plan_for_entry(plan, receipt, receipt.order_id)


def _plan_for_entry(plan: LoadPlan, entry: Movement | Receipt, order_id: str | None) -> None:
    plan.unlocked_keys.update(_one_slip_away(entry))
    plan.whole_orders.update(filter(None, [order_id]))
    plan.locked_amounts.add(entry.amount.minor)


def _on_other_networks(money: Movement) -> list[str]:
    if not (code := money.network_code):
        return []
    rivals = (each for each in NETWORKS.values() if each.currency == money.amount.currency)
    return [each.key(code) for each in rivals if each.name != money.network]


def _one_slip_away(entry: Movement | Receipt) -> list[str]:
    return [f"{entry.network}:{code}" for code in sorted(one_slip_from(str(entry.network_code)))]


def _around(money: Movement | Receipt, now: datetime) -> Search:
    start, _ = matching.span(money, now)
    return Search(start - _WITHIN, start + _WITHIN)


# The wrong network


def agree_on_network(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Movement:
    """Puts a clerk's code on the network of the other report of it, so that the two share a key."""
    code = money.network_code
    if money.leg != "in" or not code or unit.receipt_under("in", own_key := f"{money.network}:{code}"):
        return money
    for key in _on_other_networks(money):
        receipt = unit.receipt_under("in", key)
        # Two networks may give out one number, so something else must agree too.
        if receipt is None or not (
            receipt.amount == money.amount or _is_for(receipt, owner.customer_id, owner.order_id)
        ):
            continue
        if received.route == "staff":
            return replace(money, network=receipt.network, keys=(key,))
        if receipt.code_is_typed:
            unit.audit(receipt, None, "note", "The provider's network replaces the clerk's.")
            unit.release_key("in", key)
            unit.claim_key(receipt, "in", own_key)
            unit.change(receipt, network=money.network)
            break
    return money


def confirm(unit: UnitOfWork, entry: Receipt, report: Movement) -> None:
    """Once a provider has reported the code, the entry is no slip for another. Another entry may be a slip for it."""
    if entry.code_is_typed and report.network_code == entry.network_code:
        unit.change(entry, code_is_typed=False)
        matching.reconsider_lookalikes(unit, entry)
        unit.enqueue(matching.COMPARE_JOB, "", None, receipt=entry.id)


# The wrong code


def lookalikes_of(unit: UnitOfWork, receipt: Receipt) -> list[Receipt]:
    """The providers' receipts that this entry may have meant, or the entries that may have meant this receipt."""
    if not receipt.code_is_typed:
        span = _around(receipt, unit.now)
        entries = unit.receipts_around(receipt.amount, "typed code", span) if receipt.network else []
        return [entry for entry in entries if _may_have_meant(unit, entry, receipt)]
    reports = [each for key in _one_slip_away(receipt) if (each := unit.receipt_under("in", key))]
    if (order := unit.find(Order, receipt.order_id)) and unit.has_receipts_on(order):
        reports += unit.receipts_on(order)
    return [report for report in reports if _may_have_meant(unit, receipt, report)]


def _may_have_meant(unit: UnitOfWork, entry: Receipt, report: Receipt) -> bool:
    if (
        report.code_is_typed
        or not report.network
        or report.amount != entry.amount
        or abs(report.occurred_at - entry.occurred_at) > _WITHIN
        or any(each.merged_into or each.reversed_minor or each.settlement_id for each in (entry, report))
    ):
        return False
    if entry.order_id and entry.order_id == report.order_id:
        is_paid_twice = any(accounts.order(entry.order_id) not in unit.holdings(each) for each in (entry, report))
        if is_paid_twice:
            return True
    has_owner = bool(report.customer_id or report.order_id or report.payment_id)
    return (
        (share_an_owner(entry, report) or not has_owner or not (entry.customer_id or entry.order_id))
        and entry.network == report.network
        and report.network_code in one_slip_from(str(entry.network_code))
    )


def share_an_owner(one: Receipt, other: Receipt) -> bool:
    return _is_for(one, other.customer_id, other.order_id)


def _is_for(receipt: Receipt, customer_id: str | None, order_id: str | None) -> bool:
    return bool((customer_id and customer_id == receipt.customer_id) or (order_id and order_id == receipt.order_id))
