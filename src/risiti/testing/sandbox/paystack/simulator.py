"""Paystack collections: hosted checkouts and deposits into dedicated accounts."""

import hmac
import json
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import account_behind, serials
from risiti.testing.sandbox.paystack import views
from risiti.testing.sandbox.paystack.envelope import (
    amount_in,
    domain,
    email_in,
    error,
    key_of,
    ok,
    one_of,
    page_of,
    scale,
    time,
)
from risiti.testing.sandbox.paystack.outgoing import Outgoing
from risiti.testing.sandbox.paystack.own_money import OwnMoney
from risiti.testing.sandbox.paystack.virtual_accounts import DedicatedAccounts
from risiti.testing.sandbox.settlements import Settled, ToppedUp
from risiti.testing.sandbox.simulator import NIGERIAN_BANK_ACCOUNT, Charge, Payout, Simulator

_SMALLEST = {"NGN": 5000, "GHS": 10, "KES": 300, "ZAR": 100, "USD": 200, "XOF": 100}
_CHANNELS = {
    "card",
    "bank",
    "apple_pay",
    "ussd",
    "qr",
    "mobile_money",
    "bank_transfer",
    "eft",
    "capitec_pay",
    "payattitude",
}
_FEE_PER_MILLE = 15


class Paystack(Simulator):
    provider = "paystack"
    currency = "NGN"
    payer_phone = "+2348030000001"
    destination = NIGERIAN_BANK_ACCOUNT
    returns_payouts = True
    pays_repeats_of = ("refund",)
    asks_for_otp = True
    has_wallet = True
    nets_refunds = True
    other_currencies = ("GHS", "KES", "ZAR", "USD", "XOF")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.transactions: dict[tuple[str, str], dict[str, Any]] = {}
        """By key and reference."""
        self._signing_keys: dict[str, str] = {}
        self._ids = serials(self.clock)
        self.outgoing = Outgoing(self, self.transactions, self.notify)
        self.dedicated = DedicatedAccounts(self, self.notify)

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.post("/transaction/initialize", self._initialize),
            web.get("/transaction/verify/{reference}", self._verify),
            web.get("/transaction", self._list),
            web.get("/transaction/{id:[0-9]+}", self._fetch),
            *self.outgoing.routes(),
            *self.dedicated.routes(),
            *OwnMoney(self, self.transactions).routes(),
        ]
        # Paystack takes any path with a slash at its end too.
        return [web.route(each.method, each.path + "{slash:/?}", each.handler) for each in routes]

    def new_credentials(self) -> dict[str, Any]:
        return {"secret_key": f"sk_test_{secrets.token_hex(20)}"}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return account_behind(credentials["secret_key"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        self._signing_keys[self.account_of(credentials)] = str(credentials["secret_key"])

    async def _initialize(self, request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        reference, currency = body.get("reference") or secrets.token_hex(5), body.get("currency", "NGN")
        email, amount = email_in(body), amount_in(body)
        if not re.fullmatch(r"[A-Za-z0-9_.=-]+", str(reference)):
            raise error(400, "Invalid character in transaction reference", "invalid_params")
        if currency not in _SMALLEST:
            raise error(400, "Currency not supported by merchant", "unsupported_currency")
        if amount < _SMALLEST[currency]:
            raise error(400, "Invalid Amount Sent", "invalid_amount")
        if not _CHANNELS.issuperset(body.get("channels") or ()):
            raise error(400, "No active channel to process transaction. Please contact merchant", "invalid_params")
        if (key, reference) in self.transactions:
            raise error(400, "Duplicate Transaction Reference", "duplicate_reference")
        self._open(key, reference, amount, currency, email)["metadata"] = _metadata(body.get("metadata"))
        back = body.get("callback_url")
        charge = self.open_charge(
            id=secrets.token_hex(8),
            account=key,
            amount_minor=amount // scale(currency),
            currency=currency,
            payer=email,
            request={**body, "reference": reference},
            return_url=back and str(URL(back).update_query(trxref=reference, reference=reference)),
        )
        checkout = {
            "authorization_url": self.checkout_url(charge),
            "access_code": charge.id,
            "reference": reference,
        }
        return await self.reply(request, ok("Authorization URL created", checkout))

    async def _verify(self, request: web.Request) -> web.Response:
        transaction = self.transactions.get((key_of(request), request.match_info["reference"]))
        if transaction is None:
            raise error(400, "Transaction reference not found.", "transaction_not_found")
        return ok("Verification successful", views.transaction(transaction))

    async def _fetch(self, request: web.Request) -> web.Response:
        return ok(
            "Transaction retrieved", views.fetched_transaction(one_of(self._of(request), request, "Transaction", "id"))
        )

    async def _list(self, request: web.Request) -> web.Response:
        asked = request.query.get
        rows = [
            row
            for row in self._of(request)
            if asked("status") in (None, row["status"])
            and asked("amount") in (None, str(row["amount"]))
            and asked("customer") in (None, str(row["customer"]["id"]))
        ]
        return page_of(request, rows, views.listed_transaction, total_volume=sum(row["amount"] for row in rows))

    def _of(self, request: web.Request) -> list[dict[str, Any]]:
        key = key_of(request)
        return [row for (owner, _), row in self.transactions.items() if owner == key]

    def paid(self, charge: Charge) -> None:
        transaction = self.transactions[charge.account, charge.request["reference"]]
        transaction["authorization"] = views.card(f"SIG_{secrets.token_hex(10)}")
        self._collect(charge.account, transaction, "")

    def declined(self, charge: Charge) -> None:
        """Paystack sends no event for this."""
        transaction = self.transactions[charge.account, charge.request["reference"]]
        transaction.update(status="failed", gateway_response=charge.decline_code or "Declined")

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved:
        """`reference` is the number of the dedicated account."""
        transaction = self._open(account, f"{secrets.randbelow(10**29):030}", amount_minor, "NGN", "payer@example.com")
        transaction.update(channel="dedicated_nuban", authorization=views.bank_transfer(payer or "PAYER", reference))
        if holder := self.dedicated.holder_of(account, reference):
            transaction["customer"] = views.payer(holder)
        return self._collect(account, transaction, reference)

    def payout_ended(self, payout: Payout) -> None:
        self.outgoing.ended(payout)

    def take_back(self, moved: Moved) -> Moved:
        return self.outgoing.refund_in_dashboard(moved)

    def topped_up(self, top_up: ToppedUp) -> None:
        """It shows only in the balance's ledger."""

    def narration(self, settlement: Settled) -> str:
        return f"PAYSTACK PAYOUT PSTK_{settlement.id}"

    def notify(self, key: str, event: str, data: Any) -> None:
        body = json.dumps({"event": event, "data": data}).encode()
        self.call_back(
            self.webhook_urls.get(key),
            body,
            {"x-paystack-signature": hmac.digest(self._signing_keys.get(key, key).encode(), body, "sha512").hex()},
        )

    def _open(self, key: str, reference: str, amount: int, currency: str, email: str) -> dict[str, Any]:
        self.transactions[key, reference] = {
            "id": next(self._ids),
            "domain": domain(key),
            "status": "abandoned",  # Which only means: not paid yet.
            "reference": reference,
            "amount": amount,
            "requested_amount": amount,
            "currency": currency,
            "fees": None,
            "gateway_response": "The transaction was not completed",
            "channel": "card",
            "paid_at": None,
            "createdAt": time(self.clock.now()),
            "metadata": "",
            "authorization": {},
            "customer": views.payer(self.dedicated.customer(key, email)),
        }
        return self.transactions[key, reference]

    def _collect(self, key: str, transaction: dict[str, Any], reference: str) -> Moved:
        units = scale(transaction["currency"])
        amount_minor = transaction["amount"] // units
        fee_minor = amount_minor * _FEE_PER_MILLE // 1000
        moved = self.move(
            account=key,
            number=transaction["reference"],
            amount_minor=amount_minor + (fee_minor if self.plan.payer_bears_fee else 0),
            fee_minor=fee_minor,
            currency=transaction["currency"],
            reference=reference,
            payer=transaction["customer"]["email"],
        )
        transaction.update(status="success", gateway_response="Successful", paid_at=time(moved.at))
        transaction.update(amount=moved.amount_minor * units, fees=fee_minor * units)
        transaction["authorization"]["authorization_code"] = f"AUTH_{secrets.token_hex(5)}"
        self.notify(key, "charge.success", views.transaction(transaction))
        return moved


def _metadata(sent: Any) -> Any:
    """JSON in a string comes back as an object, and nothing as an empty string."""
    with suppress(TypeError, ValueError):
        return json.loads(sent)
    return sent or ""
