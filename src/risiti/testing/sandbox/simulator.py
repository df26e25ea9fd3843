"""What all simulators share: payers who act, payouts that end, and unreliable replies and callbacks."""

import asyncio
import json
import random
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

import aiohttp
from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.plan import Plan
from risiti.testing.sandbox.tasks import Tasks
from risiti.testing.sandbox.treasury import Treasury
from risiti.testing.sandbox.virtual_accounts import VirtualAccounts

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

OTP = "123456"
NIGERIAN_BANK_ACCOUNT = {"bank_code": "058", "account": "0123456789", "name": "A SUPPLIER"}
_REORDER_SECONDS = 0.3


@dataclass(slots=True, kw_only=True)
class Charge:
    """One request to collect: a prompt on a phone, or a hosted page."""

    id: str
    account: str
    amount_minor: int
    currency: str
    payer: str
    created_at: datetime
    request: dict[str, Any]
    status: Literal["waiting", "paid", "declined"] = "waiting"
    decline_code: str | None = None
    return_url: str | None = None
    """Where a hosted page sends the payer afterwards."""
    is_reported: bool = False
    """A callback about how it ended was answered with 200. Only the drill's network sets this."""


@dataclass(slots=True, kw_only=True)
class Payout:
    """One accepted request to send money. A repeat that the provider would not deduplicate is another."""

    id: str
    account: str
    amount_minor: int
    currency: str
    destination: str
    refund_of: Moved | None = None
    created_at: datetime
    request: dict[str, Any]
    status: Literal["waiting", "otp", "paid", "failed", "returned"] = "waiting"
    failure_code: str | None = None
    otps_resent: int = 0
    moved: Moved | None = None
    """The money that left, once it is paid."""
    is_reported: bool = False
    """As for a `Charge`."""


@dataclass(slots=True)
class Callback:
    url: str
    body: bytes
    headers: dict[str, str]
    method: str = "POST"
    statuses: list[int] = field(default_factory=list)
    """One for each copy that was sent; 0 if nobody answered."""
    reply: bytes = b""
    about: Charge | Payout | None = None
    """The one whose end caused it."""


