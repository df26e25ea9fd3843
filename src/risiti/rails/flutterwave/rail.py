import hmac
from base64 import b64encode
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import replace
from datetime import datetime

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.banks import KnowsBanks, Listed
from risiti.rails.calls import probe
from risiti.rails.collecting import Attempt, Collects, PayChannel, Started
from risiti.rails.corridors import Corridor
from risiti.rails.flutterwave import charges, destinations, own_money, refunds, transfers, webhooks
from risiti.rails.flutterwave.api import CURRENCIES, Api, FlutterwaveCredentials
from risiti.rails.flutterwave.facts import FACTS
from risiti.rails.flutterwave.listing import listing
from risiti.rails.flutterwave.virtual_accounts import VirtualAccounts
from risiti.rails.listing import Lists, Turn
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance
from risiti.rails.rail import Context, Finding, Rail, Webhook, require_equal
from risiti.rails.sending import Destination, Original, Sends, Sent, Transfer
from risiti.rails.settling import Known, ListsSettlements, TellsBalance

_ID_DIGITS = 12  # They have ten today.
_SMALLEST_REFUNDS = {"NGN": Money(10_000, "NGN"), "KES": Money(1000, "KES")}


class Flutterwave(
    Rail[FlutterwaveCredentials], Collects, Lists, Sends, KnowsBanks, ListsSettlements, TellsBalance, VirtualAccounts
):
    title = "Flutterwave"
    settles_payments = True
    credentials_form = FlutterwaveCredentials
    # A token can charge the card again. The last two are Nigerian identity numbers.
    secret_fields = ("token", "customertoken", "embed_token", "life_time_token", "bvn", "nin")
    style = "checkout"
    corridors = destinations.CORRIDORS
    facts = FACTS
    lists_everything = False  # An account has been seen to list nothing, not even a payment that verified.

    def __init__(self, credentials: FlutterwaveCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        secret = self.credentials.secret_hash.get_secret_value()
        if "verif-hash" not in webhook.headers and (signature := webhook.headers.get("flutterwave-signature")):
            require_equal(signature, b64encode(hmac.digest(secret.encode(), webhook.body, "sha256")).decode())
        else:
            require_equal(webhook.headers.get("verif-hash"), secret, "secret hash")

    def read_or_keep(self, webhook: Webhook) -> Notice:
        return super().read_or_keep(replace(webhook, body=webhooks.as_json(webhook.body)))

    def read(self, webhook: Webhook) -> Notice:
        return webhooks.read(self.api, webhook.body)

    async def verify(self, handle: str) -> list[Notice]:
        return await webhooks.verify(self.api, handle)

    async def check(self) -> list[Finding]:
        asked = charges.by_reference(self.api, "risiti-connection-check")
        return [await probe("credentials", asked, "Flutterwave accepts the secret key.")]

    @property
    def queries_per_minute(self) -> float:
        """Flutterwave publishes no figure, and every webhook needs a query."""
        return 300

    def vet(self, amount: Money, phone: str | None) -> None:
        if amount.currency not in CURRENCIES:
            raise Invalid("currency", f"Flutterwave takes {', '.join(CURRENCIES)}.")

    def channels(self, currency: str) -> Collection[PayChannel]:
        return charges.options_in(currency)

    async def collect(self, attempt: Attempt) -> Started:
        return await charges.open_checkout(self.api, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return await charges.query(self.api, attempt)

    def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        return listing(Api(self.credentials, self.context, turn), since, until)

    def settlements(self, since: datetime, known: Known, turn: Turn) -> AsyncIterator[list[Notice]]:
        return own_money.listing(Api(self.credentials, self.context, turn), since, known)

    async def balances(self) -> Sequence[Balance]:
        return await own_money.balances(self.api)

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        """A transaction's id or its `flw_ref`, which for a bank transfer is thirty digits."""
        if id.startswith("pay-"):
            raise ValueError("is not a Flutterwave transaction id or flw_ref")
        return (f"flutterwave:{id}" if id.isdecimal() and len(id) <= _ID_DIGITS else f"flutterwave-ref:{id}",)

    async def banks(self, corridor: Corridor) -> list[Listed]:
        return await destinations.banks(self.api, corridor)

    async def branches(self, bank: Listed) -> list[Listed]:
        return await destinations.branches(self.api, bank)

    async def holder(self, corridor: Corridor, to: Destination) -> str:
        return await destinations.holder(self.api, corridor, to)

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        destinations.vet_sender(self.credentials, amount.currency, destination)

    def vet_refund(self, amount: Money, original: Original) -> None:
        refunds.transaction_of(original)
        if (smallest := _SMALLEST_REFUNDS.get(amount.currency)) and amount.minor < smallest.minor:
            raise Invalid("amount_minor", f"Flutterwave refunds no less than {smallest}.")

    def payout_reference(self, token: str) -> str:
        """In Flutterwave's own test mode, a transfer without this suffix stays pending for ever."""
        return super().payout_reference(token) + ("" if self.context.live or self.context.base_url else "_PMCK")

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        if transfer.original:
            return await refunds.send(self.api, transfer, transfer.original)
        to = destinations.wire_fields(self.credentials, transfer.amount.currency, transfer.destination or Destination())
        return await transfers.send(self.api, transfer, to)

    def deduplicates(self, transfer: Transfer) -> bool:
        return transfer.original is None

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        if transfer.original:
            return [await refunds.query(self.api, transfer, transfer.original)]
        return [await transfers.query(self.api, transfer)]
