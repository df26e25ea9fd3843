"""pawaPay's Merchant API v2. Each request is filed under the merchant's own id, and nothing can be listed."""

import csv
import io
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import partial
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import account_behind, serials
from risiti.testing.sandbox.pawapay import markets, requests
from risiti.testing.sandbox.pawapay.requests import Rejected, error, reason
from risiti.testing.sandbox.settlements import ToppedUp
from risiti.testing.sandbox.simulator import Charge, Payout, Simulator, is_wrong, mpesa_code

_KINDS = ("deposit", "payout", "refund")
_STATUSES = {"paid": "COMPLETED", "declined": "FAILED", "failed": "FAILED"}
_PROMPT_LASTS = timedelta(minutes=10)
_FEE_PERCENT = 1
_ECHOED = ("customerMessage", "clientReferenceId")
_PAYERS = {
    "CDF": "+243991000301",
    "ETB": "+251711000301",
    "GHS": "+233241000301",
    "KES": "+254700000301",
    "LSL": "+26658000301",
    "MWK": "+265991000301",
    "MZN": "+258841000301",
    "NGN": "+2348031000301",
    "SLE": "+23276000301",
    "TZS": "+255781000301",
    "UGX": "+256771000301",
    "USD": "+243991000301",
    "XAF": "+237671000301",
    "XOF": "+2250501000301",
    "ZMW": "+260961000301",
}


@dataclass(slots=True)
class _Transaction:
    kind: str
    attempt: Charge | Payout
    wallet: dict[str, str]
    """The phone number and its provider."""
    moved: Moved | None = None


