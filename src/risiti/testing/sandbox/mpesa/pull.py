"""Pull Transactions."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import (
    NAIROBI,
    PHONE,
    SHORTCODE,
    URL,
    Gateway,
    request_id,
    require,
    shillings,
    time_in,
)
from risiti.testing.sandbox.simulator import Simulator

_REACH = timedelta(hours=48)
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"

_Times = Literal["nairobi", "utc", "nairobi_as_utc"]


class Pull:
    def __init__(self, simulator: Simulator, gateway: Gateway) -> None:
        self._simulator = simulator
        self._gateway = gateway
        self.registered: set[str] = set()
        self.needs_registration = False
        self.finds_nothing = False
        """Answers "no records" whatever was paid, as Daraja has done for a head office's tills."""
        self.page_size = 100
        self.times: _Times = "nairobi"
        """Daraja has been seen to give an offset. Its portal shows a Z, and does not say that it means UTC."""
        self._listed: dict[tuple[str, datetime, datetime], list[Moved]] = {}
        """The rows of each listing that is being read, so that they are not searched for again with each page."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/pulltransactions/v1/register", self._register),
            web.post("/pulltransactions/v1/query", self._query),
        ]

    async def _register(self, request: web.Request) -> web.Response:
        body = await self._gateway.body_of(request)
        require(body, ShortCode=SHORTCODE, RequestType="Pull", NominatedNumber=PHONE, CallBackURL=URL)
        shortcode = body["ShortCode"]
        again = shortcode in self.registered
        self.registered.add(shortcode)
        return web.json_response(
            {
                "ResponseRefID": request_id(),
                "Response Status": "1001" if again else "1000",
                "ShortCode": shortcode,
                "Response Description": "ShortCode already Registered" if again else "Registered Successfully",
            }
        )

    async def _query(self, request: web.Request) -> web.Response:
        body = await self._gateway.body_of(request)
        require(body, ShortCode=SHORTCODE, StartDate=_TIME, EndDate=_TIME, OffSetValue=r"\d+")
        shortcode, offset = body["ShortCode"], int(body["OffSetValue"])
        start, end = (time_in(body, name, "%Y-%m-%d %H:%M:%S") for name in ("StartDate", "EndDate"))
        asked = shortcode, start, end
        if offset == 0 or asked not in self._listed:
            self._listed[asked] = self._paid_in(*asked)
        if not (page := self._listed[asked][offset : offset + self.page_size]):
            del self._listed[asked]
        answer: dict[str, Any] = {"ResponseRefID": request_id()}
        if not page or self.finds_nothing or (self.needs_registration and shortcode not in self.registered):
            answer |= {"ResponseCode": "1001", "ResponseMessage": "No records found or Organization Name not available"}
        else:
            rows = [_row(moved, self.times) for moved in page]
            answer |= {"ResponseCode": "1000", "ResponseMessage": "Success", "Response": [rows]}
        return web.json_response(answer)

    def _paid_in(self, shortcode: str, start: datetime, end: datetime) -> list[Moved]:
        start = max(start, self._simulator.clock.now() - _REACH)
        return [
            moved
            for moved in self._simulator.money
            if (moved.account, moved.direction, moved.reverses) == (shortcode, "in", None)
            and start <= moved.at.replace(microsecond=0) <= end
        ]


def _row(moved: Moved, times: _Times) -> dict[str, Any]:
    at = moved.at.astimezone(UTC if times == "utc" else NAIROBI)
    return {
        "transactionId": moved.number,
        "trxDate": at.isoformat(timespec="seconds") if times == "nairobi" else f"{at:%Y-%m-%dT%H:%M:%S}Z",
        "msisdn": int(moved.payer) if moved.payer.isdecimal() else moved.payer,
        "sender": "MPESA",
        "transactiontype": "c2b-pay-bill-debit" if moved.reference else "c2b-buy-goods-debit",
        "billreference": moved.reference,
        "amount": shillings(moved.amount_minor),
        "organizationname": "SANDBOX TRADERS",
    }
