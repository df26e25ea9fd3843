"""Monnify collections: hosted checkouts and deposits into reserved accounts."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.monnify import virtual_accounts
from risiti.testing.sandbox.monnify.envelope import (
    LAGOS,
    day_first,
    error,
    is_within,
    iso,
    kobo,
    naira,
    ok,
    page,
    require,
    vet_customer,
)
from risiti.testing.sandbox.monnify.merchants import Merchants
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import Charge

_FEE_PER_MILLE = 15
_METHODS = ("ACCOUNT_TRANSFER", "CARD", "USSD", "PHONE_NUMBER", "PAY_WITH_BANK")
_SHORTEST_DESCRIPTION = 3
_MERCHANT = "Sandbox Merchant"


@dataclass(slots=True, kw_only=True)
class Transaction:
    account: str
    number: str
    reference: str
    asked_minor: int
    created_at: datetime
    reserved_account: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    customer: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = _METHODS
    """Those that the page offers. The payer uses the first."""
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
            web.get("/api/v2/transactions/{reference}", self._fetch),
            web.get("/api/v1/bank-transfer/reserved-accounts/transactions", self._list_deposits),
            *virtual_accounts.routes(self),
        ]

    async def _initialize(self, request: web.Request) -> web.StreamResponse:
        account, body = self.caller(request), await request.json()
        require(body, "paymentReference", "amount")
        vet_customer(body)
        reference, amount_minor, back = body["paymentReference"], kobo(body["amount"]), body.get("redirectUrl")
        methods, description = body.get("paymentMethods") or _METHODS, body.get("paymentDescription", "Payment")
        if not set(methods) <= set(_METHODS):
            raise error(400, "Unknown payment method")
        if len(description) < _SHORTEST_DESCRIPTION:
            raise error(400, "paymentDescription is too short")
        if (account, reference) in self._by_reference:
            raise error(422, "Duplicate payment reference")
        transaction = self._open(
            account, amount_minor, reference, meta=body.get("metaData", {}), description=description
        )
        transaction.customer = {"name": body.get("customerName"), "email": body["customerEmail"]}
        transaction.methods = tuple(each for each in _METHODS if each in methods)
        charge = self.open_charge(
            id=transaction.number.replace("|", "-"),
            account=account,
            amount_minor=amount_minor,
            currency="NGN",
            payer=body["customerEmail"],
            request=body,
            return_url=back and str(URL(back).update_query(paymentReference=reference)),
        )
        opened = {"checkoutUrl": self.checkout_url(charge), "redirectUrl": back, "apiKey": account}
        opened |= {"merchantName": _MERCHANT, "enabledPaymentMethod": transaction.methods}
        return await self.reply(request, ok(_references(transaction) | opened))

    async def _query(self, request: web.Request) -> web.Response:
        account, asked = self.caller(request), request.query
        transaction = self.transactions.get(asked.get("transactionReference", "")) or self._by_reference.get(
            (account, asked.get("paymentReference", ""))
        )
        return _status_for(account, transaction)

    async def _fetch(self, request: web.Request) -> web.Response:
        return _status_for(self.caller(request), self.transactions.get(request.match_info["reference"]))

    async def _search(self, request: web.Request) -> web.Response:
        asked = request.query
        least, most = (
            float(asked.get("amount", asked.get(*end))) for end in (("fromAmount", "0"), ("toAmount", "inf"))
        )
        rows = [
            each
            for each in self._transactions_of(self.caller(request))
            if is_within(asked, each.created_at)
            and least <= each.asked_minor / 100 <= most
            and asked.get("customerEmail") in (None, each.customer.get("email"))
            and asked.get("customerName") in (None, each.customer.get("name"))
        ]
        return page(asked, rows, "paymentStatus", "paymentReference", "transactionReference", view=_row)

    async def _list_deposits(self, request: web.Request) -> web.Response:
        theirs = self._transactions_of(self.caller(request))
        require(request.query, "accountReference")
        reference = request.query["accountReference"]
        return page(request.query, [_row(each) for each in theirs if each.reserved_account == reference])

    def _transactions_of(self, account: str) -> list[Transaction]:
        return [each for each in self.transactions.values() if each.account == account]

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


def _row(transaction: Transaction) -> dict[str, Any]:
    """In a list. The amount is what was asked for, whatever was paid."""
    return _references(transaction) | {
        "amount": transaction.asked_minor / 100,
        "currencyCode": "NGN",
        "paymentStatus": transaction.status,
        "completed": transaction.moved is not None,
        "createdOn": iso(transaction.created_at),
        "paymentDescription": transaction.description,
        "paymentMethod": transaction.methods[0],
        "paymentMethodList": transaction.methods,
        "customerDTO": transaction.customer,
        "merchantName": _MERCHANT,
    }


def _status_for(account: str, transaction: Transaction | None) -> web.Response:
    if transaction is None or transaction.account != account:
        raise error(404, "There's no transaction matching supplied reference.")
    return ok(status_of(transaction))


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
        "paymentDescription": transaction.description,
        "paymentMethod": transaction.methods[0],
        "product": {
            "type": "API_NOTIFICATION" if reserved is None else "RESERVED_ACCOUNT",
            "reference": transaction.reference if reserved is None else reserved,
        },
        "cardDetails": None,
        "customer": {
            "name": transaction.customer.get("name") or (moved and moved.payer),
            "email": transaction.customer.get("email"),
        },
        "metaData": transaction.meta,
    }