class PawaPay(Simulator):
    provider = "pawapay"
    currency = "RWF"
    amount_minor = 5000
    payer_phone = "+250780000301"
    destination = {"phone": "+250780000303"}
    other_currencies = tuple(_PAYERS)

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.closed: set[str] = set()
        """Providers that are down. They reject deposits, and their payouts are queued."""
        self.reconciling: set[str] = set()
        """The ids of open transactions whose outcome pawaPay is still finding out."""
        self.signed_only: set[str] = set()
        """Accounts that take only signed requests."""
        self.overdraws = True
        """If false, a payout or a refund needs the money in the wallet, as at the real one."""
        self._transactions: dict[tuple[str, str], _Transaction] = {}
        self._numbers = serials(self.clock)

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.post(f"/v2/{kind}s", partial(self._start, kind)) for kind in _KINDS),
            *(web.get(f"/v2/{kind}s/{{id}}", partial(self._status, kind)) for kind in _KINDS),
            *(web.post(f"/v2/{kind}s/resend-callback/{{id}}", partial(self._resend, kind)) for kind in _KINDS),
            web.post("/v2/predict-provider", self._predict),
            web.get("/v2/active-conf", self._configuration),
            web.get("/v2/wallet-balances", self._balances),
        ]

    def new_credentials(self) -> dict[str, Any]:
        return {"api_token": f"eyJ{secrets.token_hex(24)}"}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return account_behind(credentials["api_token"])

    def payer_in(self, currency: str) -> str:
        return _PAYERS.get(currency, self.payer_phone)

    def whole_units_in(self, currency: str) -> str | None:
        return "KES" if currency == "KES" else None

    def _account(self, request: web.Request) -> str:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer":
            raise error(web.HTTPUnauthorized, "NO_AUTHENTICATION", "The request has no API token.")
        if is_wrong(token):
            raise error(web.HTTPUnauthorized, "AUTHENTICATION_ERROR", "The API token is invalid.")
        return account_behind(token)

    # Calls that move money

    async def _start(self, kind: str, request: web.Request) -> web.StreamResponse:
        account = self._account(request)
        if account in self.signed_only:
            raise error(web.HTTPUnauthorized, "HTTP_SIGNATURE_ERROR", "The request is not signed.")
        body = await requests.body_of(request, kind)
        id = body[f"{kind}Id"].lower()
        answer: dict[str, Any] = {"status": "DUPLICATE_IGNORED"}
        if (account, id) not in self._transactions:
            try:
                accept = self._accept_deposit if kind == "deposit" else partial(self._accept_payout, kind)
                transaction = self._transactions[account, id] = accept(account, id, body)
                answer = {"status": "ACCEPTED", "created": _created(transaction)}
                answer |= {"nextStep": "FINAL_STATUS"} if kind == "deposit" else {}
            except Rejected as rejection:
                answer = {"status": "REJECTED", **rejection.reason}
        return await self.reply(request, web.json_response({f"{kind}Id": id, **answer}))

    def _accept_deposit(self, account: str, id: str, body: dict[str, Any]) -> _Transaction:
        wallet = body["payer"]["accountDetails"]
        amount_minor = requests.amount_minor(body, "deposit", wallet)
        if wallet["provider"] in self.closed:
            raise Rejected("PROVIDER_TEMPORARILY_UNAVAILABLE", "The provider is not taking deposits just now.")
        sums = {"amount_minor": amount_minor, "currency": body["currency"]}
        charge = self.open_charge(id=id, account=account, payer=wallet["phoneNumber"], request=body, **sums)
        return _Transaction("deposit", charge, wallet)

    def _accept_payout(self, kind: str, account: str, id: str, body: dict[str, Any]) -> _Transaction:
        deposit = self._refundable(account, body["depositId"]) if kind == "refund" else None
        wallet, currency = deposit.wallet if deposit else body["recipient"]["accountDetails"], body["currency"]
        amount_minor, paid = requests.amount_minor(body, kind, wallet), deposit.moved if deposit else None
        if paid:
            self._check_refund(paid, amount_minor, currency)
        country = _country(wallet)
        if not self.overdraws and amount_minor > self._wallets(account)[country, currency]:
            raise Rejected("PAWAPAY_WALLET_OUT_OF_FUNDS", f"The wallet for {country} has too little.")
        sums = {"amount_minor": amount_minor, "currency": currency, "refund_of": paid}
        payout = self.open_payout(id=id, account=account, destination=wallet["phoneNumber"], request=body, **sums)
        return _Transaction(kind, payout, wallet)

    def _refundable(self, account: str, id: str) -> _Transaction:
        if (deposit := self._find("deposit", account, id)) is None:
            raise Rejected("NOT_FOUND", "The deposit was not found.")
        if deposit.moved is None:
            raise Rejected("INVALID_STATE", "The deposit is not completed.")
        return deposit

    def _check_refund(self, paid: Moved, amount_minor: int, currency: str) -> None:
        earlier = [each for each in self.payouts if each.refund_of is paid and each.status != "failed"]
        left_minor = paid.amount_minor - sum(each.amount_minor for each in earlier)
        if currency != paid.currency:
            raise Rejected("INVALID_CURRENCY", "The currency is not the deposit's.")
        if any(each.status != "paid" for each in earlier):
            raise Rejected("REFUND_IN_PROGRESS", "Another refund of this deposit is being processed.")
        if not left_minor:
            raise Rejected("DEPOSIT_ALREADY_REFUNDED", "The deposit has been refunded in full.")
        if amount_minor > left_minor:
            raise Rejected("AMOUNT_TOO_LARGE", "The amount is more than is left of the deposit.")

    # Results

    def paid(self, charge: Charge) -> None:
        self._end(self._transactions[charge.account, charge.id], payer=charge.payer)

    def declined(self, charge: Charge) -> None:
        self._end(self._transactions[charge.account, charge.id])

    def payout_ended(self, payout: Payout) -> None:
        if payout.status == "returned":
            payout.status = "paid"
            raise NotImplementedError  # `COMPLETED` is final.
        reverses = payout.refund_of.number if payout.refund_of else None
        self._end(self._transactions[payout.account, payout.id], direction="out", reverses=reverses)

    def topped_up(self, top_up: ToppedUp) -> None:
        """It costs nothing, and no callback tells of it."""

    def _end(self, transaction: _Transaction, **details: Any) -> None:
        attempt = transaction.attempt
        if attempt.status == "paid":
            transaction.moved = self.move(
                account=attempt.account,
                number=self._operators_id(transaction.wallet["provider"]),
                amount_minor=attempt.amount_minor,
                currency=attempt.currency,
                unreported_fee_minor=attempt.amount_minor * _FEE_PERCENT // 100,
                reference=attempt.id,
                **details,
            )
        self._report(transaction)

    def _operators_id(self, provider: str) -> str:
        if "MPESA" in provider or "VODACOM" in provider:
            return mpesa_code()
        if provider.startswith("AIRTEL_") and provider != "AIRTEL_OAPI_UGA":
            return f"MP{self.clock.now():%y%m%d.%H%M}.{mpesa_code()[-6:]}"
        return f"7{next(self._numbers)}"  # The first digit keeps it apart from the operators' own simulators.

    def _report(self, transaction: _Transaction) -> None:
        record = self._record(transaction)
        record.pop("clientReferenceId", None)
        self.call_back(self.webhook_urls.get(transaction.attempt.account), record)

    def _record(self, transaction: _Transaction) -> dict[str, Any]:
        kind, attempt = transaction.kind, transaction.attempt
        is_queued = kind != "deposit" and transaction.wallet["provider"] in self.closed
        waiting = "IN_RECONCILIATION" if attempt.id in self.reconciling else "ENQUEUED" if is_queued else "PROCESSING"
        record: dict[str, Any] = {
            f"{kind}Id": attempt.id,
            "status": _STATUSES.get(attempt.status, waiting),
            "amount": markets.padded(attempt.amount_minor, attempt.currency),
            "currency": attempt.currency,
            "country": _country(transaction.wallet),
            "payer" if kind == "deposit" else "recipient": {"type": "MMO", "accountDetails": transaction.wallet},
            "created": _created(transaction),
            **{name: attempt.request[name] for name in _ECHOED if name in attempt.request},
        }
        if metadata := requests.metadata_of(attempt.request):
            record["metadata"] = metadata
        if transaction.moved:
            record["providerTransactionId"] = transaction.moved.number
        elif record["status"] == "FAILED" and isinstance(attempt, Charge):
            record |= reason(attempt.decline_code or "PAYMENT_NOT_APPROVED", "The deposit failed.")
        elif record["status"] == "FAILED" and isinstance(attempt, Payout):
            record |= reason(attempt.failure_code or "RECIPIENT_NOT_FOUND", f"The {kind} failed.")
        return record

    # Calls that only ask

    def _find(self, kind: str, account: str, id: str) -> _Transaction | None:
        transaction = self._transactions.get((account, id.lower()))
        return transaction if transaction and transaction.kind == kind else None

    async def _status(self, kind: str, request: web.Request) -> web.Response:
        if (transaction := self._find(kind, self._account(request), request.match_info["id"])) is None:
            return web.json_response({"status": "NOT_FOUND"})
        attempt = transaction.attempt
        is_open = attempt.status == "waiting" and attempt.id not in self.reconciling
        if isinstance(attempt, Charge) and is_open and self.clock.now() - attempt.created_at >= _PROMPT_LASTS:
            self.decline(attempt)
        return web.json_response({"status": "FOUND", "data": self._record(transaction)})

    async def _resend(self, kind: str, request: web.Request) -> web.Response:
        id = request.match_info["id"]
        if (transaction := self._find(kind, self._account(request), id)) is None:
            answer = {"status": "REJECTED", **reason("NOT_FOUND", f"The {kind} was not found.")}
        elif transaction.attempt.status not in _STATUSES:
            answer = {"status": "REJECTED", **reason("INVALID_STATE", f"The {kind} is not final.")}
        else:
            self._report(transaction)
            answer = {"status": "ACCEPTED"}
        return web.json_response({f"{kind}Id": id, **answer})

    async def _predict(self, request: web.Request) -> web.Response:
        self._account(request)
        phone = await requests.phone_to_predict(request)
        if (market := markets.of_phone(phone)) and (provider := market.predict(phone)):
            return web.json_response({"country": market.country, "provider": provider, "phoneNumber": phone})
        return web.json_response(reason("INVALID_PHONE_NUMBER", "The phone number is not valid."))

    async def _configuration(self, request: web.Request) -> web.Response:
        account = self._account(request)

        def terms(provider: str, currency: str, kind: str) -> dict[str, Any]:
            down = "CLOSED" if kind == "deposit" else "DELAYED"
            return {
                "minAmount": str(requests.LEAST),
                "maxAmount": str(requests.MOST),
                "decimalsInAmount": "TWO_PLACES" if markets.has_decimals(provider, currency, kind) else "NONE",
                "status": down if provider in self.closed else "OPERATIONAL",
                "callbackUrl": self.webhook_urls.get(account),
                **({"authType": markets.AUTH_TYPES.get(provider, "PROVIDER_AUTH")} if kind == "deposit" else {}),
            }

        def offer(provider: str, currency: str) -> dict[str, Any]:
            operations = {kind.upper(): terms(provider, currency, kind) for kind in _KINDS}
            return {"currency": currency, "operationTypes": operations}

        countries = [
            {
                "country": market.country,
                "prefix": market.prefix,
                "providers": [
                    {"provider": name, "currencies": [offer(name, currency) for currency in market.currencies]}
                    for name in market.providers
                ],
            }
            for market in markets.MARKETS
        ]
        signatures = {"signedRequestsOnly": account in self.signed_only, "signedCallbacks": False}
        return web.json_response({"signatureConfiguration": signatures, "countries": countries})

    async def _balances(self, request: web.Request) -> web.Response:
        wallets = [
            {"country": country, "balance": markets.padded(minor, currency), "currency": currency, "provider": ""}
            for (country, currency), minor in self._wallets(self._account(request)).items()
        ]
        return web.json_response({"balances": wallets})

    def _wallets(self, account: str) -> Counter[tuple[str, str]]:
        """By country and currency. Open payouts are held. Top-ups and settlements use a currency's first country."""
        wallets, rest = Counter[tuple[str, str]](), Counter({self.currency: 0, **self.balance(account)})
        for each in self._transactions.values():
            attempt = each.attempt
            if attempt.account == account and each.moved:
                wallets[_country(each.wallet), attempt.currency] += each.moved.net_minor
                rest[attempt.currency] -= each.moved.net_minor
            elif attempt.account == account and isinstance(attempt, Payout) and attempt.status not in _STATUSES:
                wallets[_country(each.wallet), attempt.currency] -= attempt.amount_minor
        for currency, minor in rest.items():
            wallets[next(each.country for each in markets.MARKETS if currency in each.currencies), currency] += minor
        return wallets

    def statement(self, account: str, /) -> bytes:
        """The first columns of the dashboard's export. The others, and the words for `Type`, are not published."""
        file = io.StringIO()
        rows = csv.writer(file)
        rows.writerow(["Creation Date", "MSISDN", "Transaction ID", "Amount", "Currency", "Country", "MNO", "Type"])
        for each in self._transactions.values():
            if (moved := each.moved) and moved.account == account:
                signed_minor = moved.amount_minor if moved.direction == "in" else -moved.amount_minor
                wallet, amount = each.wallet, markets.padded(signed_minor, moved.currency)
                where = (_country(wallet), wallet["provider"], each.kind.upper())
                rows.writerow([_created(each), wallet["phoneNumber"], moved.reference, amount, moved.currency, *where])
        return file.getvalue().encode()


def _created(transaction: _Transaction) -> str:
    return f"{transaction.attempt.created_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _country(wallet: Mapping[str, str]) -> str:
    return next(each.country for each in markets.MARKETS if wallet["provider"] in each.providers)
