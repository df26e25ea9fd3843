"""Tuma: a token, a push and a callback. Nothing can be asked afterwards."""

import secrets
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import NAIROBI, PHONE, SHILLINGS, URL, fields_of, first_mismatch, request_id
from risiti.testing.sandbox.mpesa.network import RESULTS, OnMpesa
from risiti.testing.sandbox.simulator import Charge, is_wrong, mpesa_code

_LOGIN = {"email": r"\S+@\S+", "api_key": ".+"}
_PUSH = {"amount": SHILLINGS, "phone": PHONE, "callback_url": URL, "description": "(?s).{0,255}"}


class Tuma(OnMpesa):
    provider = "tuma"
    answers_queries = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.tokens: dict[str, str] = {}
        """The account of each."""

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/auth/token", self._token), web.post("/payment/stk-push", self._push)]

    def new_credentials(self) -> dict[str, Any]:
        return {"email": f"shop-{secrets.token_hex(4)}@example.com", "api_key": secrets.token_hex(16)}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials["email"])

    async def _token(self, request: web.Request) -> web.Response:
        body = await fields_of(request)
        if name := first_mismatch(body, _LOGIN):
            return _refusal(400, f"Invalid {name}")
        if is_wrong(body["api_key"]):
            return _refusal(401, "Invalid credentials")
        if "unverified" in body["api_key"]:
            return _refusal(403, "Identity verification required", error_code="IPRS_VERIFICATION_REQUIRED")
        token = secrets.token_urlsafe(32)
        self.tokens[token] = self.account_of(body)
        return web.json_response({"success": True, "data": {"token": token, "shop": {"email": body["email"]}}})

    async def _push(self, request: web.Request) -> web.StreamResponse:
        account = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if account is None:
            return _refusal(401, "Invalid or expired token")
        body = await fields_of(request)
        if name := first_mismatch(body, _PUSH):
            return _refusal(400, f"Invalid {name}")
        # Nothing deduplicates: the same request again is another prompt.
        charge = self.open_charge(
            id=self.checkout_request_id(body["phone"]),
            account=account,
            amount_minor=int(body["amount"]) * 100,
            currency="KES",
            payer=body["phone"],
            request={**await request.json(), "merchant_request_id": request_id()},
        )
        answer = {"success": True, "message": "Request sent", "data": {"payment_id": str(uuid4()), **_ids(charge)}}
        return await self.reply(request, web.json_response(answer))

    def unsettled(self, account: str, currency: str) -> list[Moved]:
        """Tuma holds nothing: each payment lands in the merchant's own account."""
        return []

    def balance(self, account: str) -> dict[str, int]:
        return {}

    def paid(self, charge: Charge) -> None:
        amount = charge.amount_minor
        moved = self.move(
            account=charge.account, number=mpesa_code(), amount_minor=amount, currency="KES", payer=charge.payer
        )
        self._report(charge, status="completed", result_code=0, mpesa_receipt_number=moved.number, amount=amount // 100)

    def declined(self, charge: Charge) -> None:
        code = charge.decline_code or "1032"
        status = "cancelled" if code == "1032" else "failed"
        result = int(code) if code.isdecimal() else code
        self._report(charge, status=status, result_code=result, failure_reason="The payment was not completed")

    def _report(self, charge: Charge, **result: Any) -> None:
        timestamp = self.clock.now().astimezone(NAIROBI).strftime("%Y-%m-%d %H:%M:%S")
        result["result_desc"] = RESULTS.get(str(result["result_code"]), "The transaction failed.")
        self.call_back(charge.request["callback_url"], {**_ids(charge), "timestamp": timestamp, **result})


def _ids(charge: Charge) -> dict[str, str]:
    return {"merchant_request_id": charge.request["merchant_request_id"], "checkout_request_id": charge.id}


def _refusal(status: int, message: str, **more: str) -> web.Response:
    return web.json_response({"success": False, "message": message, **more}, status=status)
