"""Kopo Kopo: prompts, payments to a till, reversals, subscriptions and polling."""

import hmac
import json
import secrets
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.kopokopo import documents, forms
from risiti.testing.sandbox.kopokopo.documents import error, is_by_card, result, time, transaction, transfer
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.network import OnMpesa
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Charge, is_wrong, mpesa_code

_API = "/api/{version:v[12]}"
_TOKEN_SECONDS = 3600
_FEE_PER_TEN_THOUSAND, _HIGHEST_FEE_MINOR = 55, 20_000


@dataclass(frozen=True, slots=True)
class _Token:
    client_id: str
    expires_at: datetime


class KopoKopo(OnMpesa):
    provider = "kopokopo"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.one_prompt_per_phone = False
        """Kopo Kopo is said to refuse a phone that has a prompt open. Off, a resend shows as a second prompt."""
        self.api_keys: dict[str, str] = {}
        """By till. No call carries one, so they are known only from `new_credentials` and `set_webhook_url`."""
        self.subscriptions: dict[tuple[str, str], str] = {}
        """URLs, by till and topic. For a whole company, its client id stands in place of the till."""
        self.tokens: dict[str, _Token] = {}
        self._companies: dict[str, str] = {}
        """The client id that each till belongs to."""
        self._daraja_style: set[tuple[str, str]] = set()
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
        credentials = {**secret, "till_number": f"K{self.random.randrange(100_000, 10_000_000)}"}
        self._learn(credentials)
        return credentials

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials["till_number"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        """As if subscribed to every topic."""
        super().set_webhook_url(credentials, url)
        self._learn(credentials)

    def _learn(self, credentials: Mapping[str, Any]) -> None:
        till = self.account_of(credentials)
        self.api_keys[till], self._companies[till] = credentials["api_key"], credentials["client_id"]

    async def _issue_token(self, request: web.Request) -> web.Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        if form.get("grant_type") != "client_credentials":
            return web.json_response({"error": "unsupported_grant_type", "error_description": "Unknown"}, status=400)
        if any(is_wrong(form.get(name, "")) for name in ("client_id", "client_secret")):
            return web.json_response({"error": "invalid_client", "error_description": "Unknown client"}, status=401)
        token, now = secrets.token_urlsafe(32), self.clock.now()
        self.tokens[token] = _Token(form["client_id"], now + timedelta(seconds=_TOKEN_SECONDS))
        return web.json_response(
            {"access_token": token, "token_type": "Bearer", "expires_in": _TOKEN_SECONDS, "created_at": time(now)}
        )

    def _authorize(self, request: web.Request) -> str:
        """Gives the caller's client id."""
        token = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if token is None or token.expires_at <= self.clock.now():
            raise error(401, "The access token is invalid")
        return token.client_id

    def _notify(self, till: str, url: str | None, document: Any) -> None:
        body = json.dumps(document).encode()
        signature = hmac.digest(self.api_keys.get(till, "").encode(), body, "sha256").hex()
        self.call_back(url, body, {"X-KopoKopo-Signature": signature})

    # Prompts

    async def _push(self, request: web.Request) -> web.StreamResponse:
        self._authorize(request)
        form, id = await forms.read(request, forms.Push), str(uuid.uuid4())
        till, phone = form.till_number, form.subscriber.phone_number
        # Nothing else deduplicates: once that prompt has ended, the same request is another.
        last = self._prompted.get((till, phone))
        if self.one_prompt_per_phone and last and last.status == "waiting":
            raise error(429, "There is a pending request for the phone number")
        self._prompted[till, phone] = self.open_charge(
            id=id,
            account=till,
            amount_minor=form.amount.value * 100,
            currency="KES",
            payer=phone,
            request=await request.json() | {"_links": _links(request, id, form.links)},
        )
        return await self.reply(request, _created(request, id))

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
        company, form = self._authorize(request), await forms.read(request, forms.Subscription)
        subscription = (form.till or company, form.event_type)
        self.subscriptions[subscription] = form.url
        (self._daraja_style.add if form.enable_daraja_payload else self._daraja_style.discard)(subscription)
        return _created(request, str(uuid.uuid4()))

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
        if topic != "buygoods_transaction_received":
            self._send_event(moved.account, topic, transaction(moved))
        elif self._subscription(moved.account, topic) in self._daraja_style:
            self._notify(moved.account, self._url(moved.account, topic), documents.daraja_style(moved))
        else:
            self._send_event(moved.account, topic, documents.received(moved))

    def _subscription(self, till: str, topic: str) -> tuple[str, str]:
        """The till's own if it has one, or else its company's."""
        return (till if (till, topic) in self.subscriptions else self._companies.get(till, till)), topic

    def _url(self, till: str, topic: str) -> str | None:
        return self.subscriptions.get(self._subscription(till, topic)) or self.webhook_urls.get(till)

    def _send_event(self, till: str, topic: str, event: dict[str, Any]) -> None:
        id = str(uuid.uuid4())
        links = {
            "self": f"{self.url}/webhook_events/{id}",
            "resource": f"{self.url}/financial_transaction/{event['resource']['id']}",
        }
        document = {"topic": topic, "id": id, "created_at": time(self.clock.now()), "event": event, "_links": links}
        self._notify(till, self._url(till, topic), document)

    # Polling

    async def _poll(self, request: web.Request) -> web.Response:
        company, form, id = self._authorize(request), await forms.read(request, forms.Poll), str(uuid.uuid4())
        tills = [form.till] if form.till else [till for till, owner in self._companies.items() if owner == company]
        listed = (each for each in self.money if each.account in tills and form.from_time <= each.at <= form.to_time)
        asked = {
            "from_time": time(form.from_time),
            "to_time": time(form.to_time),
            "scope": form.scope.title(),
            "scope_reference": form.till,
            "_links": _links(request, id, form.links),
        }
        self._polls[id] = [
            {"data": {"id": id, "type": "polling", "attributes": asked | state}}
            for state in ({"status": "Pending"}, {"status": "Success", "transactions": list(map(transaction, listed))})
        ]
        self._notify(next(iter(tills), company), form.links.callback_url, self._polls[id][-1])
        return _created(request, id)

    async def _polled(self, request: web.Request) -> web.Response:
        """Never ready at the first look."""
        self._authorize(request)
        if (answers := self._polls.get(request.match_info["id"])) is None:
            raise error(404, "The resource was not found")
        return web.json_response(answers.pop(0) if len(answers) > 1 else answers[0])


def _created(request: web.Request, id: str) -> web.Response:
    return web.Response(status=201, headers={"Location": str(request.url / id)})


def _links(request: web.Request, id: str, given: forms.Links) -> dict[str, str]:
    return {"callback_url": given.callback_url, "self": str(request.url / id)}
