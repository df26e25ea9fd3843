"""Compares the simulators' records with the ledger. It reads the tables itself, and uses none of the engine's rules."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta

from risiti.common.money import Money
from risiti.testing.drill.business import PLAN_DAYS, PLAN_MINOR, Business, Connection
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.moved import Moved

# What the entries, and not the receipt's own row, say came in (or went out, if negative), fees apart.
_BOOKED = """
    SELECT receipts.id, receipts.currency, ledger.moved_minor, ledger.suspense_minor,
           (SELECT provider FROM connections WHERE id = receipts.connection_id),
           ARRAY[receipts.number, payouts.provider_id, payouts.provider_reference, payments.code]
               || ARRAY(SELECT key FROM receipt_keys WHERE (tenant_id, receipt_id) = (receipts.tenant_id, receipts.id))
               AS names,
           EXISTS (SELECT FROM reviews WHERE (tenant_id, receipt_id) = (receipts.tenant_id, receipts.id)
                   AND status = 'open' AND kind IN ('unmatched', 'payment_held')) AS in_review
    FROM (SELECT tenant_id, receipt_id,
                 sum(amount_minor * ((debit LIKE 'provider:%')::int - (credit LIKE 'provider:%')::int))::bigint
                     AS moved_minor,
                 sum(amount_minor * ((credit = 'suspense')::int - (debit = 'suspense')::int))::bigint AS suspense_minor
          FROM entries WHERE tenant_id = $1 AND receipt_id IS NOT NULL AND 'fees' NOT IN (debit, credit)
          GROUP BY 1, 2) AS ledger
    LEFT JOIN receipts ON (receipts.tenant_id, receipts.id) = (ledger.tenant_id, ledger.receipt_id)
    LEFT JOIN payouts ON (payouts.tenant_id, payouts.id) = (receipts.tenant_id, receipts.payout_id)
    LEFT JOIN payments ON (payments.tenant_id, payments.id) = (receipts.tenant_id, receipts.payment_id)
    WHERE moved_minor <> 0 AND receipts.settlement_id IS NULL"""  # The tenant's own money is in `_check_balances`.
_HELD = """
    SELECT account, currency, sum(amount_minor)::bigint AS minor
    FROM (SELECT debit, currency, amount_minor FROM entries WHERE tenant_id = $1
          UNION ALL SELECT credit, currency, -amount_minor FROM entries WHERE tenant_id = $1)
        AS lines(account, currency, amount_minor)
    WHERE account ~ '^(provider:|transit:|bank$)' GROUP BY 1, 2"""
_CREDIT = """
    SELECT account, currency, sum(amount_minor)::bigint AS minor
    FROM (SELECT credit, currency, amount_minor FROM entries
          UNION ALL SELECT debit, currency, -amount_minor FROM entries) AS lines(account, currency, amount_minor)
    WHERE account LIKE 'customer:%' GROUP BY 1, 2"""
_PERIODS = """
    SELECT customer_id, paid_until, min(starts_at) AS since, count(*) FROM periods
    JOIN subscriptions ON (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id)
    GROUP BY 1, 2"""


@dataclass(slots=True)
class _Movement:
    connection: str
    moved: Moved
    booked_minor: int = 0
    in_review: bool = False
    is_stranded: bool = False
    """It is in suspense with no open review."""


async def audit(site: Site, businesses: list[Business], acknowledged: set[bytes]) -> Findings:
    findings = Findings()
    for business in businesses:
        movements = [
            _Movement(name, moved) for name, connection in business.connections.items() for moved in connection.money()
        ]
        await _count_money(site, business, movements, findings)
        banks = {f"the {currency} bank": bank for currency, bank in business.banks.items()}
        await _check_balances(site, business, business.connections | banks, movements, findings)
        owned = [each.moved for each in movements if each.moved.direction == "in" and not each.in_review]
        _check_orders(business, owned, findings)
        await _check_customers(site, business, owned, findings)
        await _check_sends(site, business, findings)
    stored = await site.rows("SELECT sha256(body) AS digest FROM notices WHERE route IN ('webhook', 'query')")
    for digest in acknowledged.difference(row["digest"] for row in stored):
        findings.forgotten.add(f"the callback with SHA-256 {digest.hex()}")
    return findings


async def _count_money(site: Site, business: Business, movements: list[_Movement], findings: Findings) -> None:
    # Providers on one network report the same codes. Any other counts its own ids, so two can give the same one.
    issuers = {
        called: connection.network.name if connection.network else name
        for name, connection in business.connections.items()
        for called in (name, connection.simulator.provider)
    }
    issuer = issuers.get
    named = {(issuer(each.connection), str(each.moved.direction), each.moved.number): each for each in movements}
    # A prompt that was only ever queried has no number in the books, but it has the code that the payer was shown.
    prompts = (each for each in movements if business.connections[each.connection].simulator.provider == "mpesa")
    named |= {(issuer("mpesa"), "in", each.moved.reference): each for each in prompts if each.moved.reference}
    for row in await site.rows(_BOOKED, business.tenant_id):
        direction, minor = "in" if row["moved_minor"] > 0 else "out", abs(row["moved_minor"])
        matches = (
            named.get((issuer(row["provider"]), direction, name.rpartition(":")[2])) for name in row["names"] if name
        )
        if (movement := next(filter(None, matches), None)) is None or movement.moved.currency != row["currency"]:
            findings.doubled.add(f"receipt {row['id']} is of money that never moved", Money(minor, row["currency"]))
            continue
        movement.booked_minor += minor
        movement.in_review |= row["in_review"]
        movement.is_stranded |= row["suspense_minor"] > 0 and not row["in_review"]

    reviews = await site.rows("SELECT subject FROM reviews WHERE status = 'open' AND kind = 'lookalike'")
    parked = {row["subject"].rpartition(":")[2] for row in reviews}
    for each in movements:
        moved = each.moved
        what, whole = f"{each.connection} {moved.direction} {moved.number}", Money(moved.amount_minor, moved.currency)
        difference = Money(abs(each.booked_minor - whole.minor), whole.currency)
        each.in_review |= each.booked_minor == 0 and moved.number in parked
        findings.moved.add(what, whole)
        if each.booked_minor > whole.minor:
            findings.doubled.add(what, difference)
        elif each.in_review and each.booked_minor in (0, whole.minor):
            findings.in_review.add(what, whole)
        elif each.booked_minor < whole.minor:
            findings.lost.add(what, difference)
        elif each.is_stranded:
            findings.lost.add(f"{what} is in suspense with no review", whole)


async def _check_balances(
    site: Site, business: Business, connections: dict[str, Connection], movements: list[_Movement], findings: Findings
) -> None:
    """Each connection's account holds what its provider holds, after every fee, and nothing is in transit."""
    truth = {name: Counter(each.simulator.balance(each.account)) for name, each in connections.items()}
    rows = await site.rows("SELECT number FROM receipts WHERE leg = 'fee' AND merged_into IS NULL")
    fees_alone = {row["number"] for row in rows}  # A statement's charge is booked even if its payout is parked.
    for each in movements:
        if connections[each.connection].rail.passes_money_on:  # Here it stands for the account that it pays into too.
            truth[each.connection][each.moved.currency] += each.moved.net_minor
        if each.in_review and not each.booked_minor:  # It is parked, and gets its entries when a person has decided.
            booked_fee_minor = each.moved.fee_minor if each.moved.number in fees_alone else 0
            unbooked_minor = each.moved.net_minor + each.moved.unreported_fee_minor + booked_fee_minor
            truth[each.connection][each.moved.currency] -= unbooked_minor
    due = {
        (f"provider:{connections[name].id}", currency): minor
        for name, held in truth.items()
        for currency, minor in held.items()
    }
    booked = {(row["account"], row["currency"]): row["minor"] for row in await site.rows(_HELD, business.tenant_id)}
    names = {each.id: name for name, each in connections.items()}
    for account, currency in sorted(due.keys() | booked.keys()):
        ours, theirs = (Money(side.get((account, currency), 0), currency) for side in (booked, due))
        if ours != theirs:
            kind, _, id = account.partition(":")
            what = f"the {kind} account of {names.get(id, 'the business')} has {ours}, not {theirs}"
            findings.unbalanced.add(what, Money(abs(ours.minor - theirs.minor), currency))


