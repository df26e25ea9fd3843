"""What one posting on the account means for the books."""

import re

from risiti.common.money import Money
from risiti.rails import safaricom
from risiti.rails.bank.credentials import BankCredentials
from risiti.rails.bank.document import Document
from risiti.rails.bank.keys import (
    bank_key,
    is_bank_id,
    unnumbered_key,
)
from risiti.rails.bank.mapping import Posting
from risiti.rails.bank.values import every, first, holds, readings, time_span
from risiti.rails.bank_narrations import PHONE, as_mpesa_code, find_mpesa_code, other_channel
from risiti.rails.notice import Concern, Doubt, Movement
from risiti.rails.wire import Field

_GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?")
_PHONE = re.compile(rf"(?<![^\s~]){PHONE}\b")
_REVERSAL = re.compile(r"\b(REVERS|RVSL)", re.IGNORECASE)


def read(posting: Posting, document: Document, account: str, body: bytes) -> Movement | Concern | None:
    if holds(posting.failed_when, document):
        return None
    bank_id, amount = next(filter(is_bank_id, every(posting.id, document)), None), _amount(posting, document)
    spans = (time_span(text, posting.time_formats) for text in every(posting.time, document))
    start, end = next((span for span in spans if span[0]), (None, None))
    day = start.astimezone(safaricom.NAIROBI).date() if start else None
    own_key = bank_key(account, bank_id, day) if bank_id else None
    narration = first(posting.narration, document) or ""

    if amount.minor < 0 or holds(posting.debit_when, document):
        if not _REVERSAL.search(narration):
            return None
        # No bank says which credit a debit undoes, so a person must.
        taken = Money(abs(amount.minor), amount.currency)
        named = f"{taken} ({bank_id or 'no id'})"
        summary = f'The bank took {named} in what looks like a reversal: "{narration}". Nothing was undone.'
        key = f"debit:{own_key or unnumbered_key(account, body)}"
        return Concern(key, summary, taken, occurred_at=start, debit_key=key)

    code = next(filter(None, map(as_mpesa_code, every(posting.mpesa_code, document))), None)
    code = code or find_mpesa_code(narration)
    keys = tuple(filter(None, (code and safaricom.key(code), own_key)))
    references = readings(posting.reference, document)
    may_be_mpesa = amount.currency == "KES" and not holds(posting.not_mpesa_when, document)
    phone = first(posting.payer_phone, document)
    if among_words := _PHONE.search(phone or ""):
        phone = among_words[0]
    return Movement(
        keys=keys or (unnumbered_key(account, body),),
        amount=amount,
        number=code or bank_id,
        network=safaricom.NETWORK if code or may_be_mpesa else None,
        channel=other_channel(narration),
        at_bank=True,
        narration=narration or None,
        occurred_at=start,
        occurred_until=end,
        account_reference=next(iter(references), None),
        other_readings=references[1:],
        payer_name=first(posting.payer_name, document),
        payer_phone=safaricom.payer_phone(phone),
        payer_key=safaricom.payer_key(phone),
    )


def doubt(posting: Posting, document: Document, money: Movement, credentials: BankCredentials) -> Doubt | None:
    """A bank may sign for all its customers with one key, so an authentic notice can still be another's."""
    credited = first(posting.account, document)
    if credited and not credentials.is_ours(credited):
        remedy = "If that pays into this account, add it to other_numbers."
        return Doubt("foreign_account", f"It was paid to {credited}, not to {credentials.account_number}. {remedy}")
    if posting.account and not credited and not posting.account_may_be_absent:
        return Doubt("foreign_account", "It does not say which account was paid.")
    if posting.credit_when and not holds(posting.credit_when, document):
        return Doubt("contradiction", f"By {' and '.join(posting.credit_when)}, it is not clearly a successful credit.")
    if money.number is None:
        return Doubt("contradiction", "It has no id or M-Pesa code to tell it from money in the books.")
    return None


def _amount(posting: Posting, document: Document) -> Money:
    text = first(posting.amount, document) or ""
    digits = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    return Field(digits, "the amount").money((first(posting.currency, document) or "KES").upper())
