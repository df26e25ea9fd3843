"""Monnify whole: its collections, and the wallet from which transfers and refunds are paid."""

import secrets
from datetime import timedelta
from typing import Any

from aiohttp import web

from risiti.testing.sandbox import banks
from risiti.testing.sandbox.monnify.envelope import day_first, error, is_within, iso, kobo, ok, page, require
from risiti.testing.sandbox.monnify.own_money import OwnMoney
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import NIGERIAN_BANK_ACCOUNT, OTP, Payout

_SINGLE = "/api/v2/disbursements/single"
_TRANSFER_FEE_MINOR = 1000
_SMALLEST_REFUND_MINOR = 10_000
_REPEAT_WINDOW = timedelta(minutes=2)
_STATUSES = {
    "waiting": "PENDING",
    "otp": "PENDING_AUTHORIZATION",
    "paid": "SUCCESS",
    "failed": "FAILED",
    "returned": "REVERSED",
}
_EVENTS = {"paid": "SUCCESSFUL", "failed": "FAILED", "returned": "REVERSED"}


class Monnify(OwnMoney):
    provider = "monnify"
    currency = "NGN"
    payer_phone = "+2348030000001"
    destination = NIGERIAN_BANK_ACCOUNT
    returns_payouts = True
    asks_for_otp = True
    has_wallet = True
    may_omit_signature = True
    name_enquiry_version = "v2"
    """Any other is retired."""

    def routes(self) -> list[web.RouteDef]:
        return [
            *super().routes(),
            web.get("/api/{version:v[12]}/disbursements/account/validate", self._account_name),
            web.get("/api/v1/banks", self._list_banks),
            web.post(_SINGLE, self._transfer),
            web.post(f"{_SINGLE}/validate-otp", self._authorize),
            web.post(f"{_SINGLE}/resend-otp", self._resend_otp),
            web.get(f"{_SINGLE}/summary", self._summary),
            web.get(f"{_SINGLE}/transactions", self._list_transfers),
            web.post("/api/v1/refunds/initiate-refund", self._refund),
            web.get("/api/v1/refunds/{reference}", self._refund_status),
            web.get("/api/v1/refunds", self._list_refunds),
        ]

    # Transfers

    def _transfers(self, account: str) -> dict[str, Payout]:
        return {each.id: each for each in self.payouts if each.account == account and not each.refund_of}

    def _known_transfer(self, account: str, reference: str) -> Payout:
        if (payout := self._transfers(account).get(reference)) is None:
            raise error(404, "Could not find disbursement transaction for given reference")
        return payout

    async def _list_banks(self, request: web.Request) -> web.Response:
        self.caller(request)
        return ok([{"code": code, "name": name} for code, name in banks.BANKS["NG"].items()])

    async def _account_name(self, request: web.Request) -> web.Response:
        self.caller(request)
        if request.match_info["version"] != self.name_enquiry_version:
            raise error(422, f"This endpoint is retired. Use {self.name_enquiry_version}.")
        require(request.query, "bankCode", "accountNumber")
        if not banks.exists("NG", request.query["bankCode"], request.query["accountNumber"]):
            raise error(400, "Invalid account details supplied")
        return ok({**request.query, "accountName": banks.HOLDER})

    async def _transfer(self, request: web.Request) -> web.StreamResponse:
        account, body = self.caller(request), await request.json()
        require(body, "amount", "currency", "reference", "narration", "sourceAccountNumber")
        require(body, "destinationBankCode", "destinationAccountNumber", "destinationAccountName")
        self.vet_wallet(account, body["sourceAccountNumber"])
        amount_minor, number = kobo(body["amount"]), body["destinationAccountNumber"]
        destination, earlier = f"{body['destinationBankCode']}/{number}", self._transfers(account)
        if body["currency"] != "NGN":
            raise error(400, "Unknown currency code supplied")
        if not banks.exists("NG", body["destinationBankCode"], str(number)):
            raise error(400, "Invalid account details supplied", "D03")
        if body["reference"] in earlier:
            raise error(400, "Supplied reference already exists!", "D05")
        recent = (each for each in earlier.values() if self.clock.now() - each.created_at < _REPEAT_WINDOW)
        if any((each.destination, each.amount_minor) == (destination, amount_minor) for each in recent):
            raise error(400, "Duplicate request: same account and amount within 2 minutes", "D07")
        payout = self.open_payout(
            id=body["reference"],
            account=account,
            amount_minor=amount_minor,
            currency="NGN",
            destination=destination,
            request=body,
        )
        return await self.reply(request, ok(_acceptance(payout)))

    async def _authorize(self, request: web.Request) -> web.StreamResponse:
        account, body = self.caller(request), await request.json()
        require(body, "reference", "authorizationCode")
        payout = self._known_transfer(account, body["reference"])
        if payout.status != "otp" or body["authorizationCode"] != OTP:
            raise error(400, "Invalid authorization code", "D01")
        self.end_payout(payout, "paid")
        return await self.reply(request, ok(_acceptance(payout)))

    async def _resend_otp(self, request: web.Request) -> web.Response:
        payout = self._known_transfer(self.caller(request), (await request.json())["reference"])
        if payout.status != "otp":
            raise error(400, "Transaction is not awaiting authorization", "D01")
        payout.otps_resent += 1
        return ok({"message": "Authorization code will be processed and sent to predefined email addresses(s)"})

    async def _summary(self, request: web.Request) -> web.Response:
        return ok(_transfer_view(self._known_transfer(self.caller(request), request.query["reference"])))

    async def _list_transfers(self, request: web.Request) -> web.Response:
        rows = [_transfer_view(each) for each in self._transfers(self.caller(request)).values()]
        return page(request.query, rows, number="pageNo", size="pageSize")

    # Refunds

    def _refunds(self, account: str) -> dict[str, Payout]:
        return {each.id: each for each in self.payouts if each.account == account and each.refund_of}

    def _refundable(self, moved: Moved) -> int:
        refunds = (each for each in self.payouts if each.refund_of is moved and each.status != "failed")
        return moved.amount_minor - sum(each.amount_minor for each in refunds)

    async def _refund(self, request: web.Request) -> web.StreamResponse:
        account, body = self.caller(request), await request.json()
        require(body, "transactionReference", "refundReference", "refundAmount", "refundReason", "customerNote")
        amount_minor, transaction = kobo(body["refundAmount"]), self.transactions.get(body["transactionReference"])
        if body["refundReference"] in self._refunds(account):
            raise error(422, "Supplied refund reference already exists for the merchant.", "R9")
        if transaction is None or transaction.account != account or transaction.moved is None:
            raise error(404, "Transaction with specified reference does not exist", "R1")
        if transaction.methods[0] != "ACCOUNT_TRANSFER":
            raise error(422, "Refund not permitted for specified transaction", "R2")
        if len(body["refundReason"]) > 64 or len(body["customerNote"]) > 16:
            raise error(400, "The value supplied has exceeded the maximum allowed number of characters", "R8")
        if amount_minor < _SMALLEST_REFUND_MINOR:
            raise error(422, "Specified refund amount is below minimum refundable amount", "R4")
        if amount_minor > self._refundable(transaction.moved):
            raise error(422, "Total amount of all refunds done on this transaction has exceeded its amount", "R12")
        payout = self.open_payout(**_refund_of(transaction.moved, body["refundReference"], amount_minor), request=body)
        # The reply says COMPLETED of a refund that has only begun, and may yet fail.
        reply = ok({**_refund_view(payout), "refundStatus": "COMPLETED"})
        if payout.status == "otp":  # Refunds have no such step.
            self.end_payout(payout, "paid")
        return await self.reply(request, reply)

    async def _refund_status(self, request: web.Request) -> web.Response:
        if (payout := self._refunds(self.caller(request)).get(request.match_info["reference"])) is None:
            raise error(404, "No refund was initiated with the supplied refund reference", "R7")
        return ok(_refund_view(payout))

    async def _list_refunds(self, request: web.Request) -> web.Response:
        refunds = self._refunds(self.caller(request)).values()
        rows = [_refund_view(each) for each in refunds if is_within(request.query, each.created_at)]
        return page(request.query, rows, "transactionReference", "refundStatus")

    def take_back(self, moved: Moved) -> Moved:
        """A refund from the dashboard."""
        refund = _refund_of(moved, f"dashboard-{secrets.token_hex(6)}", self._refundable(moved))
        self.payouts.append(Payout(**refund, request={}, created_at=self.clock.now()))
        self.end_payout(self.payouts[-1], "paid")
        return self.money[-1]

    def payout_ended(self, payout: Payout) -> None:
        money = {"account": payout.account, "number": payout.id, "amount_minor": payout.amount_minor, "currency": "NGN"}
        if payout.refund_of:
            if payout.status == "returned":
                raise ValueError("Monnify has no way to say that a refund came back")
            if payout.status == "paid":
                self.move(**money, direction="out", reverses=payout.refund_of.number)
            self.notify(payout.account, f"{_EVENTS[payout.status]}_REFUND", _refund_view(payout))
            return
        if payout.status == "paid":
            self.move(**money, direction="out", fee_minor=_TRANSFER_FEE_MINOR)
        elif payout.status == "returned":
            self.move(**money, reverses=payout.id)
        times = {"createdOn": day_first(payout.created_at), "completedOn": day_first(self.clock.now())}
        self.notify(payout.account, f"{_EVENTS[_shown_as(payout)]}_DISBURSEMENT", _transfer_view(payout) | times)


