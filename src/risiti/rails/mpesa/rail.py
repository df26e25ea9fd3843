from dataclasses import replace

from risiti.money import Money
from risiti.net import guard
from risiti.rails import safaricom
from risiti.rails.calls import probe
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.mpesa import c2b, stk
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja
from risiti.rails.notice import Doubt, Enquiry, Notice
from risiti.rails.rail import Answer, Context, Finding, Heard, Rail, Webhook
from risiti.rails.wire import Field


class Mpesa(Rail[MpesaCredentials], Collects):
    title = "M-Pesa"
    credentials_form = MpesaCredentials
    webhook_topic = "confirm"
    secret_fields = ("SecurityCredential", "Password")
    style = "prompt"

    def __init__(self, credentials: MpesaCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.daraja = Daraja(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        """Safaricom signs nothing. The URL's secret is the proof, and the sender's address a second one."""

    def make_sense_of(self, webhook: Webhook) -> Notice:
        notice = super().make_sense_of(webhook)
        if not self.context.live or guard.within(webhook.address, self.context.settings.safaricom_networks):
            return notice
        summary = f"It came from {webhook.address or 'an unknown address'}, which is not one of Safaricom's."
        if webhook.address and not guard.is_public(webhook.address):
            summary += " If that is your reverse proxy, add it to RISITI_TRUSTED_PROXIES."
        return replace(notice, doubt=Doubt("unverified_sender", summary))

    def read(self, webhook: Webhook) -> Notice:
        fields = Field.parse(webhook.body)
        if webhook.topic == "validate":  # The same body as a confirmation: only the URL tells them apart.
            return Notice("c2b_validation", webhook.body, Enquiry(fields["BillRefNumber"].text()))
        if callback := fields["Body"]["stkCallback"]:
            return stk.read_callback(webhook.body, callback, self.credentials)
        return c2b.read_confirmation(webhook.body, fields, self.credentials)

    def acknowledge(self, webhook: Webhook, heard: Heard) -> Answer:
        if webhook.topic != "validate":
            return Answer.json(ResultCode=0, ResultDesc="Success" if webhook.topic == "confirm" else "Accepted")
        if self.credentials.reject_unknown_accounts and not self.credentials.till_number and not heard.payee:
            return Answer.json(ResultCode="C2B00012", ResultDesc="Rejected")
        return Answer.json(ResultCode="0", ResultDesc="Accepted")

    async def register(self) -> str:
        return await c2b.register(self.daraja)

    async def check(self) -> list[Finding]:
        findings = [await probe("credentials", self.prepare(), "Daraja accepts the consumer key and secret.")]
        if findings[0].ok:
            # A query about no payment still has its shortcode and passkey checked.
            asked = stk.ask(self.daraja, "ws_CO_00000000000000000000000000")
            findings.append(await probe("passkey", asked, "Daraja raised no objection to the shortcode or passkey."))
        if self.credentials.till_number == self.credentials.shortcode:
            same = "shortcode and till_number are the same. For a till, shortcode is its store or head-office number."
            findings.append(Finding("till_number", False, same))
        reason = c2b.why_unreachable(self.context)
        return [
            *findings,
            Finding("callback_url", not reason, reason or "The callback URL follows Daraja's rules."),
        ]

    @property
    def queries_per_minute(self) -> float:
        # Daraja's sandbox allows five. Production's limit is not published.
        return 6000 if self.context.base_url else 120 if self.context.live else 5

    def vet(self, amount: Money, phone: str | None) -> None:
        safaricom.vet(amount, phone, self.credentials.max_shillings)

    async def prepare(self) -> None:
        await self.daraja.bearer.token()

    async def collect(self, attempt: Attempt) -> Started:
        return await stk.push(self.daraja, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return [await stk.query(self.daraja, attempt)]
