"""Monnify collections: hosted checkouts and deposits into reserved accounts."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.monnify import virtual_accounts
from risiti.testing.sandbox.monnify.envelope import LAGOS, day_first, error, iso, kobo, naira, ok, page
from risiti.testing.sandbox.monnify.merchants import Merchants
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import Charge, is_wrong

_FEE_PER_MILLE = 15


@dataclass(slots=True, kw_only=True)
class Transaction:
    account: str
    number: str
    reference: str
    asked_minor: int
    created_at: datetime
    reserved_account: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    status: str = "PENDING"
    due_minor: int = 0
    moved: Moved | None = None


class Collections(Merchants):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.transactions: dict[str, Transaction] = {}
        self._by_reference: dict[tuple[str, str], Transaction] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/v1/auth/login", self.log_in),
            web.post("/api/v1/merchant/transactions/init-transaction", self._initialize),
            web.get("/api/v2/merchant/transactions/query", self._query),
            web.get("/api/v1/transactions/search", self._search),
            *virtual_accounts.routes(self),
        ]

    async def _initialize(self, request: web.Request) -> web.StreamResponse:
        account, body = self.caller(request), await request.json()
        reference, amount_minor, back = body["paymentReference"], kobo(body["amount"]), body.get("redirectUrl")
        if is_wrong(body["contractCode"]):
            raise error(404, "Could not find specified contract")
        if body["currencyCode"] != "NGN" or "@" not in str(body["customerEmail"]):
            raise error(400, "Invalid currency code or customer email")
        if (account, reference) in self._by_reference:
            raise error(422, "Duplicate payment reference")
        transaction = self._open(account, amount_minor, reference, meta=body.get("metaData", {}))
        charge = self.open_charge(
            id=transaction.number.replace("|", "-"),
            account=account,
            amount_minor=amount_minor,
            currency="NGN",
            payer=body["customerEmail"],
            request=body,
            return_url=back and str(URL(back).update_query(paymentReference=reference)),
        )
        return await self.reply(request, ok({**_references(transaction), "checkoutUrl": self.checkout_url(charge)}))

    async def _query(self, request: web.Request) -> web.Response:
        account, asked = self.caller(request), request.query
        transaction = self.transactions.get(asked.get("transactionReference", "")) or self._by_reference.get(
            (account, asked.get("paymentReference", ""))
        )
        if transaction is None or transaction.account != account:
            raise error(404, "There's no transaction matching supplied reference.")
        return ok(status_of(transaction))

    async def _search(self, request: web.Request) -> web.Response:
        account, asked = self.caller(request), request.query
        rows = [
            # The amount is what was asked for, whatever was paid.
            {**_references(each), "amount": each.asked_minor / 100, "currencyCode": "NGN"}
            | {"paymentStatus": each.status, "createdOn": iso(each.created_at)}
            for each in self.transactions.values()
            if each.account == account and int(asked["from"]) <= each.created_at.timestamp() * 1000 <= int(asked["to"])
        ]
        return page(rows, asked["page"], asked["size"])

    def paid(self, charge: Charge) -> None:
        self._collect(self._of(charge), charge.payer, 0)

    def pay_another_sum(self, charge: Charge, more_minor: int) -> None:
        """The payer transfers more than is due, or less, under a contract that accepts it."""
        charge.status = "paid"
        self._collect(self._of(charge), charge.payer, more_minor)

    def pay_more(self, charge: Charge, more_minor: int) -> None:
        """Another transfer to the same page. Monnify reports only the total, and takes its fee on the new part too."""
        transaction = self._of(charge)
        if (moved := transaction.moved) is None:
            raise ValueError("nothing has been paid yet")
        moved.amount_minor += more_minor
        moved.fee_minor += more_minor * _FEE_PER_MILLE // 1000
        transaction.status = _paid_status(moved.amount_minor - transaction.due_minor)
        self._announce(transaction, moved)

    def declined(self, charge: Charge) -> None:
        """Monnify sends no event for this."""
        self._of(charge).status = "FAILED"

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved:
        """`reference` is the reserved account's number, or its reference."""
        reference = self.virtual_accounts.reference_of(account, reference)
        return self._collect(self._open(account, amount_minor, None, reserved_account=reference), payer or "PAYER", 0)

    def _of(self, charge: Charge) -> Transaction:
        return self._by_reference[charge.account, charge.request["paymentReference"]]

    def _open(self, account: str, asked_minor: int, reference: str | None, **more: Any) -> Transaction:
        now = self.clock.now()
        number = f"MNFY|10|{now.astimezone(LAGOS):%Y%m%d%H%M%S}|{len(self.transactions) + 1:06}"
        transaction = Transaction(
            account=account,
            number=number,
            reference=reference or number,
            asked_minor=asked_minor,
            created_at=now,
            **more,
        )
        self.transactions[number] = self._by_reference[account, transaction.reference] = transaction
        return transaction

    def _collect(self, transaction: Transaction, payer: str, more_minor: int) -> Moved:
        fee_minor = transaction.asked_minor * _FEE_PER_MILLE // 1000
        passed_on = self.plan.payer_bears_fee and transaction.reserved_account is None
        transaction.due_minor = transaction.asked_minor + (fee_minor if passed_on else 0)
        transaction.status = _paid_status(more_minor)
        transaction.moved = moved = self.move(
            account=transaction.account,
            number=transaction.number,
            amount_minor=transaction.due_minor + more_minor,
            fee_minor=fee_minor,
            currency="NGN",
            reference=transaction.reserved_account or "",
            payer=payer,
        )
        self._announce(transaction, moved)
        return moved

    def _announce(self, transaction: Transaction, moved: Moved) -> None:
        data = status_of(transaction)
        if self.webhook_style == "legacy":
            covered = (data[name] for name in ("paymentReference", "amountPaid", "paidOn", "transactionReference"))
            digest = hashlib.sha512("|".join((self.secret_keys.get(moved.account, ""), *covered)).encode())
            self.call_back(self.webhook_urls.get(moved.account), {**data, "transactionHash": digest.hexdigest()})
            return
        # Unlike a query, an event has numbers for amounts, and the year first.
        data.update(amountPaid=moved.amount_minor / 100, totalPayable=transaction.due_minor / 100)
        data.update(paidOn=f"{moved.at.astimezone(LAGOS):%Y-%m-%d %H:%M:%S}.0")
        data.update(paymentSourceInformation=[{"accountName": moved.payer, "amountPaid": data["amountPaid"]}])
        self.notify(moved.account, "SUCCESSFUL_TRANSACTION", data)


def _paid_status(over_minor: int) -> str:
    return "OVERPAID" if over_minor > 0 else "PARTIALLY_PAID" if over_minor else "PAID"


def _references(transaction: Transaction) -> dict[str, str]:
    return {"transactionReference": transaction.number, "paymentReference": transaction.reference}


def status_of(transaction: Transaction) -> dict[str, Any]:
    moved, reserved = transaction.moved, transaction.reserved_account
    return {
        **_references(transaction),
        "amountPaid": naira(moved.amount_minor if moved else 0),
        "totalPayable": naira(transaction.due_minor),
        "settlementAmount": moved and naira(moved.amount_minor - moved.fee_minor),
        "paidOn": moved and day_first(moved.at),
        "paymentStatus": transaction.status,
        "currency": "NGN",
        "paymentMethod": "ACCOUNT_TRANSFER",
        "product": {
            "type": "API_NOTIFICATION" if reserved is None else "RESERVED_ACCOUNT",
            "reference": transaction.reference if reserved is None else reserved,
        },
        "cardDetails": None,
        "customer": {"name": moved and moved.payer},
        "metaData": transaction.meta,
    }
