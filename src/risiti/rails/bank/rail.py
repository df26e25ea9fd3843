import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from risiti.errors import Unauthorized
from risiti.rails import safaricom
from risiti.rails.bank import postings
from risiti.rails.bank.credentials import BankCredentials
from risiti.rails.bank.facts import FACTS, of_preset
from risiti.rails.bank.keys import bank_key, is_bank_id
from risiti.rails.bank.values import first
from risiti.rails.facts import Fact
from risiti.rails.networks import MPESA
from risiti.rails.notice import Enquiry, Movement, Notice
from risiti.rails.rail import Acknowledgement, Answer, Finding, Rail, Webhook
from risiti.rails.statements.formats import ExportFormat
from risiti.rails.wire import redact


class Bank(Rail[BankCredentials]):
    title = "Bank paybill"
    credentials_form = BankCredentials
    facts = FACTS
    networks = (MPESA,)
    is_bank = True
    export_format = ExportFormat(is_id=is_bank_id, has_direction_column=True, may_omit_codes=True, may_reuse_ids=True)

    def relied_on(self) -> tuple[Fact, ...]:
        return of_preset(self.credentials.preset)

    def authenticate(self, webhook: Webhook) -> None:
        bank = self.credentials.bank
        recognised = bank.recognise(webhook.body)
        if recognised is None:
            # A stray & in a payer's name spoils the XML. Our password in it still shows that it is worth keeping.
            if bank.proofs:
                self._require_a_proof(webhook)
            elif self._without_password(webhook.body) == webhook.body:
                raise Unauthorized("The body could not be read, so its credentials could not be checked.")
            return
        feed, document = recognised
        if bank.proofs and not (feed.question and feed.question.unsigned):
            self._require_a_proof(webhook)
        if feed.login:
            feed.login.require(document, self.credentials)
        if feed.hash:
            feed.hash.require(document, self.credentials)

    def _require_a_proof(self, webhook: Webhook) -> None:
        for proof in self.credentials.proofs:
            with suppress(Unauthorized):
                return proof.require(webhook, self.credentials)
        raise Unauthorized("The credentials or the signature are wrong.")

    def read(self, webhook: Webhook) -> Notice:
        recognised = self.credentials.bank.recognise(webhook.body)
        if recognised is None:
            raise ValueError("the body is malformed, too long, or fits no feed of the bank's mapping")
        feed, document = recognised
        if feed.posting is None:
            asked_about = first(feed.question.reference, document) if feed.question else None
            return Notice(feed.name, webhook.body, Enquiry(asked_about))
        # Without its secrets, since a key may be made from the body.
        says = postings.read(feed.posting, document, self.context.account, self._without_secrets(webhook.body))
        doubt = postings.doubt(feed.posting, document, says, self.credentials) if isinstance(says, Movement) else None
        return Notice(feed.name, webhook.body, says, doubt=doubt)

    def redacted(self, notice: Notice) -> Notice:
        return replace(notice, body=self._without_secrets(notice.body))

    def _without_secrets(self, body: bytes) -> bytes:
        return self._without_password(redact(body, self.credentials.bank.secret_fields))

    def _without_password(self, body: bytes) -> bytes:
        """Wherever it is a whole value, since a body that fits no feed may hold it under any name."""
        if self.credentials.password is None:
            return body
        password = re.escape(self.credentials.password.get_secret_value().encode())
        return re.sub(rb'(?<=[">=])%s(?=["<&]|\Z)' % password, b"[redacted]", body)

    def acknowledge(self, webhook: Webhook, acknowledgement: Acknowledgement) -> Answer:
        bank = self.credentials.bank
        feed, document = bank.recognise(webhook.body) or (bank.likeliest(webhook.body), lambda _: None)
        reply = feed.reply
        if feed.question and self.credentials.reject_unknown_accounts and not acknowledgement.payee:
            reply = feed.question.refusal
        ours = {
            "notice": acknowledgement.notice_id,
            "payee": acknowledgement.payee,
            "account": self.credentials.account_number,
        }
        return reply.answer(ours, document)

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        return (bank_key(self.context.account, id, at.astimezone(safaricom.NAIROBI).date() if at else None),)

    async def check(self) -> list[Finding]:
        if self.context.live and not self.context.callback_url(self.webhook_topic).startswith("https://"):
            return [Finding("callback_url", False, "Notices would travel unencrypted. Make RISITI_PUBLIC_URL https.")]
        return [Finding("callback_url", True, "The bank cannot be asked. Give it webhook_url, then pay a small sum.")]
