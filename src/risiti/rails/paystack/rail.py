from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from risiti.common.money import Money
from risiti.rails.banks import KnowsBanks, Listed
from risiti.rails.calls import probe
from risiti.rails.collecting import Attempt, Collects, PayChannel, Started
from risiti.rails.corridors import Corridor
from risiti.rails.listing import Lists, Turn
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance
from risiti.rails.paystack import charges, destinations, own_money, refunds, transfers
from risiti.rails.paystack.api import Api, PaystackCredentials
from risiti.rails.paystack.facts import FACTS
from risiti.rails.paystack.listing import listing
from risiti.rails.paystack.virtual_accounts import DedicatedAccounts
from risiti.rails.rail import Context, Finding, Rail, Webhook, require_hmac
from risiti.rails.sending import Destination, Original, Sends, Sent, Transfer
from risiti.rails.settling import Known, ListsSettlements, TellsBalance
from risiti.rails.wire import Field

# These events quote a person's papers, so only their names are kept.
_QUOTING_PAPERS = "customeridentification.", "dedicatedaccount."


class Paystack(
    Rail[PaystackCredentials], Collects, Lists, Sends, KnowsBanks, ListsSettlements, TellsBalance, DedicatedAccounts
):
    title = "Paystack"
    settles_payments = True
    resends_notices = True
    credentials_form = PaystackCredentials
    # The first can charge the card again. The others are Nigerian identity numbers.
    secret_fields = ("authorization_code", "bvn", "nin")
    style = "checkout"
    corridors = destinations.CORRIDORS
    facts = FACTS

    def __init__(self, credentials: PaystackCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        require_hmac(webhook.headers.get("x-paystack-signature"), self.credentials.secret_key, webhook.body, "sha512")

    def read(self, webhook: Webhook) -> Notice:
        fields = Field.parse(webhook.body)
        event, data = fields["event"].id(), fields["data"]
        if event == "charge.success":
            return charges.read(self.api, event, webhook.body, data)
        if event.startswith("charge.dispute."):
            return refunds.read_dispute(self.api, event, webhook.body, data)
        if event.startswith("refund."):
            return refunds.read(self.api, event, webhook.body, data)
        if event.startswith("transfer."):
            return transfers.read(self.api, event, webhook.body, data)
        return Notice(event, webhook.body)

    def redacted(self, notice: Notice) -> Notice:
        if any(start.encode() in notice.body for start in _QUOTING_PAPERS):  # Spares the rest a second parsing.
            with suppress(ValueError):
                if (event := Field.parse(notice.body)["event"].id()).startswith(_QUOTING_PAPERS):
                    return replace(notice, body=Field({"event": event}).raw())
        return super().redacted(notice)

    async def verify(self, handle: str) -> list[Notice]:
        return await refunds.verify(self.api, handle)

    async def check(self) -> list[Finding]:
        asked = charges.verify(self.api, "risiti-connection-check")
        return [await probe("credentials", asked, "Paystack accepts the secret key.")]

    @property
    def queries_per_minute(self) -> float:
        return 500 if self.context.live else 80

    def vet(self, amount: Money, phone: str | None) -> None:
        charges.vet(amount)

    def channels(self, currency: str) -> Collection[PayChannel]:
        return charges.CHANNELS

    async def collect(self, attempt: Attempt) -> Started:
        return await charges.initialize(self.api, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return [await charges.verify(self.api, str(attempt.provider_reference))]

    def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        return listing(Api(self.credentials, self.context, turn), since, until)

    def settlements(self, since: datetime, known: Known, turn: Turn) -> AsyncIterator[list[Notice]]:
        return own_money.listing(Api(self.credentials, self.context, turn), since, known)

    async def balances(self) -> Sequence[Balance]:
        return await own_money.balances(self.api)

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        return (self.api.reference_key(id),)

    async def banks(self, corridor: Corridor) -> list[Listed]:
        return await destinations.banks(self.api, corridor)

    async def holder(self, corridor: Corridor, to: Destination) -> str:
        return await destinations.holder(self.api, corridor, to)

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        """Its corridors say all that it asks."""

    def vet_refund(self, amount: Money, original: Original) -> None:
        refunds.reference_of(original)

    async def prepare_payout(self, transfer: Transfer) -> str | None:
        if transfer.destination is None:
            return None
        return await transfers.name_recipient(self.api, transfer, transfer.destination)

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        if transfer.original:
            return await refunds.send(self.api, transfer, transfer.original)
        return await transfers.send(self.api, transfer, str(prepared))

    def deduplicates(self, transfer: Transfer) -> bool:
        return transfer.original is None

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        if transfer.original:
            return [await refunds.query(self.api, transfer, transfer.original)]
        return await transfers.query(self.api, transfer)

    async def submit_otp(self, transfer: Transfer, otp: str) -> list[Notice]:
        return await transfers.submit_otp(self.api, transfer, otp)

    async def resend_otp(self, transfer: Transfer) -> None:
        await transfers.resend_otp(self.api, transfer)
