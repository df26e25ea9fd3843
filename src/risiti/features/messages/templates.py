"""What customers are told. A template is text with `{blanks}` and no logic, so it cannot loop, call or grow.

Blanks are filled in one pass, so a value that looks like a blank stays text.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, StringConstraints

from risiti.common.fields import Form, Name, View
from risiti.common.money import Money
from risiti.errors import Invalid, NotFound
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Sql, lock_id
from risiti.tenants.tenants import Tenant

Value = str | Money | datetime

_BLANK = re.compile(r"\{([^{}]*)\}")
_VALUE_LENGTH = 130  # Room for the longest account number after its paybill.
_GSM = frozenset(
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§"
    "¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
_GSM_DOUBLE = frozenset("^{}\\[~]|€")
_SAMPLES = {
    "name": "A customer",
    "account": "AB102",
    "amount": "KES 1,000",
    "wrong_amount": "KES 100",
    "code": "UAA1000001",
    "paid_at": "31 Jan 2030 14:05",
    "paid_until": "28 Feb 2030 14:05",
    "plan": "Home 10",
    "due": "KES 400",
    "pay_to": "paybill 600100, account AB102",
    "credit": "KES 300",
    "order": "INV-204",
}
_ALWAYS = ("business", "name", "account")
_RECEIPT = (*_ALWAYS, "amount", "code", "paid_at")
_DUE = ("due", "pay_to")
_RENEWAL = (*_ALWAYS, "plan", "paid_until", *_DUE)
_RECEIVED = "{business}: we received {amount} ({code}) for account {account}."
_THANKS = "Receipt {code} from {business}"


@dataclass(frozen=True, slots=True)
class _Stock:
    subject: str
    text: str
    blanks: tuple[str, ...]


_STOCK = {
    "receipt": _Stock(_THANKS, _RECEIVED + " Thank you.", _RECEIPT),
    "receipt_renewed": _Stock(
        _THANKS, _RECEIVED + " You are paid up to {paid_until}.", (*_RECEIPT, "plan", "paid_until", "credit")
    ),
    "receipt_not_restored": _Stock(
        _THANKS,
        _RECEIVED + " Your login is not working yet, and you lose no time. Please contact us.",
        (*_RECEIPT, "plan", "credit"),
    ),
    "receipt_short": _Stock(
        _THANKS, _RECEIVED + " {due} is still due to renew. Pay to {pay_to}.", (*_RECEIPT, "plan", *_DUE, "credit")
    ),
    "receipt_suspended": _Stock(
        _THANKS,
        _RECEIVED + " Your {plan} is suspended, so we keep it as credit. Please contact us.",
        (*_RECEIPT, "plan", "credit"),
    ),
    "receipt_part_paid": _Stock(
        _THANKS, _RECEIVED + " {due} is still due on {order}. Pay to {pay_to}.", (*_RECEIPT, "order", *_DUE)
    ),
    "receipt_corrected": _Stock(
        "Receipt {code} is corrected",
        "{business}: your payment ({code}) for account {account} was {amount}, not {wrong_amount}.",
        (*_RECEIPT, "wrong_amount"),
    ),
    "receipt_voided": _Stock(
        "Receipt {code} is cancelled",
        "{business}: our receipt for {amount} ({code}) on account {account} was a mistake, and is cancelled.",
        _RECEIPT,
    ),
    "receipt_moved": _Stock(
        "Receipt {code} was for another account",
        "{business}: {amount} ({code}) was not for account {account}, and has been moved.",
        _RECEIPT,
    ),
    "reminder": _Stock(
        "Your {plan} ends on {paid_until}",
        "{business}: your {plan} ends on {paid_until}. Pay {due} to {pay_to} to renew.",
        _RENEWAL,
    ),
    "expiry": _Stock(
        "Your {plan} has ended",
        "{business}: your {plan} ended on {paid_until}. Pay {due} to {pay_to} to renew.",
        _RENEWAL,
    ),
    "end_changed": _Stock(
        "Your {plan} is paid up to {paid_until}",
        "{business}: your {plan} is now paid up to {paid_until}.",
        (*_ALWAYS, "plan", "paid_until"),
    ),
    "due_changed": _Stock(
        "{due} renews your {plan}",
        "{business}: your {plan} is paid up to {paid_until}. The sum to renew it is now {due}. Pay to {pay_to}.",
        _RENEWAL,
    ),
    "unpaid": _Stock(
        "Your {plan} is not paid up",
        "{business}: your {plan} is not paid up. Pay {due} to {pay_to} to start it.",
        (*_ALWAYS, "plan", *_DUE),
    ),
    "cancelled": _Stock("Your {plan} is cancelled", "{business}: your {plan} has been cancelled.", (*_ALWAYS, "plan")),
    "correction": _Stock(
        "Your {plan} is paid up to {paid_until}",
        "{business}: our last message was wrong. Your {plan} is paid up to {paid_until}.",
        (*_ALWAYS, "plan", "paid_until"),
    ),
}

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=600, pattern=r"^[^\x00-\x09\x0b-\x1f\x7f]*$")
]


class TemplateChange(Form):
    subject: Name | None = Field(None, description="Of the email. Null restores the stock one.")
    text: Text | None = Field(None, description="Null restores the stock one.")
    enabled: bool = Field(True, description="False: this message is not sent.")


class Template(View):
    name: str
    subject: str
    text: str
    enabled: bool
    blanks: tuple[str, ...]

    def naming_the_plan(self) -> "Template":
        """For a customer with several lines, who must be able to tell which one is meant."""
        return self if "{plan}" in self.text else self.model_copy(update={"text": self.text + " This is for {plan}."})

    def followed_by(self, other: "Template") -> "Template":
        """Both in one message, which names the business once."""
        more = other.text.removeprefix("{business}: ")
        return self.model_copy(update={"text": f"{self.text} {more[:1].upper()}{more[1:]}"})

    def fill(self, tenant: Tenant, values: Mapping[str, Value]) -> tuple[str, str]:
        """The subject and the text."""
        given = {"business": tenant.name, **values}

        def filled(text: str) -> str:
            return marked(tenant, _BLANK.sub(lambda blank: _written(tenant, given[blank[1]]), text))

        return filled(self.subject), filled(self.text)


class Preview(View):
    subject: str
    text: str
    sms_parts: int = Field(description="Gateways charge by the part.")


def marked(tenant: Tenant, text: str) -> str:
    """Nobody must take a receipt for test money as real."""
    return text if tenant.live else f"TEST {text}"


def _written(tenant: Tenant, value: Value) -> str:
    if isinstance(value, datetime):
        local = value.astimezone(ZoneInfo(tenant.time_zone))
        return f"{local.day} {local:%b %Y %H:%M}"
    if isinstance(value, Money):
        return re.sub(r"\.0+$", "", str(value))
    return " ".join(value.split())[:_VALUE_LENGTH]


def sms_parts(text: str) -> int:
    if set(text) <= _GSM | _GSM_DOUBLE:
        length, whole, part = len(text) + sum(each in _GSM_DOUBLE for each in text), 160, 153
    else:
        length, whole, part = len(text.encode("utf-16-le")) // 2, 70, 67
    return 1 if length <= whole else math.ceil(length / part)


async def get(db: Sql, tenant_id: str, name: str) -> Template:
    return _template(name, await _saved(db, tenant_id, name))


async def every(db: Sql, tenant_id: str) -> list[Template]:
    return [await get(db, tenant_id, name) for name in _STOCK]


async def change(db: Database, actor: Actor, name: str, form: TemplateChange, now: datetime) -> Template:
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(actor.tenant_id, "template", name))
        new = await _changed(tx, actor.tenant_id, name, form)
        await tx.execute(
            """INSERT INTO message_templates (tenant_id, name, subject, text, enabled) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (tenant_id, name) DO UPDATE SET subject = $3, text = $4, enabled = $5""",
            *(actor.tenant_id, name, new.subject, new.text, new.enabled),
        )
        await audit.write(tx, actor, now, f"template:{name}", "changed", new.text)
    return _template(name, new)


async def preview(db: Sql, tenant: Tenant, name: str, form: TemplateChange) -> Preview:
    subject, text = _template(name, await _changed(db, tenant.id, name, form)).fill(tenant, _SAMPLES)
    return Preview(subject=subject, text=text, sms_parts=sms_parts(text))


async def _saved(db: Sql, tenant_id: str, name: str) -> TemplateChange:
    if name not in _STOCK:
        raise NotFound("template", name)
    row = await db.fetchrow(
        "SELECT subject, text, enabled FROM message_templates WHERE tenant_id = $1 AND name = $2", tenant_id, name
    )
    return TemplateChange(**(row or {}))


async def _changed(db: Sql, tenant_id: str, name: str, form: TemplateChange) -> TemplateChange:
    saved = await _saved(db, tenant_id, name)
    for field, text in (("subject", form.subject or ""), ("text", form.text or "")):
        check_blanks(field, text, _STOCK[name].blanks)
    return saved.model_copy(update=form.model_dump(exclude_unset=True))


def check_blanks(field: str, text: str, blanks: tuple[str, ...]) -> None:
    if {"{", "}"} & set(_BLANK.sub("", text)):
        raise Invalid(field, "has a stray brace. Write a blank with one pair, as in {name}.")
    if unknown := [blank for blank in _BLANK.findall(text) if blank not in blanks]:
        known = ", ".join(f"{{{blank}}}" for blank in blanks)
        raise Invalid(field, f"has no blank {{{unknown[0]}}}. It may use: {known}.")


def _template(name: str, own: TemplateChange) -> Template:
    stock = _STOCK[name]
    subject, text = own.subject or stock.subject, own.text or stock.text
    return Template(name=name, subject=subject, text=text, enabled=own.enabled, blanks=stock.blanks)
