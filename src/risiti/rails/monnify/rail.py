from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from datetime import datetime

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import nigeria
from risiti.rails.banks import KnowsBanks, Listed
from risiti.rails.calls import ProviderError, probe
from risiti.rails.collecting import Attempt, Collects, PayChannel, Started
from risiti.rails.corridors import Corridor
from risiti.rails.listing import Lists, Turn
from risiti.rails.monnify import events, listing, payments, payouts, refunds, settlements, transfers, wallet
from risiti.rails.monnify.api import NAIRA, Api, MonnifyCredentials, payment_key
from risiti.rails.monnify.facts import FACTS
from risiti.rails.monnify.virtual_accounts import ReservedAccounts
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance
from risiti.rails.rail import Context, Finding, Rail, Webhook, require_equal, require_hmac
from risiti.rails.sending import Destination, NeverReceived, Original, Sends, Sent, Transfer
from risiti.rails.settling import Known, ListsSettlements, TellsBalance

_SIGNATURE = "monnify-signature"
_NO_ACCOUNT = Destination(bank_code="058", account="0000000000")


class Monnify(
    Rail[MonnifyCredentials], Collects, Lists, Sends, KnowsBanks, ListsSettlements, TellsBalance, ReservedAccounts
):
    title = "Monnify"
    settles_payments = True
    resends_notices = True
    credentials_form = MonnifyCredentials
    # The first can charge the card again. The others are Nigerian identity numbers.
    secret_fields = ("cardToken", "bvn", "nin")
    style = "checkout"
    corridors = (nigeria.BANKS,)
    facts = FACTS

    def __init__(self, credentials: MonnifyCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        secret_key = self.credentials.secret_key
        if _SIGNATURE in webhook.headers:
            require_hmac(webhook.headers[_SIGNATURE], secret_key, webhook.body, "sha512")
            return
        given, expected = events.legacy_hashes(secret_key.get_secret_value(), webhook.body)
        if given or self.context.live:  # Monnify's sandbox signs nothing.
            require_equal(given, expected)

    def read_or_keep(self, webhook: Webhook) -> Notice:
        notice = super().read_or_keep(webhook)
        return notice if _SIGNATURE in webhook.headers else events.as_hint(notice)

    def read(self, webhook: Webhook) -> Notice:
        return events.read(self.api, webhook.body)

    async def verify(self, handle: str) -> list[Notice]:
        return await events.verify(self.api, handle)

    async def check(self) -> list[Finding]:
        findings = [await probe("credentials", self.prepare(), "Monnify accepts the API key and secret key.")]
        if findings[0].ok and self.credentials.wallet_account_number:
            findings.append(await probe("payouts", self._ask_about_no_transfer(), "Monnify answers about transfers."))
            names = "Monnify answers name enquiries, which every transfer needs."
            findings.append(await probe("account_names", self._ask_about_no_account(), names))
        return findings

    async def _ask_about_no_transfer(self) -> None:
        with suppress(NeverReceived):
            await payouts.query(self.api, "risiti-connection-check", is_refund=False)

    async def _ask_about_no_account(self) -> None:
        try:
            await transfers.name_at_bank(self.api, _NO_ACCOUNT)
        except ProviderError as error:
            if error.failure.kind != "decline":
                raise

    @property
    def queries_per_minute(self) -> float:
        # No limit is published, and a pull asks once for each payment.
        return 300

    async def prepare(self) -> None:
        await self.api.bearer.token()

    # Collecting

    def vet(self, amount: Money, phone: str | None) -> None:
        if amount.currency != NAIRA:
            raise Invalid("currency", f"Monnify takes {NAIRA} only.")

    def channels(self, currency: str) -> Collection[PayChannel]:
        return payments.METHODS

    async def collect(self, attempt: Attempt) -> Started:
        return await payments.start(self.api, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return await payments.query(self.api, attempt)

    async def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        async for page in listing.payments_between(self.api, since, until, turn):
            yield page
        async for page in listing.payouts_between(self.api, since, until, turn):
            yield page

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        """An export also has the merchant's reference, under which the same money would be booked again."""
        if not id.startswith("MNFY"):
            raise ValueError("is not a Monnify transaction reference, which starts with MNFY")
        return (payment_key(id),)

    # The tenant's own money

    async def settlements(self, since: datetime, known: Known, turn: Turn) -> AsyncIterator[list[Notice]]:
        async for page in wallet.top_ups(self.api, since, turn):
            yield page
        async for page in settlements.covering(self.api, known.unsettled, turn):
            yield page

    async def balances(self) -> Sequence[Balance]:
        return await wallet.balances(self.api)

    # Sending

    async def banks(self, corridor: Corridor) -> list[Listed]:
        return await transfers.banks(self.api)

    async def holder(self, corridor: Corridor, to: Destination) -> str:
        return await transfers.name_at_bank(self.api, to)

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        if self.credentials.wallet_account_number is None:
            raise Invalid("connection", "needs wallet_account_number in its credentials to send a bank transfer.")

    def vet_refund(self, amount: Money, original: Original) -> None:
        self.vet(amount, None)
        refunds.vet(amount, original)

    async def prepare_payout(self, transfer: Transfer) -> str | None:
        if transfer.destination is None:
            return None
        return await transfers.name_to_send(self.api, transfer.destination)

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        return await payouts.send(self.api, transfer, prepared)

    def deduplicates(self, transfer: Transfer) -> bool:
        return True

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        return await payouts.query(self.api, transfer.provider_reference, is_refund=transfer.original is not None)

    async def submit_otp(self, transfer: Transfer, otp: str) -> list[Notice]:
        return await transfers.authorize(self.api, transfer.provider_reference, otp)

    async def resend_otp(self, transfer: Transfer) -> None:
        await transfers.resend_otp(self.api, transfer.provider_reference)