def _check_orders(business: Business, owned: list[Moved], findings: Findings) -> None:
    """One `order.paid` for each order that was paid, however often it was delivered, and none for any other."""
    payers = {moved.payer.removeprefix("+") for moved in owned}
    for payer, order in business.orders.items():
        due, told = int(payer in payers), len(business.merchant.paid_orders.get(order, ()))
        if told != due:
            findings.unfulfilled.add(f"{order} had {told} order.paid events, not {due}")


async def _check_customers(site: Site, business: Business, owned: list[Moved], findings: Findings) -> None:
    """Each has exactly the periods that their money bought, was told when they end, and keeps the rest."""
    paid: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for moved in owned:
        paid[moved.reference][moved.currency] += moved.amount_minor
    credit = {(row["account"], row["currency"]): row["minor"] for row in await site.rows(_CREDIT)}
    periods = {row["customer_id"]: row for row in await site.rows(_PERIODS)}
    subscribers = set(business.subscribers)
    currencies = sorted({each.simulator.currency for each in business.connections.values()})
    for account in (*business.subscribers, *business.account_holders):
        id = business.customers[account]
        due = paid[account]["KES"] // PLAN_MINOR if account in subscribers else 0
        given = periods[id]["count"] if id in periods else 0
        if given != due:
            findings.unfulfilled.add(f"{account} bought {due} periods, and has {given}")
        elif due:
            end, told = periods[id]["since"] + due * timedelta(days=PLAN_DAYS), business.merchant.paid_until.get(id)
            if not end == periods[id]["paid_until"] == told:
                findings.unfulfilled.add(
                    f"{account} paid until {end}, has {periods[id]['paid_until']}, was told {told}"
                )
        for currency in currencies:
            spent_minor = given * PLAN_MINOR if currency == "KES" else 0
            left, held = paid[account][currency] - spent_minor, credit.get((f"customer:{id}", currency), 0)
            if left != held:
                findings.unfulfilled.add(f"{account} has {Money(held, currency)}, not {Money(left, currency)}")


