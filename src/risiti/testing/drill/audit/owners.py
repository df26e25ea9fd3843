"""Whose each payment was, by the simulators' records, and whether the ledger gave it to them."""

from collections import Counter

from risiti.common.money import Money
from risiti.testing.drill.audit.money import Movement, Movements
from risiti.testing.drill.audit.reviews import Reviews
from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.moved import Moved


def owner_of(business: Business, moved: Moved) -> str | None:
    """`order:<reference>` or `customer:<account number>`. None if no report of it can name an owner.

    Some report of each payment shows its reference, or else the whole number of a payer who was asked for only one.
    """
    if order := business.orders.get(moved.payer.removeprefix("+")):
        return f"order:{order}"
    if moved.reference in business.customers:
        return f"customer:{moved.reference}"
    return business.owners.get(moved.payer)


async def check(site: Site, business: Business, movements: Movements, reviews: Reviews, findings: Findings) -> None:
    orders = await site.rows("SELECT id, reference FROM orders WHERE tenant_id = $1", business.tenant_id)
    names = {f"order:{id}": f"order:{reference}" for id, reference in orders}
    names |= {f"customer:{id}": f"customer:{account}" for account, id in business.customers.items()}
    gone_back = _gone_back(movements)
    for each in movements:
        if not (each.moved.is_payment and each.booked_minor):
            continue
        owner, currency = owner_of(business, each.moved), each.moved.currency
        held = {names.get(account, account): minor for account, minor in each.held.items() if minor}
        if waiting_minor := held.pop("suspense", 0):
            _judge_waiting(each, owner, Money(waiting_minor, currency), reviews, findings)
        owners_minor = held.pop(owner, 0) if owner else 0
        for account, minor in held.items():
            findings.misdirected.add(
                f"{each} went to {account}, not {owner or 'suspense'}", Money(abs(minor), currency)
            )
        gone_minor = gone_back[each.connection, each.moved.number]
        if gone_minor and (kept_minor := owners_minor + gone_minor - each.booked_minor) > 0:
            findings.misdirected.add(f"{each} went back, and {owner} still has it", Money(kept_minor, currency))


def _judge_waiting(each: Movement, owner: str | None, amount: Money, reviews: Reviews, findings: Findings) -> None:
    if not reviews.explain_one(*each.receipts):
        findings.lost.add(f"{each} is in suspense with no review", amount)
    elif owner:
        findings.needless_reviews.add(f"{each} is in suspense, and its reports lead to {owner}", amount)
    else:
        findings.in_review.add(str(each), amount)


def _gone_back(movements: Movements) -> Counter[tuple[str, str]]:
    """By connection and payment: what was refunded, reversed or lost in a dispute, less what was won back."""
    gone: Counter[tuple[str, str]] = Counter()
    undone: dict[tuple[str, str], str] = {}
    for each in movements:
        moved = each.moved
        if moved.reverses and moved.direction == "out":
            undone[each.connection, moved.number] = moved.reverses
            gone[each.connection, moved.reverses] += moved.amount_minor
        elif payment := undone.get((each.connection, moved.reverses or "")):
            gone[each.connection, payment] -= moved.amount_minor
    return gone