class Simulator(Treasury, ABC):
    # An ordinary payment and payout at this provider. The scenarios that all rails share are built from these.

    amount_minor: ClassVar[int] = 100_000
    """A whole number of major units. The provider takes and sends up to ten times as much."""
    payer_phone: ClassVar[str]
    """E.164. It stays a valid number whatever its last six digits are."""
    destination: ClassVar[Mapping[str, str]]
    """Of a payout, as Risiti's API takes it. Needed only if the provider sends money."""
    other_destinations: ClassVar[tuple[Mapping[str, str], ...]] = ()
    """Of other kinds, for the drill."""

    # How providers differ, which decides what those scenarios expect.

    other_currencies: ClassVar[tuple[str, ...]] = ()
    whole_units: ClassVar[str | None] = None
    """The name of its major unit, such as `shillings`, if it takes no fraction of one."""
    answers_queries: ClassVar[bool] = True
    may_omit_signature: ClassVar[bool] = False
    """In test mode. Such a webhook is only a hint to ask the provider."""
    calls_back_payouts: ClassVar[bool] = True
    returns_payouts: ClassVar[bool] = False
    """A payout that was paid can come back."""
    asks_for_otp: ClassVar[bool] = False
    pays_repeats_of: ClassVar[tuple[str, ...]] = ()
    """What it pays again if the request is repeated: `refund`, or a destination's field, such as `till`."""
    needs_own_id_for: ClassVar[tuple[str, ...]] = ()
    """Those of them that it can be asked about only by an id of its own, which its reply and its callback give."""

    def __init__(self, url: str, http: aiohttp.ClientSession, clock: Clock, seed: int | None) -> None:
        super().__init__(clock)
        self.url = url
        self.http = http
        self.random = random.Random(None if seed is None else f"{seed} {self.provider}")
        self.plan = Plan()
        self.charges: dict[str, Charge] = {}
        self.payouts: list[Payout] = []
        self.virtual_accounts = VirtualAccounts()
        self.callbacks: list[Callback] = []
        self.courier: Callable[[Callback], None] = self._follow_plan
        """Takes each callback to its URL."""
        self.webhook_urls: dict[str, str] = {}
        self.hanging = 0
        self.tasks = Tasks(clock)
        self._ending: Charge | Payout | None = None

    @classmethod
    def can(cls, method: str) -> bool:
        """Whether this provider fills in one of the optional methods, here or in `Treasury`."""
        return getattr(cls, method) is not getattr(Simulator, method)

    # What each provider fills in

    @abstractmethod
    def routes(self) -> list[web.RouteDef]:
        """The provider's API."""

    @abstractmethod
    def new_credentials(self) -> dict[str, Any]:
        """For a fresh account. Any others work too, except a secret that contains "wrong"."""

    @abstractmethod
    def account_of(self, credentials: Mapping[str, Any]) -> str:
        """The name under which this simulator files an account's charges and money."""

    def payer_in(self, currency: str) -> str:
        """An ordinary payer of one of `other_currencies`, for a provider that ties each currency to a country."""
        return self.payer_phone

    def whole_units_in(self, currency: str) -> str | None:
        """`whole_units`, for a provider at which that depends on the currency."""
        return self.whole_units

    def vet_failure_code(self, code: str) -> None:
        """Raises ValueError if the provider could not fail a charge or a payout with it. Most take any words."""
        return

    def paid(self, charge: Charge) -> None:
        """Records the money and calls back."""
        raise NotImplementedError

    def declined(self, charge: Charge) -> None:
        """Calls back, if the provider would."""

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved | None:
        """Someone pays unasked, to a paybill, a till or a virtual account. None if they were turned away."""
        raise NotImplementedError

    def payout_ended(self, payout: Payout) -> None:
        """Its status has become paid, failed or returned. Records any money and calls back."""
        raise NotImplementedError

    def take_back(self, moved: Moved) -> Moved:
        """All of a payment goes back without our asking: a portal reversal, a dashboard refund."""
        raise NotImplementedError

    def statement(self, account: str, /) -> bytes:
        """The file that the merchant would download."""
        raise NotImplementedError

    # What a merchant or a payer would do

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        """As in the provider's dashboard."""
        self.webhook_urls[self.account_of(credentials)] = url

    def approve(self, charge: Charge) -> None:
        if charge.status != "paid":
            charge.status = "paid"
            with self._about(charge):
                self.paid(charge)

    def decline(self, charge: Charge, code: str | None = None) -> None:
        if charge.status != "paid":
            charge.status, charge.decline_code = "declined", code
            with self._about(charge):
                self.declined(charge)

    def end_payout(
        self, payout: Payout, status: Literal["paid", "failed", "returned"], code: str | None = None
    ) -> None:
        if payout.status in (("paid",) if status == "returned" else ("waiting", "otp")):
            payout.status, payout.failure_code = status, code
            before = len(self.money)
            with self._about(payout):
                self.payout_ended(payout)
            payout.moved = payout.moved or next(iter(self.money[before:]), None)

    # Helpers

    @contextmanager
    def _about(self, ending: Charge | Payout) -> Iterator[None]:
        self._ending = ending
        try:
            yield
        finally:
            self._ending = None

    def open_payout(self, **fields: Any) -> Payout:
        payout = Payout(created_at=self.clock.now(), status="otp" if self.plan.payout == "otp" else "waiting", **fields)
        self.payouts.append(payout)
        self.spawn(self._payout_proceeds(payout, self.plan.model_copy()))
        return payout

    def open_charge(self, **fields: Any) -> Charge:
        charge = Charge(created_at=self.clock.now(), **fields)
        self.charges[charge.id] = charge
        self.spawn(self._payer_acts(charge, self.plan.model_copy()))
        return charge

    def checkout_url(self, charge: Charge) -> str:
        return f"{self.url}/_/charges/{charge.id}"

    async def reply(self, request: web.Request, response: web.StreamResponse) -> web.StreamResponse:
        """For a call that moves money, once it has had its effect: the plan may lose the reply."""
        lose = self.plan.request in ("hang", "cut")
        self.hanging += 1
        await asyncio.sleep(self.plan.reply_seconds)
        while self.plan.request == "hang" and request.transport:
            await asyncio.sleep(0.02)
        self.hanging -= 1
        if lose and request.transport:
            request.transport.abort()
        return web.json_response({"message": "Bad request"}, status=400) if self.plan.request == "deny" else response

    def call_back(
        self, url: str | None, body: bytes | Any, headers: Mapping[str, str] | None = None, method: str = "POST"
    ) -> None:
        if url:
            sent = {"Content-Type": "application/json", **(headers or {})}
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.courier(Callback(url, data, sent, method, about=self._ending))

    def _follow_plan(self, callback: Callback) -> None:
        """Late, repeated, out of order, or never."""
        self.callbacks.append(callback)
        if self.random.random() >= self.plan.drop:
            for _ in range(self.plan.copies):
                jitter = self.random.uniform(0, _REORDER_SECONDS) if self.plan.reorder else 0
                self.spawn(self.send(callback, self.plan.delay_seconds + jitter))

    async def send(self, callback: Callback, after_seconds: float = 0) -> int:
        await self.tasks.sleep(after_seconds)
        try:
            async with self.http.request(
                callback.method, callback.url, data=callback.body, headers=callback.headers
            ) as response:
                status, callback.reply = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError):
            status = 0
        callback.statuses.append(status)
        return status

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self.tasks.spawn(work)

    async def until_idle(self) -> None:
        """Waits until payers have acted and callbacks have been answered."""
        await self.tasks.join()

    def close(self) -> None:
        self.plan = Plan()
        self.tasks.cancel()

    async def _payer_acts(self, charge: Charge, plan: Plan) -> None:
        await self.tasks.sleep(plan.payer_seconds)
        if plan.payer == "pays":
            self.approve(charge)
        elif plan.payer == "declines":
            self.decline(charge, plan.decline_code)

    async def _payout_proceeds(self, payout: Payout, plan: Plan) -> None:
        if plan.payout in ("pays", "fails"):
            self.end_payout(payout, "paid" if plan.payout == "pays" else "failed", plan.payout_code)


def is_wrong(secret: str) -> bool:
    return not secret or "wrong" in secret


def mpesa_code() -> str:
    """Shaped like a real one, and unique across simulators, since several ride on M-Pesa."""
    return "U" + "".join(secrets.choice("ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789") for _ in range(9))