async def _check_sends(site: Site, business: Business, findings: Findings) -> None:
    """Nobody is prompted or paid twice, and every payout is either sent or known to be in doubt."""
    prompted: set[str] = set()  # At any provider, since a failover could prompt one payer at two.
    for connection in business.connections.values():
        simulator = connection.simulator
        paid: set[str] = set()
        sends = [
            ("payout to", each.destination, each.amount_minor, paid)
            for each in simulator.payouts
            if each.account == connection.account
        ]
        sends += [
            ("charge to", each.payer, each.amount_minor, prompted)
            for each in simulator.charges.values()
            if each.account == connection.account
        ]
        for kind, party, minor, seen in sends:
            if party.removeprefix("+") in seen:
                findings.sent_twice.add(f"{simulator.provider} {kind} {party}", Money(minor, simulator.currency))
            seen.add(party.removeprefix("+"))
    for row in await site.rows(
        "SELECT * FROM payouts WHERE tenant_id = $1 AND status IN ('pending', 'processing')", business.tenant_id
    ):
        amount = Money(row["amount_minor"], row["currency"])
        if row["status"] == "pending":
            findings.unfulfilled.add(f"{row['kind']} {row['id']} was never sent", amount)
        else:
            findings.payouts_unknown.add(f"{row['kind']} {row['id']}", amount)
