"""A Flutterwave account's two balances and its settlements."""

import json

from aiohttp import web

from risiti.testing.sandbox.flutterwave.envelope import Row, error, key_of, major, ok, page_of, paged, time
from risiti.testing.sandbox.flutterwave.outgoing import Outgoing
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Simulator


class OwnMoney:
    def __init__(self, simulator: Simulator, outgoing: Outgoing) -> None:
        self.simulator = simulator
        self.outgoing = outgoing

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v3/balances", self._balances),
            web.get("/v3/settlements", self._settlements),
            web.get("/v3/settlements/{id}", self._settlement),
        ]

    async def _balances(self, request: web.Request) -> web.Response:
        key, rows = key_of(request), []
        for currency, held_minor in ({self.simulator.currency: 0} | self.simulator.balance(key)).items():
            available_minor = self.simulator.wallet_minor(key, currency)
            pots = {"available_balance": available_minor, "ledger_balance": held_minor - available_minor}
            rows.append({"currency": currency} | {name: major(minor, currency) for name, minor in pots.items()})
        return ok("Wallet balances fetched", rows)

    async def _settlements(self, request: web.Request) -> web.Response:
        return page_of(request, map(self._row, self.simulator.settlements_of(key_of(request))))

    async def _settlement(self, request: web.Request) -> web.Response:
        for settlement in self.simulator.settlements_of(key_of(request)):
            if settlement.id == request.match_info["id"]:
                members, meta = paged(request, settlement.listed)
                row = self._row(settlement) | {"transactions": [_member(each) for each in members]}
                return ok("Settlement fetched", row, meta=meta)
        raise error(404, "Settlement not found")

    def _row(self, settlement: Settled) -> Row:
        """Which field takes the tax on fees is not known. Here `app_fee` does."""
        chargebacks = self.outgoing.chargebacks[settlement.account]
        lost_minor = sum(each.amount_minor for each in settlement.netted if each.number in chargebacks)
        sums = {
            "gross_amount": settlement.gross_minor,
            "app_fee": settlement.fees_minor,
            "merchant_fee": 0,
            "refund": settlement.netted_minor - lost_minor,
            "chargeback": lost_minor,
            "stampduty_charge": 0,
            "net_amount": settlement.amount_minor,
        }
        return {name: major(minor, settlement.currency) for name, minor in sums.items()} | {
            "id": int(settlement.id),
            "status": "completed" if settlement.status == "sent" else "flagged",
            "currency": settlement.currency,
            "destination": "account" if settlement.destination == "bank" else "autowallet",
            "settlement_account": settlement.bank_account or "0000000001",  # Filled in for the wallet too.
            "disburse_ref": disburse_ref(settlement) if settlement.status == "sent" else None,
            "transaction_count": len(settlement.listed),
            "meta": json.dumps(list(range(len(settlement.listed)))),  # Not the ids of its transactions.
            "processed_date": None,
            "due_date": f"{settlement.at:%Y-%m-%d}T00:00:00.000Z",
            "created_at": time(settlement.at),
        }


def disburse_ref(settlement: Settled) -> str:
    return f"RV{settlement.id}"


def _member(moved: Moved) -> Row:
    return {
        "id": int(moved.number),
        "currency": moved.currency,
        "charged_amount": major(moved.amount_minor, moved.currency),
        "settlement_amount": major(moved.net_minor, moved.currency),
        "transaction_date": f"{moved.at:%Y-%m-%d}",
    }
