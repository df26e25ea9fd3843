"""Bill Manager."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import (
    NAIROBI,
    SHORTCODE,
    URL,
    Gateway,
    first_mismatch,
    invalid,
    shillings,
)
from risiti.testing.sandbox.simulator import Simulator

_AMOUNT = r"[1-9]\d*"
_LOCAL_PHONE = r"0[17]\d{8}"
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])( \d\d:\d\d:\d\d(\.\d+)?)?"


@dataclass(slots=True)
class Biller:
    app_key: str
    details: dict[str, Any]
    invoices: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By external reference, as are the next two."""
    paid: set[str] = field(default_factory=set)
    cancelled: set[str] = field(default_factory=set)
    acknowledgements: list[dict[str, Any]] = field(default_factory=list)
    """Each is an SMS to the payer, repeats too."""


class Bills:
    def __init__(self, simulator: Simulator, gateway: Gateway) -> None:
        self._simulator = simulator
        self._gateway = gateway
        self.billers: dict[str, Biller] = {}
        """By shortcode."""

    def routes(self) -> list[web.RouteDef]:
        calls = {
            "optin": self._opt_in,
            "change-optin-details": self._change,
            "single-invoicing": self._invoice,
            "cancel-single-invoice": self._cancel,
            "reconciliation": self._acknowledge,
        }
        # Some apps are given these paths with the prefix doubled.
        prefixes = ("/v1/billmanager-invoice" * times for times in (1, 2))
        return [web.post(f"{prefix}/{call}", handler) for prefix in prefixes for call, handler in calls.items()]

    def paid(self, moved: Moved) -> None:
        if (biller := self.billers.get(moved.account)) is None:
            return
        account = moved.reference.upper()
        biller.paid |= {id for id, each in biller.invoices.items() if each["accountReference"].upper() == account}
        notice = {
            "transactionId": moved.number,
            "paidAmount": shillings(moved.amount_minor).removesuffix(".00"),
            "msisdn": moved.payer,
            "dateCreated": moved.at.astimezone(NAIROBI).date().isoformat(),
            "accountReference": moved.reference,
            "shortCode": moved.account,
        }
        self._simulator.call_back(biller.details["callbackurl"], notice)

    async def _opt_in(self, request: web.Request) -> web.StreamResponse:
        body = _details(await self._gateway.body_of(request))
        if body["shortcode"] in self.billers:
            raise _conflict("Biller already Registered")
        biller = self.billers[body["shortcode"]] = Biller(f"AG_{secrets.token_hex(11)}", body)
        return web.json_response({"app_key": biller.app_key, "resmsg": "Success", "rescode": "200"})

    async def _change(self, request: web.Request) -> web.StreamResponse:
        biller, body = await self._opened(request)
        biller.details = _details({"callbackurl": biller.details["callbackurl"]} | body)
        return _success("Biller updated successfully")

    async def _invoice(self, request: web.Request) -> web.StreamResponse:
        biller, body = await self._opened(request)
        _require(body, externalReference=".+", billedFullName=".+", billedPhoneNumber=_LOCAL_PHONE, billedPeriod=".+")
        _require(body, invoiceName=".+", dueDate=_DATE, accountReference=".+", amount=_AMOUNT)
        for item in body.get("invoiceItems", []):
            _require(item, itemName=".+", amount=_AMOUNT)
        if body["externalReference"] in biller.invoices:
            raise _conflict("Another entry with the same externalReference exists")
        biller.invoices[body["externalReference"]] = body
        return await self._simulator.reply(request, _success("Invoice sent successfully"))

    async def _cancel(self, request: web.Request) -> web.StreamResponse:
        biller, body = await self._opened(request)
        if (id := body.get("externalReference")) not in biller.invoices:
            raise _conflict("Invoice does not exist")
        if id in biller.paid:
            raise _conflict("partially or fully paid invoices cannot be cancelled.")
        biller.cancelled.add(id)
        return _success("Invoice cancelled successfully")

    async def _acknowledge(self, request: web.Request) -> web.StreamResponse:
        biller, body = await self._opened(request)
        _require(body, paymentDate=_DATE, paidAmount=r"\d+(\.\d+)?", transactionId=r"\w+", phoneNumber=_LOCAL_PHONE)
        _require(body, accountReference=".+", fullName=".+", invoiceName=".+", externalReference=".+")
        biller.acknowledgements.append(body)
        return await self._simulator.reply(request, _success("Acknowledged"))

    async def _opened(self, request: web.Request) -> tuple[Biller, Any]:
        body, key = await self._gateway.body_of(request), request.headers.get("appKey")
        if biller := next((each for each in self.billers.values() if each.app_key == key), None):
            return biller, body
        raise invalid("appKey")


def _details(body: Any) -> Any:
    _require(body, shortcode=SHORTCODE, email=r"\S+@\S+", officialContact=_LOCAL_PHONE)
    _require(body, sendReminders="[01]", callbackurl=URL)
    return body


def _require(body: dict[str, Any], **patterns: str) -> None:
    """Bill Manager has one code for a malformed field and for a repeat."""
    if name := first_mismatch(body, patterns):
        raise _conflict(f"Invalid {name}")


def _success(message: str) -> web.Response:
    return web.json_response({"Status_Message": message, "resmsg": "Success", "rescode": "200"})


def _conflict(message: str) -> web.HTTPException:
    body = {"Status_Message": message, "resmsg": "Conflict", "rescode": "409"}
    return web.HTTPConflict(text=json.dumps(body), content_type="application/json")
