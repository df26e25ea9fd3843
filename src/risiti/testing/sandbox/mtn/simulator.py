"""MTN MoMo: prompts, transfers and refunds that are queued, asked about by reference, and called back once."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from aiohttp import web

from risiti.testing.sandbox.amounts import major
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mtn import forms
from risiti.testing.sandbox.mtn.gateway import Caller, Gateway, duplicate, not_found, reference_of
from risiti.testing.sandbox.naming import account_behind, serials
from risiti.testing.sandbox.settlements import ToppedUp
from risiti.testing.sandbox.simulator import Charge, Payout, Simulator

_PRODUCT = "/{product:collection|disbursement}/v1_0"
_COLLECTION = "/{product:collection}/v1_0/{operation:requesttopay}"
_DISBURSEMENT = "/{product:disbursement}/v1_0/{operation:transfer|refund}"


@dataclass(slots=True)
class _Request:
    """What MTN remembers under an `X-Reference-Id`."""

    operation: str
    subject: Charge | Payout
    callback_url: str | None
    callback_method: str
    moved: Moved | None = None


class Mtn(Simulator):
    provider = "mtn"
    currency = "UGX"
    payer_phone = "+256770000101"
    destination = {"phone": "+256770000105"}
    has_wallet = True  # The disbursement account. What awaits settlement is the collection account.

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.gateway = Gateway(self.clock)
        self.status_lag = 0
        """How many of the next status calls answer 404, as if the request had yet to arrive."""
        self._requests: dict[str, _Request] = {}
        self._ids = serials(self.clock)

    def routes(self) -> list[web.RouteDef]:
        holder = f"{_PRODUCT}/accountholder/{{kind:msisdn|MSISDN}}/{{msisdn}}"
        return [
            *self.gateway.routes(),
            web.post(_COLLECTION, self._accept),
            web.post(_DISBURSEMENT, self._accept),
            web.post("/{product:disbursement}/v2_0/{operation:refund}", self._accept),
            web.get(f"{_COLLECTION}/{{reference}}", self._status),
            web.get(f"{_DISBURSEMENT}/{{reference}}", self._status),
            web.get(f"{_PRODUCT}/account/balance", self._balance),
            web.get(f"{_PRODUCT}/account/balance/{{currency}}", self._balance),
            web.get(f"{holder}/active", self._is_active),
            web.get(f"{holder}/basicuserinfo", self._holder),
        ]

    def new_credentials(self) -> dict[str, Any]:
        keys = {f"{product}_key": self.gateway.subscribe(product) for product in ("collection", "disbursement")}
        return {"api_user": str(uuid4()), "api_key": secrets.token_hex(16), **keys, "target_environment": "mtnuganda"}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return account_behind(credentials["api_user"])

    # Requests

    async def _accept(self, request: web.Request) -> web.StreamResponse:
        caller, reference, form = self.gateway.authorize(request), reference_of(request), await request.json()
        if not isinstance(form, dict):
            raise web.HTTPBadRequest(text="")
        if reference in self._requests:  # Only the header deduplicates. `externalId` may be repeated.
            raise duplicate()
        url = forms.callback_url_of(request, self.gateway.callback_hosts.get(caller.account))
        forms.vet_notes(caller, form)
        operation = request.match_info["operation"]
        subject = self._open(caller, operation, reference, form)
        method = "POST" if operation == "refund" and "/v1_0/" in request.path else "PUT"
        self._requests[reference] = _Request(operation, subject, url, method)
        return await self.reply(request, web.Response(status=202))

    def _open(self, caller: Caller, operation: str, reference: str, form: dict[str, Any]) -> Charge | Payout:
        minor = forms.minor_of(caller, form)
        fields: dict[str, Any] = {"id": reference, "account": caller.account, "request": form}
        fields |= {"amount_minor": minor, "currency": form["currency"]}
        if operation == "refund":
            paid = self._find(caller, "requesttopay", forms.refunded_reference(form))
            original = paid.moved if paid else None
            with self._ending_as(self._why_no_refund(original, minor, form["currency"])):
                return self.open_payout(**fields, destination=original.payer if original else "", refund_of=original)
        msisdn = forms.msisdn_of(operation, form)
        with self._ending_as(forms.fate_of(caller, operation, msisdn)):
            if operation == "transfer":
                return self.open_payout(**fields, destination=msisdn)
            return self.open_charge(**fields, payer=msisdn)

    def _why_no_refund(self, original: Moved | None, minor: int, currency: str) -> str | None:
        if original is None:
            return "TRANSACTION_NOT_FOUND"
        if currency != original.currency:  # Liberia has two.
            return "INVALID_CURRENCY"
        earlier = (each for each in self.payouts if each.refund_of is original and each.status != "failed")
        is_too_much = minor + sum(each.amount_minor for each in earlier) > original.amount_minor
        return "NOT_ALLOWED" if is_too_much else None

    @contextmanager
    def _ending_as(self, fate: str | None) -> Iterator[None]:
        """What is opened inside meets this fate, whatever the plan says."""
        plan = self.plan
        if fate == forms.STAYS_PENDING:
            self.plan = plan.model_copy(update={"payer": "waits", "payout": "waits"})
        elif fate:
            failing = {"payer": "declines", "decline_code": fate, "payout": "fails", "payout_code": fate}
            self.plan = plan.model_copy(update=failing)
        try:
            yield
        finally:
            self.plan = plan

    # Results

    def paid(self, charge: Charge) -> None:
        self._end(charge, payer=charge.payer)

    def declined(self, charge: Charge) -> None:
        self._call_back(self._requests[charge.id])

    def payout_ended(self, payout: Payout) -> None:
        if payout.status == "paid":
            undone = payout.refund_of.number if payout.refund_of else None
            self._end(payout, direction="out", payer=payout.destination, reverses=undone)
        elif payout.status == "failed":
            self._call_back(self._requests[payout.id])
        else:
            payout.status = "paid"  # The API has no word for a transfer that came back.
            raise NotImplementedError

    def _end(self, subject: Charge | Payout, **fields: Any) -> None:
        known = self._requests[subject.id]
        known.moved = self.move(
            account=subject.account,
            number=str(next(self._ids)),
            amount_minor=subject.amount_minor,
            currency=subject.currency,
            reference=subject.id,
            **fields,
        )
        self._call_back(known)

    def _call_back(self, known: _Request) -> None:
        self.call_back(known.callback_url, _result(known), method=known.callback_method)

    def _find(self, caller: Caller, operation: str, reference: str) -> _Request | None:
        known = self._requests.get(reference.lower())
        return known if known and (known.subject.account, known.operation) == (caller.account, operation) else None

    async def _status(self, request: web.Request) -> web.Response:
        known = self._find(
            self.gateway.authorize(request), request.match_info["operation"], request.match_info["reference"]
        )
        is_lagging, self.status_lag = self.status_lag > 0, max(self.status_lag - 1, 0)
        if known is None or is_lagging:
            raise not_found()
        return web.json_response(_result(known))

    # Accounts

    def topped_up(self, top_up: ToppedUp) -> None:
        """It is free, and only the disbursement balance shows it."""

    async def _balance(self, request: web.Request) -> web.Response:
        caller = self.gateway.authorize(request)
        currency = request.match_info.get("currency", caller.currencies[0])
        if currency not in caller.currencies:
            raise not_found()
        minor = self.wallet_minor(caller.account, currency)
        if request.match_info["product"] == "collection":
            minor = self.balance(caller.account).get(currency, 0) - minor
        return web.json_response({"availableBalance": str(major(minor, currency)), "currency": currency})

    def _has_wallet(self, request: web.Request) -> bool:
        return forms.has_wallet(self.gateway.authorize(request), request.match_info["msisdn"])

    async def _is_active(self, request: web.Request) -> web.Response:
        return web.json_response({"result": self._has_wallet(request)})

    async def _holder(self, request: web.Request) -> web.Response:
        if not self._has_wallet(request):
            raise not_found()
        return web.json_response({"given_name": "Sand", "family_name": "Box", "locale": "en", "status": "ACTIVE"})


def _result(known: _Request) -> dict[str, Any]:
    subject = known.subject
    result = {name: subject.request[name] for name in ("externalId", *forms.NOTES) if subject.request.get(name)}
    result |= {"amount": str(subject.request["amount"]), "currency": subject.currency, "status": "PENDING"}
    if isinstance(subject, Charge):
        result["payer"] = {"partyIdType": "MSISDN", "partyId": subject.payer}
        # MTN gives a reason in two shapes, so each product here keeps to one.
        reason: Any = subject.decline_code or "APPROVAL_REJECTED"
    else:
        result["payee"] = {"partyIdType": "MSISDN", "partyId": subject.destination}
        reason = {"code": subject.failure_code or "PAYEE_NOT_FOUND", "message": "The transfer was not made."}
    if known.moved:
        return result | {"status": "SUCCESSFUL", "financialTransactionId": known.moved.number}
    if subject.status in ("declined", "failed"):  # A failure has a transaction id too, in some countries.
        return result | {"status": "FAILED", "reason": reason, "financialTransactionId": str(int(subject.id[:8], 16))}
    return result
