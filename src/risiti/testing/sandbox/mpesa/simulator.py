"""M-Pesa: STK Push and C2B here, and the other Daraja products beside this file."""

import hashlib
import json
import re
import secrets
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.accounts import Accounts
from risiti.testing.sandbox.mpesa.bills import Bills
from risiti.testing.sandbox.mpesa.gateway import (
    PHONE,
    SHILLINGS,
    SHORTCODE,
    URL,
    Gateway,
    error,
    request_id,
    require,
    shillings,
    stamp,
    time_in,
)
from risiti.testing.sandbox.mpesa.initiator import Initiator
from risiti.testing.sandbox.mpesa.network import RESULTS, OnMpesa
from risiti.testing.sandbox.mpesa.pull import Pull
from risiti.testing.sandbox.mpesa.statement import per_account_csv, utility_rows, working_rows
from risiti.testing.sandbox.settlements import Settled, ToppedUp
from risiti.testing.sandbox.simulator import Callback, Charge, Payout, is_wrong, mpesa_code

_BANNED_IN_URLS = re.compile(r"m-?pesa|safaricom|exe|cmd|sql|query", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Registration:
    validation_url: str
    hashes_phones: bool


class Mpesa(OnMpesa):
    provider = "mpesa"
    transfer_fee_minor = 5000  # Made up.
    destination = MappingProxyType({"phone": "+254700000004"})
    other_destinations = (MappingProxyType({"till": "10000004"}),)
    pays_repeats_of = needs_own_id_for = ("till", "paybill", "refund")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.gateway = Gateway(self.clock)
        self.registrations: dict[str, Registration] = {}
        self.stores: dict[str, str] = {}
        """By till, as `set_webhook_url` learns them. Any other till's money lands in the shortcode that prompts."""
        self.pull = Pull(self, self.gateway)
        self.accounts = Accounts(self)
        self.initiator = Initiator(self, self.gateway, self.accounts)
        self.bills = Bills(self, self.gateway)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/oauth/v1/generate", self.gateway.issue_token),
            web.post("/mpesa/stkpush/v1/processrequest", self._push),
            web.post("/mpesa/stkpushquery/v1/query", self._query),
            web.post("/mpesa/c2b/{version:v[12]}/registerurl", self._register),
            *self.pull.routes(),
            *self.initiator.routes(),
            *self.bills.routes(),
        ]

    def new_credentials(self) -> dict[str, Any]:
        names = ("consumer_key", "consumer_secret", "passkey", "security_credential")
        secret = {name: secrets.token_hex(16) for name in names}
        return {**secret, "initiator_name": "sandboxapi", "shortcode": str(self.random.randrange(600_000, 10_000_000))}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials.get("store_number") or credentials["shortcode"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        if credentials.get("store_number"):
            self.stores[str(credentials.get("till_number"))] = self.account_of(credentials)

    # Money out, and the portal

    def payout_ended(self, payout: Payout) -> None:
        self.initiator.ended(payout)

    def time_out(self, payout: Payout) -> None:
        """A queue time-out is the request sent back, credential and all. The payout may still end either way."""
        self.call_back(payout.request["QueueTimeOutURL"], payout.request)

    def take_back(self, moved: Moved) -> Moved:
        """On the portal, so nothing calls back."""
        return self.initiator.reverse(moved)

    def statement(self, shortcode: str) -> bytes:
        """Of the Utility account, which shows a sweep only as a move between accounts."""
        money = [each for each in self.money if each.account == shortcode]
        return per_account_csv(shortcode, "Utility", utility_rows(money, self._sweeps(shortcode)), self.clock.now())

    def statements(self, shortcode: str) -> list[bytes]:
        """Of the Utility account, and of the Working account, which shows what went to the bank or came from it."""
        rows = working_rows(self._sweeps(shortcode), [each for each in self.top_ups if each.account == shortcode])
        return [self.statement(shortcode), per_account_csv(shortcode, "Working", rows, self.clock.now())]

    def _sweeps(self, shortcode: str) -> list[Settled]:
        return [each for each in self.settlements_of(shortcode) if each.has_left]

    def own_money_id(self) -> str:
        return mpesa_code()

    def settled(self, settlement: Settled) -> None:
        """Nothing calls back."""
        self.accounts.swept(settlement)

    def topped_up(self, top_up: ToppedUp) -> None:
        """It is free, and nothing calls back."""

    # STK Push

    async def _signed_body(self, request: web.Request) -> Any:
        body = await self.gateway.body_of(request)
        require(body, BusinessShortCode=SHORTCODE, Timestamp=r"\d{14}", Password=r"[\w+/=]+")
        time_in(body, "Timestamp", "%Y%m%d%H%M%S")
        shortcode, password = body["BusinessShortCode"], b64decode(body["Password"]).decode()
        passkey = password.removeprefix(shortcode).removesuffix(body["Timestamp"])
        if password != shortcode + passkey + body["Timestamp"] or is_wrong(passkey):
            raise error(500, "500.001.1001", "Wrong credentials")
        return body

    async def _push(self, request: web.Request) -> web.StreamResponse:
        body = await self._signed_body(request)
        require(body, TransactionType="CustomerPayBillOnline|CustomerBuyGoodsOnline", Amount=SHILLINGS)
        require(body, PartyA=PHONE, PhoneNumber=PHONE, PartyB=SHORTCODE, CallBackURL=URL)
        require(body, AccountReference=r"[A-Za-z0-9]{1,12}", TransactionDesc=r".{0,13}")
        del body["Password"]
        # Nothing deduplicates: the same request again is another prompt.
        charge = self.open_charge(
            id=self.checkout_request_id(body["PhoneNumber"]),
            account=self.stores.get(body["PartyB"], body["BusinessShortCode"]),
            amount_minor=int(body["Amount"]) * 100,
            currency="KES",
            payer=body["PhoneNumber"],
            request={**body, "MerchantRequestID": request_id()},
        )
        accepted = "Success. Request accepted for processing"
        answer = {
            **_ids(charge),
            "ResponseCode": "0",
            "ResponseDescription": accepted,
            "CustomerMessage": accepted,
        }
        return await self.reply(request, web.json_response(answer))

    async def _query(self, request: web.Request) -> web.Response:
        body = await self._signed_body(request)
        require(body, CheckoutRequestID=r"\S+")
        charge = self.charges.get(body["CheckoutRequestID"])
        if charge is None or charge.request["BusinessShortCode"] != body["BusinessShortCode"]:
            raise error(500, "500.001.1001", "The transaction does not Exist")
        if charge.status == "waiting" and self.random.random() < 0.5:  # Daraja has two ways of saying so.
            raise error(500, "500.001.1001", "The transaction is being processed")
        accepted = "The service request has been accepted successfully"
        return web.json_response(
            {"ResponseCode": "0", "ResponseDescription": accepted, **_ids(charge), **_result(charge)}
        )

    def objection_to(self, charge: Charge) -> str | None:
        if charge.request["TransactionType"] == "CustomerPayBillOnline" and charge.request["PartyB"] in self.stores:
            return "2029"  # A till was named as a paybill.
        return super().objection_to(charge)

    def paid(self, charge: Charge) -> None:
        is_till = charge.request["TransactionType"] == "CustomerBuyGoodsOnline"
        moved = self.move(
            account=charge.account,
            number=mpesa_code(),
            amount_minor=charge.amount_minor,
            currency="KES",
            reference="" if is_till else charge.request["AccountReference"],
            payer=charge.payer,
        )
        items = [
            {"Name": "Amount", "Value": moved.amount_minor / 100},
            {"Name": "MpesaReceiptNumber", "Value": moved.number},
            {"Name": "Balance"},
            {"Name": "TransactionDate", "Value": int(stamp(moved.at))},
            {"Name": "PhoneNumber", "Value": int(moved.payer)},
        ]
        self._stk_callback(charge, CallbackMetadata={"Item": items})
        self.call_back(self.webhook_urls.get(moved.account), self._c2b_body(moved))
        self.bills.paid(moved)

    def declined(self, charge: Charge) -> None:
        self._stk_callback(charge)

    def _stk_callback(self, charge: Charge, **more: Any) -> None:
        result: dict[str, Any] = _result(charge)
        if result["ResultCode"].isdecimal():  # A number here, though a string in the query.
            result["ResultCode"] = int(result["ResultCode"])
        self.call_back(charge.request["CallBackURL"], {"Body": {"stkCallback": {**_ids(charge), **result, **more}}})

    # C2B

    async def _register(self, request: web.Request) -> web.Response:
        body = await self.gateway.body_of(request)
        require(
            body,
            ShortCode=SHORTCODE,
            ResponseType="Completed|Cancelled",
            ConfirmationURL=URL,
            ValidationURL=URL,
        )
        for name in ("ConfirmationURL", "ValidationURL"):
            if banned := _BANNED_IN_URLS.search(body[name]):
                raise error(400, "400.003.02", f"Bad Request - Invalid {name} - URL has the word {banned[0].upper()}")
        shortcode = body["ShortCode"]
        if shortcode in self.registrations:
            raise error(500, "500.003.1001", "Urls are already registered")
        self.registrations[shortcode] = Registration(body["ValidationURL"], request.match_info["version"] == "v1")
        self.webhook_urls[shortcode] = body["ConfirmationURL"]
        return web.json_response(
            {"OriginatorCoversationID": request_id(), "ResponseCode": "0", "ResponseDescription": "Success"}
        )

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved | None:
        moved = Moved(
            account=account,
            number=mpesa_code(),
            amount_minor=amount_minor,
            currency="KES",
            reference=reference,
            payer=payer or "254700000001",
            at=self.clock.now(),
        )
        if registration := self.registrations.get(account):
            question = json.dumps({**self._c2b_body(moved), "OrgAccountBalance": ""}).encode()
            validation = Callback(registration.validation_url, question, {"Content-Type": "application/json"})
            if await self.send(validation) == 200 and str(json.loads(validation.reply)["ResultCode"]) != "0":
                return None
        self.money.append(moved)
        self.call_back(self.webhook_urls.get(account), self._c2b_body(moved))
        self.bills.paid(moved)
        return moved

    def _c2b_body(self, moved: Moved) -> dict[str, str]:
        registration = self.registrations.get(moved.account)
        hashed = hashlib.sha256(moved.payer.encode()).hexdigest()
        return {
            "TransactionType": "Pay Bill" if moved.reference else "Customer Merchant Payment",
            "TransID": moved.number,
            "TransTime": stamp(moved.at),
            "TransAmount": shillings(moved.amount_minor),
            "BusinessShortCode": moved.account,
            "BillRefNumber": moved.reference,
            "InvoiceNumber": "",
            "OrgAccountBalance": shillings(self.accounts.running_minor(moved.account)),
            "ThirdPartyTransID": "",
            "MSISDN": hashed
            if registration and registration.hashes_phones
            else f"{moved.payer[:4]} ***** {moved.payer[-3:]}",
            "FirstName": "PAYER",
        }


def _ids(charge: Charge) -> dict[str, str]:
    return {"MerchantRequestID": charge.request["MerchantRequestID"], "CheckoutRequestID": charge.id}


def _result(charge: Charge) -> dict[str, str]:
    code = {"paid": "0", "waiting": "4999", "declined": charge.decline_code or "1032"}[charge.status]
    return {"ResultCode": code, "ResultDesc": RESULTS.get(code, "The transaction failed.")}
