"""What all simulators share: a payer, unreliable callbacks, and a record of the money that really moved."""

import asyncio
import json
import random
import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

import aiohttp
from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox.naming import serials
from risiti.testing.sandbox.plan import Plan
from risiti.testing.sandbox.settlements import Destination, Settled, ToppedUp, WalletLine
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


@dataclass(slots=True, kw_only=True)
class Moved:
    """Money that really moved."""

    account: str
    number: str
    direction: Literal["in", "out"] = "in"
    amount_minor: int
    fee_minor: int = 0
    currency: str
    reference: str = ""
    payer: str = ""
    reverses: str | None = None
    """The number of the movement that this one undoes, in whole or in part."""
    at: datetime
    unreported_fee_minor: int = 0
    """The provider takes it, and nothing that it sends shows it."""
    in_wallet: bool = False
    """It entered or left the balance that payouts are paid from, so no settlement counts it."""
    settlement: str | None = None
    """The id of the one that counted it."""

    @property
    def all_fees_minor(self) -> int:
        return self.fee_minor + self.unreported_fee_minor

    @property
    def net_minor(self) -> int:
        """What it added to the account's balance."""
        return (self.amount_minor if self.direction == "in" else -self.amount_minor) - self.all_fees_minor

    @property
    def is_payment(self) -> bool:
        return self.direction == "in" and not self.reverses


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


@dataclass(slots=True)
class Callback:
    url: str
    body: bytes
    headers: dict[str, str]
    method: str = "POST"
    statuses: list[int] = field(default_factory=list)
    """One for each copy that was sent; 0 if nobody answered."""
    reply: bytes = b""


