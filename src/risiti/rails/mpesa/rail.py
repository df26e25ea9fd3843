from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import datetime

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.infra.net import guard
from risiti.rails import safaricom
from risiti.rails.calls import probe
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.facts import Fact
from risiti.rails.listing import Lists, LooksUp, Turn
from risiti.rails.mpesa import balance, bill_manager, c2b, initiator, payouts, portal, pull, status, stk
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja
from risiti.rails.mpesa.facts import FACTS, relied_on
from risiti.rails.networks import MPESA
from risiti.rails.notice import Doubt, Enquiry, Notice, Pending
from risiti.rails.rail import Acknowledgement, Answer, Context, Finding, Rail, Webhook
from risiti.rails.sending import Destination, Original, Sends, Sent, Transfer
from risiti.rails.settling import CallsBackBalance
from risiti.rails.statements.formats import ReadsStatements
from risiti.rails.statements.statement import Statement
from risiti.rails.wire import Field


class Mpesa(Rail[MpesaCredentials], CallsBackBalance, Collects, Lists, LooksUp, ReadsStatements, Sends):
    title = "M-Pesa"
    registration = "by_call"
    credentials_form = MpesaCredentials
    networks = (MPESA,)
    statements_needed = (
        "the statements of both the account that takes payments and the Working (MMF) account, "
        "which alone shows what went to your bank or came from it"
    )
    webhook_topic = "confirm"
    secret_fields = ("SecurityCredential", "Password", "ResultURL", "QueueTimeOutURL")
    style = "prompt"
    lists_back = pull.REACH
    kinds = ("phone", "till", "paybill")
    initiator_fields = ("initiator_name", "security_credential", "initiator_password", "certificate")
    facts = FACTS

    def __init__(self, credentials: MpesaCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.daraja = Daraja(credentials, context)
        self.bill_manager = bill_manager.BillManager(self.daraja)

    def relied_on(self) -> tuple[Fact, ...]:
        return relied_on(self.credentials)

    def authenticate(self, webhook: Webhook) -> None:
        """Safaricom signs nothing. The URL's secret is the proof, and the sender's address a second one."""

    def read_or_keep(self, webhook: Webhook) -> Notice:
        notice = super().read_or_keep(webhook)
        if not self.context.live or guard.within(webhook.address, self.context.settings.safaricom_networks):
            return notice
        summary = f"It came from {webhook.address or 'an unknown address'}, which is not one of Safaricom's."
        if webhook.address and not guard.is_public(webhook.address):
            summary += " If that is your reverse proxy, add it to RISITI_TRUSTED_PROXIES."
        return replace(notice, doubt=Doubt("unverified_sender", summary))

    def read(self, webhook: Webhook) -> Notice:
        match webhook.topic:
            case "b2c" | "b2b" | "reversal" as api:
                return payouts.read_result(api, webhook.body, self.credentials)
            case "status" | "reversal-status":
                return status.read_payout(webhook.body, self.credentials, is_refund=webhook.topic != "status")
            case "lookup":
                return status.read_look_up(webhook.body, self.credentials)
            case balance.TOPIC:
                return balance.read(webhook.body)
            case "lookup-timeout" | "balance-timeout":
                return Notice("queue_timeout", webhook.body, initiator.TIMED_OUT, asked=True)
            case topic if topic.endswith("-timeout"):  # Any body will do: the URL says which payout.
                return Notice("queue_timeout", webhook.body, Pending(initiator.TIMED_OUT))
            case bill_manager.TOPIC:
                return bill_manager.read_payment(webhook.body, self.credentials)
            case "pull":  # Registration demands this URL, and nobody says what is sent to it.
                return Notice("pull_callback", webhook.body)
        return self._read_collection(webhook)

    def redacted(self, notice: Notice) -> Notice:
        if notice.kind in ("queue_timeout", "unreadable"):
            notice = replace(notice, body=initiator.without_credential(notice.body, self.credentials))
        return super().redacted(notice)

    def _read_collection(self, webhook: Webhook) -> Notice:
        fields = Field.parse(webhook.body)
        if webhook.topic == "validate":  # The same body as a confirmation: only the URL tells them apart.
            return Notice("c2b_validation", webhook.body, Enquiry(fields["BillRefNumber"].text()))
        if callback := fields["Body"]["stkCallback"]:
            return stk.read_callback(webhook.body, callback, self.credentials)
        return c2b.read_confirmation(webhook.body, fields, self.credentials)

    def acknowledge(self, webhook: Webhook, acknowledgement: Acknowledgement) -> Answer:
        if webhook.topic == bill_manager.TOPIC:
            return Answer.json(resmsg="Success", rescode="200")
        if webhook.topic != "validate":
            return Answer.json(ResultCode=0, ResultDesc="Success" if webhook.topic == "confirm" else "Accepted")
        if self.credentials.reject_unknown_accounts and not self.credentials.is_till and not acknowledgement.payee:
            return Answer.json(ResultCode="C2B00012", ResultDesc="Rejected")
        return Answer.json(ResultCode="0", ResultDesc="Accepted")

    async def register(self) -> str:
        done = await c2b.register(self.daraja)
        if self.credentials.nominated_number is None:
            return f"{done} To find missed ones, give the nominated number and register again."
        return done

    async def register_listing(self) -> str | None:
        number = self.credentials.nominated_number
        return await pull.register(self.daraja, number) if number else None

    async def check(self) -> list[Finding]:
        findings = [await probe("credentials", self.prepare(), "Daraja accepts the consumer key and secret.")]
        if self.credentials.passkey is None:
            findings.append(Finding("passkey", True, "There is no passkey, so it books payments but sends no prompts."))
        elif findings[0].ok:
            # A query about no payment still has its shortcode and passkey checked.
            asked = stk.ask(self.daraja, "ws_CO_00000000000000000000000000")
            findings.append(await probe("passkey", asked, "Daraja raised no objection to the shortcode or passkey."))
        if (till := self.credentials.till_number) and till in (self.credentials.shortcode, self.credentials.paid_into):
            same = "till_number is what payers type. It differs from the till's store or head-office number."
            findings.append(Finding("till_number", False, same))
        elif self.credentials.passkey and (lack := stk.why_not(self.credentials)):
            findings.append(Finding("till_number", False, f"The connection {lack}"))
        reason = c2b.why_unreachable(self.context)
        return [
            *findings,
            Finding("callback_url", not reason, reason or "The callback URL follows Daraja's rules."),
        ]

    @property
    def queries_per_minute(self) -> float:
        # Daraja's sandbox allows five. Production's limit is not published.
        return 120 if self.context.live else 5

    def vet_set_up(self) -> None:
        if lack := stk.why_not(self.credentials):
            raise Invalid("connection", lack)

    def vet(self, amount: Money, phone: str | None) -> None:
        self.vet_set_up()
        safaricom.vet(amount, phone, self.credentials.max_shillings)

    async def prepare(self) -> None:
        await self.daraja.bearer.token()

    async def collect(self, attempt: Attempt) -> Started:
        return await stk.push(self.daraja, attempt)

    def can_query(self, attempt: Attempt) -> bool:
        return self.credentials.passkey is not None and super().can_query(attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return [await stk.query(self.daraja, attempt)]

    def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        return pull.listing(self.daraja, since, until, turn)

    def read_statement(self, data: bytes, filename: str | None) -> Statement:
        return portal.read(data, filename, self.credentials)

    async def look_up(self, code: str, lookup_id: str) -> None:
        if not initiator.is_set_up(self.credentials):
            raise Invalid("connection", initiator.NOT_SET_UP)
        await status.ask(self.daraja, self.credentials.paid_into, {"TransactionID": code}, "lookup", lookup_id)

    def balance_accounts(self) -> Sequence[str]:
        """A store holds what customers pay, until it is swept into the head office that pays out."""
        numbers = dict.fromkeys((self.credentials.paid_into, self.credentials.shortcode))
        return list(numbers) if initiator.is_set_up(self.credentials) else []

    async def ask_balance(self, account: str, request_id: str) -> None:
        await balance.ask(self.daraja, account, request_id)

    @property
    def sends_unlisted(self) -> bool:
        return initiator.is_set_up(self.credentials)

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        payouts.vet_payout(amount, destination, self.credentials)

    def vet_refund(self, amount: Money, original: Original) -> None:
        payouts.vet_refund(amount, original, self.credentials)

    def payout_reference(self, token: str) -> str:
        return (payouts.V1_MARK if self.credentials.b2c_version == "v1" else "") + super().payout_reference(token)

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        return Sent(await payouts.send(self.daraja, transfer))

    def deduplicates(self, transfer: Transfer) -> bool:
        # A second reversal would move nothing either. But it gets an id of its own, and a status query
        # on that id would report a failure although the first was paid.
        return payouts.bears_our_id(transfer)

    def can_query_payout(self, transfer: Transfer) -> bool:
        return payouts.bears_our_id(transfer) or transfer.provider_id is not None

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        about = {"OriginalConversationID": transfer.provider_id or transfer.provider_reference}
        if transfer.original:
            await status.ask(self.daraja, self.credentials.paid_into, about, "reversal-status", transfer.id)
        else:
            await status.ask(self.daraja, self.credentials.shortcode, about, "status", transfer.id)
        return []
