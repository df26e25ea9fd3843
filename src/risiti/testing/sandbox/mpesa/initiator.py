"""Calls made as an operator: B2C, B2B, reversal, status and balance. Each is acknowledged, and judged afterwards."""

from collections import Counter
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa import results
from risiti.testing.sandbox.mpesa.accounts import Accounts
from risiti.testing.sandbox.mpesa.gateway import (
    PHONE,
    SHILLINGS,
    SHORTCODE,
    URL,
    Gateway,
    error,
    request_id,
    require,
    stamp,
)
from risiti.testing.sandbox.mpesa.network import MOST_SHILLINGS, OVER_THE_MAXIMUM
from risiti.testing.sandbox.mpesa.statement import is_phone
from risiti.testing.sandbox.simulator import Payout, Simulator, is_wrong, mpesa_code

_LOCKS_AFTER = 3
_LEAST_B2C_SHILLINGS = 10
_FREE_UP_TO_MINOR = 10_000
_B2C_FEE_MINOR, _B2B_FEE_MINOR = 900, 1200  # Made up: the real tariff has bands, and changes.


class Initiator:
    def __init__(self, simulator: Simulator, gateway: Gateway, accounts: Accounts) -> None:
        self._accounts = accounts
        self._simulator = simulator
        self._gateway = gateway
        self._our_ids: set[str] = set()
        self._moved: dict[str, Moved] = {}
        """By payout."""
        self.wrong_tries: Counter[str] = Counter()
        """In a row, by shortcode. Clearing it unlocks the operator."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/mpesa/b2c/{version:v[13]}/paymentrequest", self._b2c),
            web.post("/mpesa/b2b/v1/paymentrequest", self._b2b),
            web.post("/mpesa/reversal/v1/request", self._reversal),
            web.post("/mpesa/transactionstatus/v1/query", self._status),
            web.post("/mpesa/accountbalance/v1/query", self._balance),
        ]

    def is_locked(self, shortcode: str) -> bool:
        return self.wrong_tries[shortcode] >= _LOCKS_AFTER

    def ended(self, payout: Payout) -> None:
        if payout.status == "returned":  # On the portal, so nothing calls back.
            self.reverse(self._moved[payout.id])
            return
        if payout.status == "paid" and payout.refund_of and self._simulator.is_reversed(payout.refund_of):
            payout.status, payout.failure_code = "failed", "R000001"
        if payout.status == "failed":
            self._answer(payout.request, payout.id, payout.failure_code or "1", number=mpesa_code())
            return
        moved = self._moved[payout.id] = self.reverse(payout.refund_of) if payout.refund_of else self._pay(payout)
        self._answer(payout.request, payout.id, "0", results.of_payout(moved), moved.number)

    def reverse(self, moved: Moved) -> Moved:
        return self._simulator.move(
            account=moved.account,
            number=mpesa_code(),
            direction="out" if moved.direction == "in" else "in",
            amount_minor=moved.amount_minor,
            currency="KES",
            payer=moved.payer,
            reverses=moved.number,
        )

    async def _b2c(self, request: web.Request) -> web.StreamResponse:
        body = await self._body_of(request, "InitiatorName", "BusinessPayment|SalaryPayment|PromotionPayment")
        require(body, Amount=SHILLINGS, PartyA=SHORTCODE, PartyB=PHONE)
        amount = int(body["Amount"])
        refusal = "2" if amount < _LEAST_B2C_SHILLINGS else OVER_THE_MAXIMUM if amount > MOST_SHILLINGS else None
        if request.match_info["version"] == "v1":
            return await self._accept(request, body, request_id(), refusal=refusal)
        require(body, OriginatorConversationID=r"\S{1,100}")
        if (id := body["OriginatorConversationID"]) in self._our_ids:
            raise error(500, "500.002.1001", "Duplicate OriginatorConversationID.")
        self._our_ids.add(id)
        return await self._accept(request, body, id, refusal=refusal)

    async def _b2b(self, request: web.Request) -> web.StreamResponse:
        body = await self._body_of(request, "Initiator", "BusinessPayBill|BusinessBuyGoods")
        require(body, Amount=SHILLINGS, PartyA=SHORTCODE, PartyB=SHORTCODE, SenderIdentifierType="4")
        # For a till the portal and mpesakit say 4, and two SDKs that are in production say 2.
        receiver_type = "4" if body["CommandID"] == "BusinessPayBill" else "2|4"
        require(body, RecieverIdentifierType=receiver_type, AccountReference=".{1,13}", Requester=f"({PHONE})?")
        return await self._accept(request, body, request_id())

    async def _reversal(self, request: web.Request) -> web.StreamResponse:
        body = await self._body_of(request, "Initiator", "TransactionReversal")
        require(body, TransactionID=r"\w+", Amount=SHILLINGS, ReceiverParty=SHORTCODE, RecieverIdentifierType="11")
        original, refusal = self._simulator.find(_account(body), body["TransactionID"]), None
        if not original or original.direction != "in" or original.amount_minor != int(body["Amount"]) * 100:
            refusal = "R000002"
        elif self._simulator.is_reversed(original):
            refusal = "R000001"
        return await self._accept(request, body, request_id(), original, refusal)

    async def _status(self, request: web.Request) -> web.Response:
        body, id = await self._body_of(request, "Initiator", "TransactionStatusQuery"), request_id()
        require(body, PartyA=SHORTCODE, IdentifierType="2|4")
        require(body, **{"TransactionID" if body.get("TransactionID") else "OriginalConversationID": r"\S+"})
        if refusal := self._refusal_of_operator(body):
            self._answer(body, id, refusal)
        elif code := body.get("TransactionID"):
            moved = self._simulator.find(_account(body), code)
            origin = next((payout_id for payout_id, each in self._moved.items() if each is moved), request_id())
            self._answer(body, id, "0" if moved else "2032", results.of_status(moved, origin) if moved else None)
        elif payout := self._payout(_account(body), body["OriginalConversationID"]):
            moved = self._moved.get(payout.id)
            self._answer(body, id, "0", results.of_status(moved, payout.id) if moved else results.of_unpaid(payout))
        else:
            self._answer(body, id, "2033")
        return _acknowledgement(id)

    async def _balance(self, request: web.Request) -> web.Response:
        body, id = await self._body_of(request, "Initiator", "AccountBalance"), request_id()
        require(body, PartyA=SHORTCODE, IdentifierType="2|4")
        if refusal := self._refusal_of_operator(body):
            self._answer(body, id, refusal)
        else:
            held, now = self._accounts.packed(_account(body)), self._simulator.clock.now()
            self._answer(body, id, "0", {"AccountBalance": held, "BOCompletedTime": int(stamp(now))})
        return _acknowledgement(id)

    async def _body_of(self, request: web.Request, name_field: str, commands: str) -> Any:
        body = await self._gateway.body_of(request)
        require(body, **{name_field: r"\S.*"}, SecurityCredential=r"\S+", CommandID=commands, Remarks=".{2,100}")
        require(body, ResultURL=URL, QueueTimeOutURL=URL, Occasion=".{0,100}", Occassion=".{0,100}")
        return body

    async def _accept(
        self, request: web.Request, body: Any, id: str, refund_of: Moved | None = None, refusal: str | None = None
    ) -> web.StreamResponse:
        if refusal := self._refusal_of_operator(body) or refusal:
            self._answer(body, id, refusal)
        else:
            self._simulator.open_payout(
                id=id,
                account=_account(body),
                amount_minor=int(body["Amount"]) * 100,
                currency="KES",
                destination=refund_of.payer if refund_of else body["PartyB"],
                refund_of=refund_of,
                request=body,
            )
        return await self._simulator.reply(request, _acknowledgement(id))

    def _refusal_of_operator(self, body: Any) -> str | None:
        shortcode = _account(body)
        if self.is_locked(shortcode):
            return "8006"
        if is_wrong(body["SecurityCredential"]):
            self.wrong_tries[shortcode] += 1
            return "2001"
        del self.wrong_tries[shortcode]
        return None

    def _pay(self, payout: Payout) -> Moved:
        fee_minor = _B2C_FEE_MINOR if is_phone(payout.destination) else _B2B_FEE_MINOR
        return self._simulator.move(
            account=payout.account,
            number=mpesa_code(),
            direction="out",
            amount_minor=payout.amount_minor,
            fee_minor=fee_minor if payout.amount_minor > _FREE_UP_TO_MINOR else 0,
            currency="KES",
            reference=payout.request.get("AccountReference", ""),
            payer=payout.destination,
        )

    def _payout(self, account: str, id: str) -> Payout | None:
        return next(
            (each for each in reversed(self._simulator.payouts) if (each.account, each.id) == (account, id)), None
        )

    def _answer(
        self, request: Any, id: str, code: str, values: dict[str, Any] | None = None, number: str = "UAA0000000"
    ) -> None:
        self._simulator.call_back(request["ResultURL"], results.envelope(id, code, number, values))


def _account(body: Any) -> str:
    return str(body.get("PartyA") or body["ReceiverParty"])


def _acknowledgement(id: str) -> web.Response:
    return web.json_response(
        {
            "OriginatorConversationID": id,
            "ConversationID": results.conversation_id(id),
            "ResponseCode": "0",
            "ResponseDescription": "Accept the service request successfully.",
        }
    )
