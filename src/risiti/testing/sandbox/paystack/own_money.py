"""A Paystack account's balance, its ledger and its settlements."""

from datetime import datetime

from aiohttp import web

from risiti.testing.sandbox.paystack import views
from risiti.testing.sandbox.paystack.envelope import INTEGRATION, Row, domain, error, key_of, ok, page_of, scale, time
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Simulator


class OwnMoney:
    def __init__(self, simulator: Simulator, transactions: dict[tuple[str, str], Row]) -> None:
        self.simulator = simulator
        self.transactions = transactions

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/balance", self._balance),
            web.get("/balance/ledger", self._ledger),
            web.get("/settlement", self._settlements),
            web.get("/settlement/{id}/transactions", self._members),
        ]

    async def _balance(self, request: web.Request) -> web.Response:
        """Without what awaits settlement."""
        key = key_of(request)
        rows = [
            {"currency": currency, "balance": self.simulator.wallet_minor(key, currency) * scale(currency)}
            for currency in {self.simulator.currency: 0} | self.simulator.balance(key)
        ]
        return ok("Balances retrieved", rows)

    async def _ledger(self, request: web.Request) -> web.Response:
        """Its `from` leaves out the day that it names. The label of a top-up is a guess."""
        key, rows = key_of(request), []
        for line in self.simulator.wallet_lines(key):
            model = {"top_up": "Topup", "settlement": "Settlement", "refund": "Refund"}.get(line.kind, "Transfer")
            row = {"id": line.serial, "domain": domain(key), "currency": line.currency, "reason": ""}
            row |= {"difference": line.signed_minor * scale(line.currency), "model_responsible": model}
            row |= {
                "integration": INTEGRATION,
                "model_row": line.serial,
                "balance": line.balance_minor * scale(line.currency),
            }
            rows.append(row | dict.fromkeys(("createdAt", "updatedAt"), time(line.at)))
        after = f"{datetime.fromisoformat(request.query.get('from', '2000-01-01')):%Y-%m-%d}"
        return page_of(request, (row for row in rows if str(row["createdAt"])[:10] > after))

    async def _settlements(self, request: web.Request) -> web.Response:
        return page_of(request, map(_row, self._to_bank(key_of(request))))

    async def _members(self, request: web.Request) -> web.Response:
        key = key_of(request)
        for settlement in self._to_bank(key):
            if settlement.id == request.match_info["id"]:
                rows = (self.transactions[key, each.number] for each in settlement.listed)
                return page_of(request, rows, views.listed_transaction)
        raise error(404, "Settlement not found", "not_found")

    def _to_bank(self, key: str) -> list[Settled]:
        """How Paystack lists one to the balance is not known, so that shows only in the ledger."""
        return [each for each in self.simulator.settlements_of(key) if each.destination == "bank"]


def _row(settlement: Settled) -> Row:
    units = scale(settlement.currency)
    return {
        "id": int(settlement.id),
        "domain": domain(settlement.account),
        "status": "success" if settlement.status == "sent" else "pending",
        "currency": settlement.currency,
        "total_processed": settlement.gross_minor * units,
        "total_fees": settlement.fees_minor * units,
        "total_amount": (settlement.gross_minor - settlement.fees_minor) * units,
        "effective_amount": settlement.amount_minor * units,
        "deductions": settlement.netted_minor * units or None,
        "settlement_date": f"{settlement.at:%Y-%m-%d}T00:00:00.000Z",
        "settled_by": None,
        "integration": INTEGRATION,
        "createdAt": time(settlement.at),
        "updatedAt": time(settlement.at),
    }
