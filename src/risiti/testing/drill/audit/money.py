"""Finds each movement in the ledger, and checks that it is there once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from risiti.common.money import Money
from risiti.testing.drill.audit.reviews import Reviews
from risiti.testing.drill.business import Business, Connection
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.moved import Moved

# What each receipt's entries, and not its own row, say came in (or went out, if negative), fees apart, and where it is.
# The tenant's own money is left to `check_balances`.
_BOOKED = """
    WITH lines AS (
        SELECT receipt_id, account, sum(minor)::bigint AS minor
        FROM entries, LATERAL (VALUES (credit, amount_minor), (debit, -amount_minor)) AS side(account, minor)
        WHERE tenant_id = $1 AND receipt_id IS NOT NULL AND 'fees' NOT IN (debit, credit)
        GROUP BY 1, 2 HAVING sum(minor) <> 0),
    ledger AS (
        SELECT receipt_id, -sum(minor) FILTER (WHERE account LIKE 'provider:%')::bigint AS moved_minor,
               jsonb_object_agg(account, minor) FILTER (WHERE account !~ '^(provider:|returns|reserved)') AS held
        FROM lines GROUP BY 1)
    SELECT receipts.id, receipts.connection_id, receipts.currency, receipts.leg, moved_minor, held,
           ARRAY[receipts.number, payouts.provider_id, payouts.provider_reference, payments.code]
               || ARRAY(SELECT key FROM receipt_keys WHERE (tenant_id, receipt_id) = ($1, receipts.id)) AS names
    FROM ledger
    JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, ledger.receipt_id)
    LEFT JOIN payouts ON (payouts.tenant_id, payouts.id) = ($1, receipts.payout_id)
    LEFT JOIN payments ON (payments.tenant_id, payments.id) = ($1, receipts.payment_id)
    WHERE moved_minor <> 0 AND receipts.settlement_id IS NULL"""
_HELD = """
    SELECT account, currency, sum(minor)::bigint AS minor
    FROM entries, LATERAL (VALUES (debit, amount_minor), (credit, -amount_minor)) AS side(account, minor)
    WHERE tenant_id = $1 AND account ~ '^(provider:|transit:|bank$)' GROUP BY 1, 2"""
_FEES_ALONE = "SELECT number FROM receipts WHERE tenant_id = $1 AND leg = 'fee' AND merged_into IS NULL"


@dataclass(slots=True, eq=False)
class Movement:
    """Money that really moved, and what the books made of it."""

    business: Business
    connection: str
    moved: Moved
    booked_minor: int = 0
    receipts: tuple[str, ...] = ()
    held: Counter[str] = field(default_factory=Counter)
    """Where its entries leave it, by account."""
    is_parked: bool = False
    """It has no entries, and waits in a review."""

    def __str__(self) -> str:
        return f"{self.business.name}'s {self.connection} {self.moved.direction} {self.moved.number}"

    @property
    def amount(self) -> Money:
        return Money(self.moved.amount_minor, self.moved.currency)


class Movements(list[Movement]):
    def __init__(self, business: Business) -> None:
        self._named: dict[tuple[str, str, str], Movement] = {}
        for name, connection in business.connections.items():
            issuer = _issuer(connection)
            for moved in connection.money():
                self.append(movement := Movement(business, name, moved))
                way = _way(moved.direction == "in", is_reversal=bool(moved.reverses))
                self._named[issuer, way, moved.number] = movement
                # A prompt that was only ever queried has no number in the books, but it has the prompt's code.
                if connection.simulator.provider == "mpesa" and moved.payer in business.orders:
                    self._named[issuer, way, moved.reference] = movement

    def named(self, issuer: str, way: str, names: list[str]) -> Movement | None:
        return next(filter(None, (self._named.get((issuer, way, name)) for name in names)), None)


def _way(came_in: bool, *, is_reversal: bool) -> str:
    """A gateway may count these apart, so that one number names one of each."""
    return ("won back" if is_reversal else "in") if came_in else "out"


def _issuer(connection: Connection) -> str:
    """Providers on one network report the same codes. Any other counts its own ids, so two can give the same one."""
    return connection.network.name if connection.network else connection.simulator.provider


async def trace(site: Site, business: Business, everyones: Mapping[Business, Movements], findings: Findings) -> None:
    """Adds each of the tenant's receipts to the movement that it is of."""
    issuers = {connection.id: _issuer(connection) for connection in business.connections.values()}
    for row in await site.rows(_BOOKED, business.tenant_id):
        way, minor = _way(row["moved_minor"] > 0, is_reversal=row["leg"] == "reversal"), abs(row["moved_minor"])
        names = [name.rpartition(":")[2] for name in row["names"] if name]
        wanted = issuers.get(row["connection_id"], ""), way, names
        movement = everyones[business].named(*wanted)
        if movement and movement.moved.currency == row["currency"]:
            movement.booked_minor += minor
            movement.receipts += (row["id"],)
            movement.held.update(row["held"] or {})
        elif leaked := next(filter(None, (each.named(*wanted) for each in everyones.values())), None):
            findings.misdirected.add(f"{leaked} is in {business.name}'s books", Money(minor, row["currency"]))
        else:
            findings.doubled.add(f"receipt {row['id']} is of money that never moved", Money(minor, row["currency"]))


def count(movements: Movements, reviews: Reviews, findings: Findings) -> None:
    """No two movements of a drill agree in all that their reports show, so none has a reason to be parked."""
    cancel_out = _unseen_and_won_back(movements)
    for each in movements:
        whole = each.amount
        difference = Money(abs(each.booked_minor - whole.minor), whole.currency)
        each.is_parked = not each.booked_minor and reviews.explain_one(each.moved.number)
        findings.moved.add(str(each), whole)
        if each.is_parked:
            findings.needless_reviews.add(f"{each} is parked", whole)
        elif each.booked_minor > whole.minor:
            findings.doubled.add(str(each), difference)
        elif each.booked_minor < whole.minor and each not in cancel_out:
            findings.lost.add(str(each), difference)


def _unseen_and_won_back(movements: Movements) -> set[Movement]:
    """A dispute's loss and its return, if neither is booked. A listing says only "won", so the loss can go unseen."""
    unbooked = [each for each in movements if each.moved.reverses and not each.booked_minor]
    losses = {(each.connection, each.moved.number): each for each in unbooked if each.moved.direction == "out"}
    pairs: set[Movement] = set()
    for each in unbooked:
        loss = losses.get((each.connection, str(each.moved.reverses)))
        if loss and each.moved.direction == "in" and each.amount == loss.amount:
            pairs |= {loss, each}
    return pairs


async def check_balances(site: Site, business: Business, movements: Movements, findings: Findings) -> None:
    """Each connection's account holds what its provider holds, after every fee, and nothing is in transit."""
    connections = business.connections | {f"the {currency} bank": bank for currency, bank in business.banks.items()}
    truth = {name: Counter(each.simulator.balance(each.account)) for name, each in connections.items()}
    # A statement's charge is booked even if its payout is parked.
    fees_alone = {number for (number,) in await site.rows(_FEES_ALONE, business.tenant_id)}
    for each in movements:
        if connections[each.connection].rail.passes_money_on:  # Here it stands for the account that it pays into too.
            truth[each.connection][each.moved.currency] += each.moved.net_minor
        if each.is_parked:  # It has been counted already.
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
            what = f"{business.name}'s {kind} account of {names.get(id, 'the business')} has {ours}, not {theirs}"
            findings.unbalanced.add(what, Money(abs(ours.minor - theirs.minor), currency))