def _shown_as(payout: Payout) -> str:
    """A failure code of `reversed` is that status, although the transfer was never paid."""
    return "returned" if payout.failure_code == "reversed" else payout.status


def _acceptance(payout: Payout) -> dict[str, Any]:
    bank_code, _, number = payout.destination.partition("/")
    return {
        "amount": payout.amount_minor / 100,
        "reference": payout.id,
        "status": _STATUSES[_shown_as(payout)],
        "dateCreated": iso(payout.created_at),
        "totalFee": _TRANSFER_FEE_MINOR / 100,
        "destinationBankCode": bank_code,
        "destinationBankName": banks.BANKS["NG"][bank_code],
        "destinationAccountNumber": number,
        "destinationAccountName": banks.HOLDER,
    }


def _transfer_view(payout: Payout) -> dict[str, Any]:
    """A look-up names its fields otherwise than the reply to a send."""
    view = _acceptance(payout)
    view.update(fee=view.pop("totalFee"), createdOn=view.pop("dateCreated"), currency="NGN")
    return view | {
        "transactionReference": f"MFDS{payout.created_at:%Y%m%d%H%M%S%f}",
        "transactionDescription": payout.failure_code,
        "narration": payout.request["narration"],
        "sourceAccountNumber": payout.request["sourceAccountNumber"],
    }


def _refund_of(moved: Moved, reference: str, amount_minor: int) -> dict[str, Any]:
    refund = {"id": reference, "amount_minor": amount_minor, "refund_of": moved}
    return refund | {"account": moved.account, "currency": moved.currency, "destination": moved.payer}


def _refund_view(payout: Payout) -> dict[str, Any]:
    status = {"paid": "COMPLETED", "failed": "FAILED"}.get(payout.status, "IN_PROGRESS")
    return {
        "refundReference": payout.id,
        "transactionReference": payout.refund_of and payout.refund_of.number,
        "refundAmount": payout.amount_minor / 100,
        "refundStatus": status,
        "refundReason": payout.request.get("refundReason"),
        "customerNote": payout.request.get("customerNote"),
        "comment": "Transaction refund is in progress." if status == "IN_PROGRESS" else payout.failure_code,
        "createdOn": day_first(payout.created_at),
    }
