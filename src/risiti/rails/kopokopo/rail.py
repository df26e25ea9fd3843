from collections.abc import AsyncIterator
from datetime import datetime

from risiti.common.money import Money
from risiti.rails import safaricom
from risiti.rails.calls import Refused, probe
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.kopokopo import polling, settlements, stk, transactions
from risiti.rails.kopokopo.api import Api, KopoKopoCredentials
from risiti.rails.kopokopo.facts import FACTS
from risiti.rails.listing import Lists, Turn
from risiti.rails.networks import MPESA
from risiti.rails.notice import Notice
from risiti.rails.rail import Context, Finding, Rail, Webhook, require_hmac
from risiti.rails.wire import Field

_SUBSCRIBED = ("buygoods_transaction_received", "b2b_transaction_received", "buygoods_transaction_reversed")
_FOR_CARDS = ("card_transaction_received", "card_transaction_voided", "card_transaction_reversed")
_SETTLED = "settlement_transfer_completed"
_READERS = {
    "buygoods_transaction_received": transactions.payment,
    "b2b_transaction_received": transactions.payment,
    "buygoods_transaction_reversed": transactions.reversal,
    "b2b_transaction_reversed": transactions.reversal,
    "card_transaction_received": transactions.payment,
    "card_transaction_voided": transactions.reversal,
    "card_transaction_reversed": transactions.reversal,
    _SETTLED: settlements.read,
}


class KopoKopo(Rail[KopoKopoCredentials], Collects, Lists):
    title = "Kopo Kopo"
    registration = "by_call"
    registration_revision = 1
    credentials_form = KopoKopoCredentials
    networks = (MPESA,)
    secret_fields = ("callback_url",)
    style = "prompt"
    facts = FACTS

    def __init__(self, credentials: KopoKopoCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        require_hmac(webhook.headers.get("x-kopokopo-signature"), self.credentials.api_key, webhook.body, "sha256")

    def read(self, webhook: Webhook) -> Notice:
        body, fields = webhook.body, Field.parse(webhook.body)
        if fields["TransID"]:
            return transactions.daraja_style(self.api, body, fields)
        if result := fields["data"]:
            kind = result["type"].id()
            # A listing's result is read by the pull that asked for it, which knows how far back to book.
            return stk.read(self.api, "stk_result", body, result) if kind == "incoming_payment" else Notice(kind, body)
        topic = fields["topic"].id()
        if topic in _READERS:
            return _READERS[topic](self.api, topic, body, fields["event"]["resource"])
        if fields["event"]["resource"]["amount"]:
            raise ValueError(f"it reports money under the topic {topic}, which Risiti does not know")
        return Notice(topic, body)

    async def register(self) -> str:
        await self._subscribe(_SUBSCRIBED, self.api.scope)
        said = [f"Payments to till {self.credentials.till_number}, and their reversals, will be reported here."]
        try:
            await self._subscribe(_FOR_CARDS, self.api.scope)
        except Refused as refusal:  # Not every till takes cards, and the rest has been done.
            said.append(f"Kopo Kopo refused to report card payments ({refusal}), so only pulls can find those.")
        try:
            await self.extend_registration()
        except Refused as refusal:
            said.append(f"Kopo Kopo refused to report settlements ({refusal}), so they will not be booked.")
        return " ".join(said)

    async def extend_registration(self) -> None:
        """A balance belongs to the company, so Kopo Kopo may not report its settlements by till."""
        try:
            await self._subscribe((_SETTLED,), self.api.scope)
        except Refused:
            await self._subscribe((_SETTLED,), {"scope": "company"})

    async def _subscribe(self, topics: tuple[str, ...], scope: dict[str, str]) -> None:
        for topic in topics:
            subscription = {"event_type": topic, "url": self.context.callback_url(self.webhook_topic)}
            await self.api.create("webhook_subscriptions", subscription | scope)

    async def check(self) -> list[Finding]:
        findings = [await probe("credentials", self.prepare(), "Kopo Kopo accepts the client id and secret.")]
        if self.credentials.api_key == self.credentials.client_secret:
            same = "api_key is the same as client_secret. Webhooks are signed with the application's separate API key."
            findings.append(Finding("api_key", False, same))
        return findings

    @property
    def queries_per_minute(self) -> float:
        return 60  # There is a limit, but it is not published.

    def vet(self, amount: Money, phone: str | None) -> None:
        safaricom.vet(amount, phone)

    async def prepare(self) -> None:
        await self.api.bearer.token()

    async def collect(self, attempt: Attempt) -> Started:
        return await stk.push(self.api, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return await stk.query(self.api, attempt)

    def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        return polling.between(self.api, since, until, turn)
