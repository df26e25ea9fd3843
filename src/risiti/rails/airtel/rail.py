import secrets
from contextlib import suppress
from datetime import datetime

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.airtel import codes, forms, results
from risiti.rails.airtel.api import Api
from risiti.rails.airtel.credentials import AirtelCredentials
from risiti.rails.airtel.facts import FACTS
from risiti.rails.calls import ProviderError, misconfigured, probe, reading, unknown
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.facts import Fact
from risiti.rails.networks import AIRTEL
from risiti.rails.notice import Failure, Notice, Pending
from risiti.rails.rail import Context, Finding, Rail, Webhook
from risiti.rails.sending import Destination, NeverReceived, Original, Sends, Sent, Transfer

# Where it is not known to take a fraction, Airtel may round one without saying so, and no reply would show it.
_WHOLE_UNITS = {"KE": "shillings", "NG": "naira", "MG": "ariary", "SC": "rupees"}
_NO_PIN = "Payouts need the connection's encrypted_pin."


class Airtel(Rail[AirtelCredentials], Collects, Sends):
    title = "Airtel Money"
    credentials_form = AirtelCredentials
    facts = FACTS
    networks = tuple(AIRTEL.values())
    needs_notices = False
    style = "prompt"
    pin_fields = ("encrypted_pin",)

    def __init__(self, credentials: AirtelCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)
        self.network = AIRTEL[credentials.country]

    @property
    def country(self) -> str:
        return self.network.country

    def relied_on(self) -> tuple[Fact, ...]:
        return tuple(each for each in FACTS if each.id != "signing_key_padding" or self.credentials.message_signing)

    def authenticate(self, webhook: Webhook) -> None:
        """Nobody knows which bytes Airtel's optional hash covers, so a callback is only a hint."""

    def read(self, webhook: Webhook) -> Notice:
        return results.read_callback(webhook.body)

    async def verify(self, handle: str) -> list[Notice]:
        """An enquiry can lag behind its callback, so one that has no end yet is made again."""
        notice = await self._ask(handle, is_payout=results.is_ours(handle) and handle.startswith(results.PAYOUT_PREFIX))
        return [notice] if notice and not isinstance(notice.says, Pending) else []

    async def _ask(self, id: str, *, is_payout: bool) -> Notice | None:
        response = await self.api.enquire(id, is_payout=is_payout)
        if results.is_not_found(response):
            return None
        with reading():
            return results.read_status(response, id, self.network, is_payout=is_payout)

    async def check(self) -> list[Finding]:
        """Asking about an id that was never used tries our IP address and each product, as a token does not."""
        accepted = f"Airtel accepts the application for {self.network.full_title}, from this server."
        findings = [await probe("credentials", self._ask(secrets.token_hex(16), is_payout=False), accepted)]
        if findings[0].ok and self.credentials.message_signing:
            findings.append(await probe("signing", self.api.signing_key(), "Airtel gave its key for signing."))
        if findings[0].ok and self.credentials.encrypted_pin:
            accepted = "Airtel answers about payouts. Only a payout can test the PIN."
            findings.append(await probe("payouts", self._ask(secrets.token_hex(16), is_payout=True), accepted))
        return findings

    async def prepare(self) -> None:
        await self.api.bearer.token()

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        if results.is_ours(id):
            return (results.key_of(id),)
        with suppress(ValueError):
            return (self.network.key(self.network.read_code(id)),)
        raise ValueError("is neither an Airtel Money ID nor an id that Risiti sent")

    # Collecting

    def vet(self, amount: Money, phone: str | None) -> None:
        self._vet(amount, phone, "phone")

    def _vet(self, amount: Money, phone: str | None, phone_field: str) -> None:
        if amount.currency != self.network.currency:
            raise Invalid("currency", f"{self.network.full_title} takes {self.network.currency} only.")
        if self.country in _WHOLE_UNITS and amount.major % 1:
            raise Invalid("amount_minor", f"{self.network.full_title} takes whole {_WHOLE_UNITS[self.country]} only.")
        if phone and not phone.startswith(forms.dialling_code(self.network)):
            raise Invalid(phone_field, f"must be {self.network.phone_in_words}.")

    def payment_reference(self, token: str) -> str:
        return results.PAYMENT_PREFIX + token

    async def collect(self, attempt: Attempt) -> Started:
        results.require_prompted(await self.api.prompt(forms.of_prompt(attempt, self.network)))
        return Started(attempt.provider_reference)

    async def query(self, attempt: Attempt) -> list[Notice]:
        """A prompt that Airtel does not know may still be on its way there, so that ends nothing."""
        notice = await self._ask(str(attempt.provider_reference), is_payout=False)
        return [notice] if notice else []

    # Sending

    @property
    def sends_unlisted(self) -> bool:
        return self.credentials.encrypted_pin is not None

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        if not self.credentials.encrypted_pin:
            raise Invalid("connection", f"cannot send money. {_NO_PIN}")
        self._vet(amount, destination.phone, "destination.phone")
        if not destination.phone:
            raise Invalid("destination", "must be a phone, since Airtel Money pays only its own wallets.")

    def can_refund(self, original: Original) -> bool:
        # Airtel's refund takes no id of ours and has no enquiry, so a lost reply could never be resolved.
        return False

    def payout_reference(self, token: str) -> str:
        return results.PAYOUT_PREFIX + token

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        if (pin := self.credentials.encrypted_pin) is None:  # It was removed while the payout waited.
            raise misconfigured("no_pin", _NO_PIN)
        response = await self.api.pay_out(forms.of_payout(transfer, self.network, pin.get_secret_value()))
        with reading():
            notice = results.read_status(response, transfer.provider_reference, self.network, is_payout=True)
        if isinstance(notice.says, Pending) and notice.says.last_try:
            raise ProviderError(notice.says.last_try)
        if isinstance(notice.says, Failure):
            # Beside the code for a repeat, "failed" may speak only of the repeat.
            is_in_doubt = notice.says.code in codes.IN_DOUBT
            raise unknown(notice.says.code, notice.says.detail) if is_in_doubt else ProviderError(notice.says)
        return Sent(notices=[notice])

    def deduplicates(self, transfer: Transfer) -> bool:
        return True

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        if notice := await self._ask(transfer.provider_reference, is_payout=True):
            return [notice]
        raise NeverReceived
