"""A Monnify account's settlements, and the wallet's balance and statement."""

import re
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.monnify.collections import Collections, status_of
from risiti.testing.sandbox.monnify.envelope import LAGOS, day_first, error, is_within, iso, naira, ok, page
from risiti.testing.sandbox.settlements import Settled, ToppedUp


class OwnMoney(Collections):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.wallets: dict[str, str] = {}
        """Their numbers, by account."""

    def routes(self) -> list[web.RouteDef]:
        return [
            *super().routes(),
            web.get("/api/v2/disbursements/wallet-balance", self._wallet_balance),
            web.get("/api/v1/disbursements/wallet/{number}/statement", self._wallet_statement),
            web.get("/api/v1/settlement-detail", self._settlement_detail),
            web.get("/api/v1/transactions/find-by-settlement-reference", self._members),
        ]

    def new_credentials(self) -> dict[str, Any]:
        credentials = super().new_credentials()
        self.wallets[self.account_of(credentials)] = credentials["wallet_account_number"]
        return credentials

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        if number := credentials.get("wallet_account_number"):
            self.wallets[self.account_of(credentials)] = number

    # Settlements

    def own_money_id(self) -> str:
        return f"LB{super().own_money_id()}"

    def settled(self, settlement: Settled) -> None:
        """Its rows have no fee and no net."""
        rows = [status_of(self.transactions[each.number]) for each in settlement.listed]
        event = {
            "amount": naira(settlement.amount_minor),
            "settlementTime": day_first(settlement.at),
            "transactionsCount": len(rows),
            "transactions": [{name: row[name] for name in row if name != "settlementAmount"} for row in rows],
        }
        self.notify(settlement.account, "SETTLEMENT", event | self._named(settlement))

    def _named(self, settlement: Settled) -> dict[str, Any]:
        to_bank = settlement.destination == "bank"
        number = settlement.bank_account or "0000000001" if to_bank else self.wallets.get(settlement.account)
        return {"settlementReference": settlement.id, "destinationAccountNumber": number}

    def _sent(self, account: str) -> list[Settled]:
        return [each for each in self.settlements_of(account) if each.status == "sent"]

    async def _settlement_detail(self, request: web.Request) -> web.Response:
        number = request.query["transactionReference"]
        for settlement in reversed(self._sent(self.caller(request))):
            if any(each.number == number for each in settlement.listed):
                sums = {"settlementAmount": settlement.amount_minor / 100, "settledDate": iso(settlement.at)}
                paid = {"beneficiaryType": "MERCHANT", "settlementInformation": sums | self._named(settlement)}
                return ok({"transaction": status_of(self.transactions[number]), "beneficiaries": [paid]})
        raise error(404, "Settlement not found")

    async def _members(self, request: web.Request) -> web.Response:
        asked = request.query
        for settlement in self._sent(self.caller(request)):
            if settlement.id == asked["reference"]:
                return page(asked, [self.transactions[each.number] for each in settlement.listed], view=status_of)
        raise error(404, "Settlement not found")

    # The wallet

    def vet_wallet(self, account: str, number: str | None) -> None:
        """Any ten digits will do for a merchant whose wallet this simulator has not been told of."""
        if not re.fullmatch(self.wallets.get(account, "[0-9]{10}"), str(number)):
            raise error(400, "Invalid account number: the wallet is not this merchant's")

    def topped_up(self, top_up: ToppedUp) -> None:
        after_minor = self.wallet_minor(top_up.account, "NGN")
        activity = {
            "accountNumber": self.wallets.get(top_up.account),
            "amount": top_up.amount_minor / 100,
            "currency": "566",
            "balanceBefore": (after_minor - top_up.amount_minor) / 100,
            "balanceAfter": after_minor / 100,
            "reference": _funding_reference(top_up.id),
            "activityTime": f"{top_up.at.astimezone(LAGOS):%Y-%m-%d %I:%M:%p}",  # As malformed as Monnify's.
        }
        self.notify(top_up.account, "ACCOUNT_ACTIVITY", activity)

    async def _wallet_balance(self, request: web.Request) -> web.Response:
        account = self.caller(request)
        self.vet_wallet(account, request.query.get("accountNumber"))
        held = naira(self.wallet_minor(account, "NGN"))
        return ok({"availableBalance": held, "ledgerBalance": held})

    async def _wallet_statement(self, request: web.Request) -> web.Response:
        account, asked = self.caller(request), request.query
        self.vet_wallet(account, request.match_info["number"])
        rows = [
            {
                "walletTransactionReference": _funding_reference(line.id) if line.kind == "top_up" else line.id,
                "transactionType": "CREDIT" if line.signed_minor > 0 else "DEBIT",
                "amount": abs(line.signed_minor) / 100,
                "availableBalanceBefore": (line.balance_minor - line.signed_minor) / 100,
                "availableBalanceAfter": line.balance_minor / 100,
                "transactionDate": iso(line.at).replace("+00:00", "+0000"),
                "status": "COMPLETED",
            }
            for line in self.wallet_lines(account)
            if is_within(asked, line.at, "startDate", "endDate")
        ]
        return page(asked, rows, number="pageNo", size="pageSize")


def _funding_reference(id: str) -> str:
    return f"MFY_WTP_TRF_{id}_CBA_CREDIT_0_CREDIT_0"
