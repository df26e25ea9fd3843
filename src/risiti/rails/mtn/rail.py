from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from risiti.common.ids import uuid_from
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.banks import KnowsWallets
from risiti.rails.calls import probe, reading
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.mtn import forms, holders, results
from risiti.rails.mtn.api import NO_DISBURSEMENT, PAYMENT, REFUND, TRANSFER, Api, Operation
from risiti.rails.mtn.credentials import MtnCredentials
from risiti.rails.mtn.facts import FACTS
from risiti.rails.mtn.markets import MARKETS
from risiti.rails.networks import MTN
from risiti.rails.notice import Notice, Pending
from risiti.rails.own_money import Balance
from risiti.rails.rail import Context, Finding, Rail, Webhook
from risiti.rails.sending import Destination, NeverReceived, Original, Sends, Sent, Transfer
from risiti.rails.settling import TellsBalance

_NO_CALLBACKS = (
    "No callbacks are asked for, so results are found by asking MTN, within a minute for a payment. "
    "Callbacks must be turned on, and need a public URL that has HTTPS and a host name."
)


class Mtn(Rail[MtnCredentials], Collects, Sends, KnowsWallets, TellsBalance):
    title = "MTN MoMo"
    registration = "not_needed"
    credentials_form = MtnCredentials
    facts = FACTS
    networks = tuple(MTN.values())
    needs_notices = False
    style = "prompt"

    def __init__(self, credentials: MtnCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)
        self.market = MARKETS[credentials.target_environment]

    @property
    def country(self) -> str | None:
        return self.market.network.country if self.market.network else None

    def authenticate(self, webhook: Webhook) -> None:
        """MTN signs nothing, so a callback is only a hint."""

    def read(self, webhook: Webhook) -> Notice:
        return results.read_callback(webhook.topic, webhook.body)

    async def verify(self, handle: str) -> list[Notice]:
        """A callback is sent only at the end, so a status that is still pending lags, and is asked for again."""
        notice = await self._ask(*results.hinted(handle))
        return [notice] if notice and not isinstance(notice.says, Pending) else []

    async def _ask(self, operation: Operation, reference: str, original: Original | None = None) -> Notice | None:
        if (response := await self.api.status(operation, reference)) is None:
            return None
        with reading():
            return results.read_status(operation, reference, response.body, self.market.network, original)

    async def register(self) -> str:
        return "MTN MoMo needs no registration: each request carries its own callback URL."

    async def check(self) -> list[Finding]:
        """Asking about a request that was never made tries the target environment and our IP, as a token does not."""
        accepted = "MTN accepts the API user, the collection key and the target environment."
        findings = [await probe("credentials", self.api.status(PAYMENT, str(uuid4())), accepted)]
        if findings[0].ok and self.credentials.disbursement_key:
            accepted = "MTN accepts the disbursement key from this server."
            findings.append(await probe("payouts", self.api.status(TRANSFER, str(uuid4())), accepted))
        host = self.api.callback_host
        must_match = f"MTN refuses every request unless the API user's callback host is {host}. No check can see that."
        return [*findings, Finding("callbacks", True, must_match if host else _NO_CALLBACKS)]

    @property
    def queries_per_minute(self) -> float:
        # Half of the lowest limit that MTN has published, which is for one IP and not for one account.
        return 300

    async def prepare(self) -> None:
        await self.api.bearer("collection").token()

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        if results.is_reference(id):
            return (results.reference_key(id),)
        with suppress(ValueError):
            if network := self.market.network:
                return (network.key(network.read_code(id)),)
        raise ValueError("is neither MTN's transaction id nor an external id that Risiti sent")

    async def balances(self) -> Sequence[Balance]:
        """Payments gather in the collection account. Payouts and refunds draw on the disbursement account alone."""
        if self.api.is_mtns_sandbox:  # Its figures are random, and would never agree with the books.
            return []
        collected, spendable = await self.api.balance("collection"), Counter[str]()
        if self.credentials.disbursement_key:
            funds = await self.api.balance("disbursement")
            spendable[funds.currency] = funds.minor
        return [
            Balance(
                currency=currency,
                spendable_minor=spendable[currency],
                for_phones_minor=spendable[currency],
                rest_minor=collected.minor if currency == collected.currency else 0,
            )
            for currency in sorted({collected.currency, *spendable})
        ]

    # Collecting

    def vet_set_up(self) -> None:
        if self.api.set_up_problem:
            raise Invalid("connection", f"cannot move money. {self.api.set_up_problem}")

    def vet(self, amount: Money, phone: str | None) -> None:
        self.vet_set_up()
        self.market.vet(amount, phone)

    def payment_reference(self, token: str) -> str:
        return uuid_from(token)

    async def collect(self, attempt: Attempt) -> Started:
        await self.api.start(PAYMENT, str(attempt.provider_reference), attempt.id, forms.of_payment(attempt))
        return Started(attempt.provider_reference)

    async def query(self, attempt: Attempt) -> list[Notice]:
        """A request that MTN does not know may still be on its way there, so that ends nothing."""
        notice = await self._ask(PAYMENT, str(attempt.provider_reference))
        return [notice] if notice else []

    # Sending

    @property
    def sends_unlisted(self) -> bool:
        return self.credentials.disbursement_key is not None

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        self._vet_sending(amount, destination.phone)
        if not destination.phone:
            raise Invalid("destination", "must be a phone, since MTN MoMo pays only its own wallets.")

    def can_refund(self, original: Original) -> bool:
        """A refund names the prompt that collected the money."""
        return results.reference_in(original.keys) is not None

    def vet_refund(self, amount: Money, original: Original) -> None:
        self._vet_sending(amount, None)

    def _vet_sending(self, amount: Money, phone: str | None) -> None:
        self.vet_set_up()
        if not self.credentials.disbursement_key:
            raise Invalid("connection", f"has no disbursement_key. {NO_DISBURSEMENT}")
        self.market.vet(amount, phone, "destination.phone")

    async def wallet_holder(self, phone: str) -> str:
        return await holders.name_of(self.api, phone)

    def payout_reference(self, token: str) -> str:
        return uuid_from(token)

    async def prepare_payout(self, transfer: Transfer) -> None:
        await self.api.bearer("disbursement").token()

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        await self.api.start(_operation(transfer), transfer.provider_reference, transfer.id, forms.of_payout(transfer))
        return Sent()

    def deduplicates(self, transfer: Transfer) -> bool:
        return True

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        if notice := await self._ask(_operation(transfer), transfer.provider_reference, transfer.original):
            return [notice]
        raise NeverReceived


def _operation(transfer: Transfer) -> Operation:
    return REFUND if transfer.original else TRANSFER