class Simulator(ABC):
    provider: ClassVar[str]

    # An ordinary payment and payout at this provider. The scenarios that all rails share are built from these.

    currency: ClassVar[str]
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
    has_wallet: ClassVar[bool] = False
    """It keeps what can be spent apart from what awaits settlement, and can settle from one to the other."""
    nets_refunds: ClassVar[bool] = False
    """It has a wallet, and yet takes a refund or a chargeback from what awaits settlement, if that is enough."""
    transfer_fee_minor: ClassVar[int] = 0
    """For sending a settlement to the bank."""

    def __init__(self, url: str, http: aiohttp.ClientSession, clock: Clock, seed: int | None) -> None:
        self.url = url
        self.http = http
        self.clock = clock
        self.random = random.Random(None if seed is None else f"{seed} {self.provider}")
        self.plan = Plan()
        self.charges: dict[str, Charge] = {}
        self.payouts: list[Payout] = []
        self.money: list[Moved] = []
        self.reserved: list[Moved] = []
        """Taken from the balance for a refund that has yet to be paid."""
        self.settlements: list[Settled] = []
        self.top_ups: list[ToppedUp] = []
        self.virtual_accounts = VirtualAccounts()
        self.banks: dict[str, tuple[Simulator, str]] = {}
        """By account: the simulated bank that it settles to, and its account there."""
        self.callbacks: list[Callback] = []
        self.courier: Callable[[Callback], None] = self._follow_plan
        """Takes each callback to its URL."""
        self.webhook_urls: dict[str, str] = {}
        self.hanging = 0
        self._by_number: dict[tuple[str, str], Moved] = {}
        self._indexed = 0
        self._own_ids = serials(clock)
        self._tasks: set[asyncio.Task[Any]] = set()

    @classmethod
    def can(cls, method: str) -> bool:
        """Whether this provider fills in one of the optional methods below."""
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

    def paid(self, charge: Charge) -> None:
        """Records the money and calls back."""
        raise NotImplementedError

    def declined(self, charge: Charge) -> None:  # noqa: B027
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

    def own_money_id(self) -> str:
        """For a new settlement or top-up, in the provider's style."""
        return str(next(self._own_ids))

    def settled(self, settlement: Settled) -> None:  # noqa: B027
        """It has been sent. Calls back, if the provider would."""

    def topped_up(self, top_up: ToppedUp) -> None:
        """Sets its fee and calls back, if the provider would."""
        raise NotImplementedError

    def narration(self, settlement: Settled) -> str:
        """What the bank writes beside the credit."""
        return f"{self.provider.upper()} SETTLEMENT"

    def post_transfer(self, account: str, signed_minor: int, currency: str, narration: str) -> None:
        """At a bank: the holder's own money comes from a provider, or goes to one."""
        raise NotImplementedError

    def statement(self, account: str, /) -> bytes:
        """The file that the merchant would download."""
        raise NotImplementedError

    # The merchant's own money

    def balance(self, account: str) -> dict[str, int]:
        """All that the provider truly holds, by currency. Nothing stops it from going below zero."""
        held = Counter[str]()
        for moved in (*self.money, *self.reserved):
            if moved.account == account:
                held[moved.currency] += moved.net_minor
        for top_up in self.top_ups:
            if top_up.account == account:
                held[top_up.currency] += top_up.amount_minor - top_up.fee_minor
        for settlement in self.settlements_of(account):
            if settlement.has_left:
                held[settlement.currency] -= settlement.amount_minor + settlement.transfer_fee_minor
        return dict(held)

    def unsettled(self, account: str, currency: str) -> list[Moved]:
        """What the next settlement would count."""
        mine = (each for each in (*self.money, *self.reserved) if (each.account, each.currency) == (account, currency))
        return [each for each in mine if not each.in_wallet and each.settlement is None]

    def wallet_minor(self, account: str, currency: str) -> int:
        """The part of the balance that neither awaits settlement nor is withheld."""
        waiting = sum(each.net_minor for each in self.unsettled(account, currency))
        withheld = (each for each in self.settlements_of(account) if each.status == "withheld")
        waiting += sum(each.amount_minor + each.transfer_fee_minor for each in withheld if each.currency == currency)
        return self.balance(account).get(currency, 0) - waiting

    def wallet_lines(self, account: str) -> list[WalletLine]:
        """Oldest first."""
        changes: list[tuple[Any, str, int, Moved | Settled | ToppedUp]] = [
            *(("top_up", each.id, each.amount_minor - each.fee_minor, each) for each in self.top_ups),
            *(
                ("settlement", each.id, each.amount_minor, each)
                for each in self.settlements
                if (each.status, each.destination) == ("sent", "wallet")
            ),
            *(
                ("refund" if each.reverses and each.direction == "out" else "payout", each.number, each.net_minor, each)
                for each in (*self.money, *self.reserved)
                if each.in_wallet
            ),
        ]
        lines, held = [], Counter[str]()
        for kind, id, minor, each in sorted(changes, key=lambda change: change[-1].at):
            if each.account == account:
                held[each.currency] += minor
                lines.append(WalletLine(kind, id, minor, each.currency, each.at, held[each.currency]))
        return lines

    def settlements_of(self, account: str) -> list[Settled]:
        return [each for each in self.settlements if each.account == account]

    def settle_to(self, account: str, bank: "Simulator", bank_account: str) -> None:
        """From now on, that bank account gets the settlements and pays the top-ups."""
        self.banks[account] = bank, bank_account

    def settle(
        self,
        account: str,
        currency: str | None = None,
        *,
        to: Destination = "bank",
        leave_out: Collection[str] = (),
        short_by: Collection[str] = (),
        withhold: bool = False,
    ) -> Settled | None:
        """Settles all that is waiting. None if that comes to nothing, in which case it goes on waiting.

        `leave_out` and `short_by` are numbers of payments that this settlement does not pay for, and the next one does.
        It does not mention the first kind, and lists the second as if it had paid.
        """
        if to == "wallet" and not self.has_wallet:
            raise NotImplementedError
        currency = currency or self.currency
        waiting, held_back = self.unsettled(account, currency), {*leave_out, *short_by}
        if unknown := held_back - {each.number for each in waiting if each.is_payment}:
            raise ValueError(f"no payment {min(unknown)} awaits settlement")
        counted = [each for each in waiting if not (each.is_payment and each.number in held_back)]
        payments = [each for each in counted if each.is_payment]
        transfer_fee_minor = self.transfer_fee_minor if to == "bank" else 0
        if (amount_minor := sum(each.net_minor for each in counted) - transfer_fee_minor) <= 0:
            return None
        settlement = Settled(
            id=self.own_money_id(),
            account=account,
            currency=currency,
            at=self.clock.now(),
            destination=to,
            bank_account=self.banks[account][1] if account in self.banks else None,
            payments=payments,
            netted=[each for each in counted if not each.is_payment],
            unpaid=[each for each in waiting if each.is_payment and each.number in short_by],
            gross_minor=sum(each.amount_minor for each in payments),
            fees_minor=sum(each.all_fees_minor for each in payments),
            amount_minor=amount_minor,
            transfer_fee_minor=transfer_fee_minor,
        )
        for moved in counted:
            moved.settlement = settlement.id
        self.settlements.append(settlement)
        if not withhold:
            self.release(settlement)
        return settlement

    def release(self, settlement: Settled) -> None:
        """Sends one that was withheld."""
        if settlement.status == "withheld":
            settlement.status = "sent"
            self.settled(settlement)
            if settlement.has_left:
                self._tell_bank(
                    settlement.account, settlement.amount_minor, settlement.currency, self.narration(settlement)
                )

    def top_up(self, account: str, amount_minor: int, currency: str | None = None) -> ToppedUp:
        """The merchant sends its own money from the bank, to pay out from."""
        top_up = ToppedUp(
            id=self.own_money_id(),
            account=account,
            amount_minor=amount_minor,
            currency=currency or self.currency,
            at=self.clock.now(),
        )
        self.top_ups.append(top_up)
        try:
            self.topped_up(top_up)
        except NotImplementedError:
            self.top_ups.remove(top_up)
            raise
        self._tell_bank(account, -amount_minor, top_up.currency, f"TRANSFER TO {self.provider.upper()}")
        return top_up

    def _tell_bank(self, account: str, signed_minor: int, currency: str, narration: str) -> None:
        if account in self.banks:
            bank, bank_account = self.banks[account]
            bank.post_transfer(bank_account, signed_minor, currency, narration)

    # What a merchant or a payer would do

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        """As in the provider's dashboard."""
        self.webhook_urls[self.account_of(credentials)] = url

    def approve(self, charge: Charge) -> None:
        if charge.status != "paid":
            charge.status = "paid"
            self.paid(charge)

    def decline(self, charge: Charge, code: str | None = None) -> None:
        if charge.status != "paid":
            charge.status, charge.decline_code = "declined", code
            self.declined(charge)

    def end_payout(
        self, payout: Payout, status: Literal["paid", "failed", "returned"], code: str | None = None
    ) -> None:
        if payout.status in (("paid",) if status == "returned" else ("waiting", "otp")):
            payout.status, payout.failure_code = status, code
            self.payout_ended(payout)

    # Helpers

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

    def move(self, **fields: Any) -> Moved:
        self.money.append(self.new_movement(**fields))
        return self.money[-1]

    def new_movement(self, **fields: Any) -> Moved:
        moved = Moved(at=self.clock.now(), **fields)
        if self.has_wallet and not moved.is_payment:
            may_be_netted = self.nets_refunds and moved.reverses and moved.direction == "out"
            waiting = self.unsettled(moved.account, moved.currency) if may_be_netted else ()
            moved.in_wallet = not waiting or sum(each.net_minor for each in waiting) < moved.amount_minor
        return moved

    def find(self, account: str, number: str) -> Moved | None:
        """The first movement under that number."""
        for moved in self.money[self._indexed :]:
            self._by_number.setdefault((moved.account, moved.number), moved)
        self._indexed = len(self.money)
        return self._by_number.get((account, number))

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
            self.courier(Callback(url, body if isinstance(body, bytes) else json.dumps(body).encode(), sent, method))

    def _follow_plan(self, callback: Callback) -> None:
        """Late, repeated, out of order, or never."""
        self.callbacks.append(callback)
        if self.random.random() >= self.plan.drop:
            for _ in range(self.plan.copies):
                jitter = self.random.uniform(0, _REORDER_SECONDS) if self.plan.reorder else 0
                self.spawn(self.send(callback, self.plan.delay_seconds + jitter))

    async def send(self, callback: Callback, after_seconds: float = 0) -> int:
        await asyncio.sleep(after_seconds)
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
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def until_idle(self) -> None:
        """Waits until payers have acted and callbacks have been answered."""
        while self._tasks:
            await asyncio.gather(*self._tasks)
            await asyncio.sleep(0)

    def close(self) -> None:
        self.plan = Plan()
        for task in self._tasks:
            task.cancel()

    async def _payer_acts(self, charge: Charge, plan: Plan) -> None:
        await asyncio.sleep(plan.payer_seconds)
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
