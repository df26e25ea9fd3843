"""Kopo Kopo: prompts, payments to a till, reversals, subscriptions and polling."""

import hmac
import json
import re
import secrets
import uuid
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.kopokopo.documents import error, is_by_card, result, time, transaction, transfer
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Charge, Simulator, is_wrong, mpesa_code

_API = "/api/{version:v[12]}"
_TOKEN_SECONDS = 3600
_FEE_PER_TEN_THOUSAND, _HIGHEST_FEE_MINOR = 55, 20_000
_LONGEST_WINDOW = timedelta(days=31)


class KopoKopo(Simulator):
    provider = "kopokopo"
    currency = "KES"
    payer_phone = "+254700000001"
    whole_units = "shillings"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.one_prompt_per_phone = False
        """Kopo Kopo is said to refuse a phone that has a prompt open. Off, a resend shows as a second prompt."""
        self.api_keys: dict[str, str] = {}
        """By till. No call carries one, so they are known only from `new_credentials` and `set_webhook_url`."""
        self.subscriptions: dict[tuple[str, str], str] = {}
        """URLs, by till and topic."""
        self.tokens: dict[str, datetime] = {}
        self._prompted: dict[tuple[str, str], Charge] = {}
        self._paid: dict[str, Moved] = {}
        self._polls: dict[str, list[dict[str, Any]]] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/oauth/token", self._issue_token),
            web.post(f"{_API}/incoming_payments", self._push),
            web.get(f"{_API}/incoming_payments/{{id}}", self._status),
            web.post(f"{_API}/webhook_subscriptions", self._subscribe),
            web.post(f"{_API}/polling", self._poll),
            web.get(f"{_API}/polling/{{id}}", self._polled),
        ]

    def new_credentials(self) -> dict[str, Any]:
        secret = {name: secrets.token_hex(20) for name in ("client_id", "client_secret", "api_key")}
        till = f"K{self.random.randrange(100_000, 10_000_000)}"
        self.api_keys[till] = secret["api_key"]
        return {**secret, "till_number": till}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials["till_number"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        """As if subscribed to every topic."""
        super().set_webhook_url(credentials, url)
        self.api_keys[self.account_of(credentials)] = credentials["api_key"]

    async def _issue_token(self, request: web.Request) -> web.Response:
        form = await request.post()
        if form["grant_type"] != "client_credentials" or any(is_wrong(str(value)) for value in form.values()):
            return web.json_response({"error": "invalid_client", "error_description": "Unknown client"}, status=401)
        token = secrets.token_urlsafe(32)
        self.tokens[token] = self.clock.now() + timedelta(seconds=_TOKEN_SECONDS)
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": _TOKEN_SECONDS})

    def _authorize(self, request: web.Request) -> None:
        expires_at = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if expires_at is None or expires_at <= self.clock.now():
            raise error(401, "The access token is invalid")

    def _created(self, request: web.Request, id: str) -> web.Response:
        return web.Response(status=201, headers={"Location": str(request.url / id)})

    def _notify(self, till: str, url: str | None, document: Any) -> None:
        body = json.dumps(document).encode()
        signature = hmac.digest(self.api_keys.get(till, "").encode(), body, "sha256").hex()
        self.call_back(url, body, {"X-KopoKopo-Signature": signature})

    # Prompts

    async def _push(self, request: web.Request) -> web.StreamResponse:
        self._authorize(request)
        body = await request.json()
        till, phone, amount = body["till_number"], body["subscriber"]["phone_number"], body["amount"]
        if not re.fullmatch(r"\+254[17]\d{8}", phone):
            raise error(400, "Subscriber phone number is an invalid number")
        if amount["currency"] != "KES" or not isinstance(amount["value"], int) or not body["_links"]["callback_url"]:
            raise error(400, "The amount or the callback URL is invalid")
        # Nothing else deduplicates: once that prompt has ended, the same request is another.
        last = self._prompted.get((till, phone))
        if self.one_prompt_per_phone and last and last.status == "waiting":
            raise error(429, "There is a pending request for the phone number")
        self._prompted[till, phone] = charge = self.open_charge(
            id=str(uuid.uuid4()),
            account=till,
            amount_minor=amount["value"] * 100,
            currency="KES",
            payer=phone,
            request=body,
        )
        return await self.reply(request, self._created(request, charge.id))

    async def _status(self, request: web.Request) -> web.Response:
        self._authorize(request)
        if (charge := self.charges.get(request.match_info["id"])) is None:
            raise error(404, "The resource was not found")
        return web.json_response(result(charge, self._paid.get(charge.id)))

    def paid(self, charge: Charge) -> None:
        self._paid[charge.id] = self._receive(charge.account, charge.amount_minor, charge.payer)
        self._report(charge)

    def declined(self, charge: Charge) -> None:
        self._report(charge)

    def _report(self, charge: Charge) -> None:
        self._notify(
            charge.account, charge.request["_links"]["callback_url"], result(charge, self._paid.get(charge.id))
        )

    # The till

    async def _subscribe(self, request: web.Request) -> web.Response:
        self._authorize(request)
        body = await request.json()
        self.subscriptions[body["scope_reference"], body["event_type"]] = body["url"]
        return self._created(request, str(uuid.uuid4()))

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved:
        """A till takes no account reference. A `payer` such as `****1234` pays by card."""
        return self._receive(account, amount_minor, payer or "+254700000001")

    def _receive(self, till: str, amount_minor: int, payer: str) -> Moved:
        moved = self.move(account=till, number=mpesa_code(), amount_minor=amount_minor, currency="KES", payer=payer)
        moved.unreported_fee_minor = min(amount_minor * _FEE_PER_TEN_THOUSAND // 10_000, _HIGHEST_FEE_MINOR)
        if is_by_card(moved):
            moved.number = str(self.random.randrange(10**11, 10**12))
        self._publish(moved)
        return moved

    def take_back(self, moved: Moved) -> Moved:
        same = {name: getattr(moved, name) for name in ("account", "number", "amount_minor", "currency", "payer")}
        reversal = self.move(**same, direction="out", reverses=moved.number)
        self._publish(reversal)
        return reversal

    def own_money_id(self) -> str:
        return str(uuid.uuid4())

    def settled(self, settlement: Settled) -> None:
        self._send_event(settlement.account, "settlement_transfer_completed", transfer(settlement))

    def narration(self, settlement: Settled) -> str:
        return "EFT KOPO KOPO INC"

    def _publish(self, moved: Moved) -> None:
        channel = "card" if is_by_card(moved) else "buygoods"
        topic = f"{channel}_transaction_{'reversed' if moved.reverses else 'received'}"
        self._send_event(moved.account, topic, transaction(moved))

    def _send_event(self, till: str, topic: str, event: dict[str, Any]) -> None:
        url, id = self.subscriptions.get((till, topic)) or self.webhook_urls.get(till), str(uuid.uuid4())
        links = {
            "self": f"{self.url}/webhook_events/{id}",
            "resource": f"{self.url}/financial_transaction/{event['resource']['id']}",
        }
        document = {"topic": topic, "id": id, "created_at": time(self.clock.now()), "event": event, "_links": links}
        self._notify(till, url, document)

    # Polling

    async def _poll(self, request: web.Request) -> web.Response:
        self._authorize(request)
        body, id = await request.json(), str(uuid.uuid4())
        till, since, until = body["scope_reference"], *map(datetime.fromisoformat, (body["from_time"], body["to_time"]))
        if not timedelta(0) < until - since <= _LONGEST_WINDOW:
            raise error(400, "The time range is invalid")
        rows = [transaction(moved) for moved in self.money if moved.account == till and since <= moved.at <= until]
        self._polls[id] = [
            {"data": {"id": id, "type": "polling", "attributes": attributes}}
            for attributes in ({"status": "Pending"}, {"status": "Success", "transactions": rows})
        ]
        self._notify(till, body["_links"]["callback_url"], self._polls[id][-1])
        return self._created(request, id)

    async def _polled(self, request: web.Request) -> web.Response:
        """Never ready at the first look."""
        self._authorize(request)
        answers = self._polls[request.match_info["id"]]
        return web.json_response(answers.pop(0) if len(answers) > 1 else answers[0])
