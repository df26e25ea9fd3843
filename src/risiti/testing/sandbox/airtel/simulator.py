"""Airtel Money: prompts and v2 payouts. It refuses under HTTP 200, and no result has an amount."""

import asyncio
import base64
import re
import secrets
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import count
from types import MappingProxyType
from typing import Any
from uuid import uuid4

from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from risiti.testing.sandbox.airtel import requests
from risiti.testing.sandbox.airtel.requests import raised, refusal, router_error
from risiti.testing.sandbox.simulator import Charge, Payout, Simulator, is_wrong

_TOKEN_SECONDS = 180
_PIN_TRIES = 3  # "A few", by the reports.
_NO_WALLET_ENDS_IN = "0000"
_STATUSES = {"waiting": "TIP", "otp": "TIP", "paid": "TS", "declined": "TF", "failed": "TF"}


class Airtel(Simulator):
    provider = "airtel"
    currency = "ZMW"
    payer_phone = "+260970000201"
    destination = MappingProxyType({"phone": "+260970000202"})
    calls_back_payouts = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.tokens: dict[str, tuple[str, float]] = {}
        """The account of each, and when it expires."""
        self.wrong_pins = 0
        self._wrong_pins_in_a_row = Counter[str]()
        self._payouts: dict[str, Payout] = {}
        self._money_ids: dict[str, str] = {}
        self._serials = count(secrets.randbelow(50_000))

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/auth/oauth2/token", self._token),
            web.get("/v1/rsa/encryption-keys", self._public_key),
            web.post("/merchant/{version:v[12]}/payments/", self._push),
            web.get("/standard/v1/payments/{id}", self._payment),
            web.post("/standard/v2/disbursements/", self._disburse),
            web.get("/standard/v2/disbursements/{id}", self._disbursement),
        ]

    def new_credentials(self) -> dict[str, Any]:
        pin = base64.b64encode(secrets.token_bytes(128)).decode()
        return {"client_id": str(uuid4()), "client_secret": str(uuid4()), "country": "ZM", "encrypted_pin": pin}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials["client_id"])

    async def _token(self, request: web.Request) -> web.Response:
        body = await request.json()
        if (
            any(is_wrong(body.get(each)) for each in ("client_id", "client_secret"))
            or body.get("grant_type") != "client_credentials"
        ):
            return web.json_response({"error": "invalid_client", "error_description": "Invalid client"}, status=400)
        token = secrets.token_urlsafe(24)
        self.tokens[token] = self.account_of(body), self.clock.now().timestamp() + _TOKEN_SECONDS
        return web.json_response({"token_type": "bearer", "access_token": token, "expires_in": str(_TOKEN_SECONDS)})

    def _account(self, request: web.Request) -> str:
        account, expires = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "), ("", 0))
        if expires < self.clock.now().timestamp():
            raise raised(web.HTTPUnauthorized, error="invalid_token", error_description="The access token is invalid")
        requests.market_of(request)
        return account

    def _money_id(self, id: str, kind: str) -> str:
        if id not in self._money_ids:
            self._money_ids[id] = f"{kind}{self.clock.now():%y%m%d.%H%M}.A{next(self._serials):05}"
        return self._money_ids[id]

    # Prompts

    @cached_property
    def _private_key(self) -> rsa.RSAPrivateKey:
        return rsa.generate_private_key(65537, 2048)

    async def _public_key(self, request: web.Request) -> web.Response:
        self._account(request)
        form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        key = base64.b64encode(self._private_key.public_key().public_bytes(*form)).decode()
        return _answer("DP02010001001", {"key_id": 1, "key": key, "valid_upto": "31-12-2099 00:00:00"})

    def _is_signed(self, request: web.Request, body: bytes) -> bool:
        try:
            wrapped = self._private_key.decrypt(base64.b64decode(request.headers["x-key"]), padding.PKCS1v15())
            key, iv = map(base64.b64decode, wrapped.split(b":"))
            decryptor = Cipher(algorithms.AES(key), modes.CBC(iv)).decryptor()
            padded = decryptor.update(base64.b64decode(request.headers["x-signature"])) + decryptor.finalize()
        except (KeyError, ValueError):
            return False
        missing = 16 - len(body) % 16
        return padded == body + bytes([missing]) * missing

    async def _push(self, request: web.Request) -> web.StreamResponse:
        account, raw = self._account(request), await request.read()
        if request.match_info["version"] == "v2" and not self._is_signed(request, raw):
            raise refusal("DP00800001026", "X-signature and payload did not match")
        prompt = requests.prompt_in(raw, requests.market_of(request))
        if prompt["id"] in self.charges:
            raise refusal("ESB000041", "Transaction with this external ID already exists")
        id = self.open_charge(account=account, **prompt).id
        return await self.reply(request, _answer("DP00800001006", {"transaction": {"id": id, "status": "Success."}}))

    async def _payment(self, request: web.Request) -> web.Response:
        account, charge = self._account(request), self.charges.get(request.match_info["id"])
        if charge is None or charge.account != account:
            raise refusal("DP00800001025", "Transaction Not Found")
        told = {"id": charge.id, "status": _STATUSES[charge.status]}
        if charge.status != "waiting":  # One that failed has an id too.
            told["airtel_money_id"] = self._money_id(charge.id, "MP")
        return _answer(_code_of(charge), {"transaction": told})

    def paid(self, charge: Charge) -> None:
        sum_of = {"amount_minor": charge.amount_minor, "currency": charge.currency}
        moved = self.move(account=charge.account, number=self._money_id(charge.id, "MP"), payer=charge.payer, **sum_of)
        self._report(charge, airtel_money_id=moved.number, message=f"Payment is successful. Txn. ID : {moved.number}")

    def declined(self, charge: Charge) -> None:
        self._report(charge, message="The transaction failed.")

    def _report(self, charge: Charge, **more: str) -> None:
        told = {"status_code": _STATUSES[charge.status], "code": _code_of(charge), "id": charge.id, **more}
        self.call_back(self.webhook_urls.get(charge.account), {"transaction": told})

    # Payouts

    async def _disburse(self, request: web.Request) -> web.StreamResponse:
        account, asked = self._account(request), requests.payout_in(await request.read(), requests.market_of(request))
        self._check_pin(account, asked["request"]["pin"])
        if asked["id"] in self._payouts:
            raise refusal("DP00900001011", "Duplicate request")  # As Zambia does, against the documents.
        if asked["destination"].endswith(_NO_WALLET_ENDS_IN):
            raise refusal("DP00900001012", "Invalid mobile number")
        payout = self._payouts[asked["id"]] = self.open_payout(account=account, **asked)
        await asyncio.sleep(0)  # The plan ends the payout, since the reply is normally final.
        if payout.status == "failed":
            failed = refusal(_code_of(payout), "The transaction failed.")
            return await self.reply(request, web.json_response(text=failed.text))
        return await self.reply(request, _about(payout, reference_id=self._money_id(payout.id, "CI")))

    def _check_pin(self, account: str, pin: str) -> None:
        if self._wrong_pins_in_a_row[account] >= _PIN_TRIES:
            raise router_error("ROUTER115", "The PIN is locked")
        if is_wrong(pin) or not re.fullmatch("[A-Za-z0-9+/=]{172,}", pin):  # The base64 of at least 1,024 bits.
            self.wrong_pins += 1
            self._wrong_pins_in_a_row[account] += 1
            raise refusal("DP00900001013", "Incorrect Encrypted Pin")
        del self._wrong_pins_in_a_row[account]

    async def _disbursement(self, request: web.Request) -> web.Response:
        account, payout = self._account(request), self._payouts.get(request.match_info["id"])
        if payout is None or payout.account != account:
            raise refusal("DP00900001015", "Transaction not found")
        return _about(payout)

    def payout_ended(self, payout: Payout) -> None:
        """No callback is sent. The money goes by our id, since an enquiry gives no other."""
        if payout.status == "returned":
            raise NotImplementedError
        if payout.status == "paid":
            sum_of = {"amount_minor": payout.amount_minor, "currency": payout.currency}
            self.move(account=payout.account, number=payout.id, direction="out", payer=payout.destination, **sum_of)


def _code_of(attempt: Charge | Payout) -> str:
    if isinstance(attempt, Charge):
        series, failure = "DP00800001", attempt.decline_code or "DP00800001002"
    else:
        series, failure = "DP00900001", attempt.failure_code or "DP00900001005"
    return {"TS": f"{series}001", "TIP": f"{series}006", "TF": failure}[_STATUSES[attempt.status]]


def _about(payout: Payout, **more: str) -> web.Response:
    told = {"airtel_money_id": f"disbursement-SANDBOX-{payout.id}", "id": payout.id, "status": _STATUSES[payout.status]}
    return _answer(_code_of(payout), {"transaction": told | more})


def _answer(code: str, data: dict[str, Any]) -> web.Response:
    status = {"response_code": code, "code": "200", "success": True, "result_code": "ESB000010", "message": "SUCCESS"}
    return web.json_response({"data": data, "status": status})
