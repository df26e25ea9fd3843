"""Each payout and refund that the merchant asked for, against what its provider did and could have said."""

from collections import defaultdict

from risiti.common.money import Money
from risiti.infra.db import Row
from risiti.testing.drill.audit.money import Movements
from risiti.testing.drill.audit.reviews import Reviews
from risiti.testing.drill.business import Business, Send
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.mix import own_digits
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.simulator import Payout, Simulator

_PAYOUTS = """
    SELECT payouts.id, status, sends, provider_id, failure ->> 'code' AS failure, receipt_id, receipts.order_reference,
           coalesce(destination ->> 'till', destination ->> 'account', destination ->> 'phone') AS destination
    FROM payouts LEFT JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, refund_of)
    WHERE payouts.tenant_id = $1"""
_DUE = {"paid": "completed", "failed": "failed", "returned": "reversed"}
_MOST_SENDS = 3  # As the docs say, and not read from the engine.


async def check(site: Site, business: Business, movements: Movements, reviews: Reviews, findings: Findings) -> None:
    rows = {
        row["order_reference"] or own_digits(row["destination"] or ""): row
        for row in await site.rows(_PAYOUTS, business.tenant_id)
    }
    receipts = {id(each.moved): each.receipts for each in movements if each.moved.direction == "out"}
    made = taken_on(business)
    for send in business.sends:
        simulator, row = business.connections[send.connection].simulator, rows.get(send.to)
        noun = "refund of" if send.kind == "refund" else "payout to"
        what, amount = (
            f"{business.name}'s {send.connection} {noun} {send.to}",
            Money(send.amount_minor, simulator.currency),
        )
        first, *repeats = made.pop((send.connection, send.to), [None])
        for _ in repeats:
            findings.sent_twice.add(what, amount)
        if row is None and first and send.to in business.lost_refunds:
            continue
        if row is None:
            findings.payouts_wrong.add(f"{what} is not stored", amount)
        elif row["status"] == "processing" and _nobody_can_say(send, simulator, first, row):
            reviews.explain_one(row["id"])
            findings.payouts_unknown.add(what, amount)
        elif not repeats and (fault := _fault(send, first, row, receipts.get(id(first and first.moved), ()))):
            findings.payouts_wrong.add(f"{what} {fault}", amount)
    for (name, to), payouts in made.items():
        for each in payouts:
            unasked = f"{business.name}'s {name} paid {to}, which nobody asked for"
            findings.payouts_wrong.add(unasked, Money(each.amount_minor, each.currency))


def taken_on(business: Business) -> dict[tuple[str, str], list[Payout]]:
    """What the providers took on, by connection and `Send.to`. A refund of no order of ours is a part's own doing."""
    made: defaultdict[tuple[str, str], list[Payout]] = defaultdict(list)
    for name, connection in business.connections.items():
        for payout in connection.simulator.payouts:
            if payout.account != connection.account:
                continue
            paid = payout.refund_of
            # A refund that goes as a payout has only its payer's number.
            order = business.orders.get((paid.payer if paid else payout.destination).removeprefix("+"))
            if order or not paid:
                made[name, order or own_digits(payout.destination)].append(payout)
    return made


def _nobody_can_say(send: Send, simulator: Simulator, payout: Payout | None, row: Row) -> bool:
    """Whether the payout may stay unknown. One that was paid never may, since a statement or a listing shows it."""
    if send.is_calm:
        return False
    if payout is None:  # The request may yet arrive, so only a provider that refuses a repeat can be sent it again.
        return send.kind in simulator.pays_repeats_of or row["sends"] == _MOST_SENDS
    # Only the engine knows whether it lived to store the reply. `Silence` shows that it does store one.
    has_id = payout.is_reported or row["provider_id"]
    return payout.status == "failed" and send.kind in simulator.needs_own_id_for and not has_id


def _fault(send: Send, payout: Payout | None, row: Row, receipts: tuple[str, ...]) -> str | None:
    if payout is None:
        # Half an hour on, a provider that lists a payment's refunds has shown that the request was lost.
        if (send.kind, row["status"], row["failure"]) == ("refund", "failed", "never_made") and not send.is_calm:
            return None
        return f"was never sent, and is {row['status']}"
    if payout.amount_minor != send.amount_minor:
        return f"was sent as {Money(payout.amount_minor, payout.currency)}"
    if row["status"] != _DUE.get(payout.status):
        return f"is {payout.status} at its provider, and {row['status']} in the books"
    if payout.status == "paid" and row["receipt_id"] not in receipts:
        return "was completed with other money than its own"
    return None
