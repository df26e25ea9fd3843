"""A customer who is being written to: fills in a template for them, and queues it."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.messages import messages, templates
from risiti.features.messages.messages import Kind, NewMessage
from risiti.features.messages.templates import Value
from risiti.features.messages.told import Line
from risiti.features.virtual_accounts import accounts
from risiti.infra.db import Row, Sql
from risiti.tenants import tenants


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    kind: Kind
    template: str
    once: str
    about_id: str
    line: Line | None = None
    paid_until: datetime | None = None
    says_ended: bool = False
    """Whether it says that `paid_until` has passed."""
    due: Money | None = None
    pay_under: str | None = None
    """The account reference for paying `due`, if it is not the customer's account number."""
    received_minor: int | None = None
    """How much of its receipt it says is the customer's."""
    can_wait: bool = False
    values: dict[str, Value] = field(default_factory=dict)

    @property
    def is_about_its_time(self) -> bool:
        """Whether it says something of the line's end or sum due, which may later stop being true."""
        return bool(self.kind != "receipt" or self.paid_until or self.due)


@dataclass(frozen=True, slots=True)
class Recipient:
    engine: Engine
    tx: Sql
    customer: Row
    lines: dict[str, Line]
    now: datetime

    @property
    def tenant_id(self) -> str:
        return str(self.customer["tenant_id"])

    async def tell(self, draft: Draft, then: Draft | None = None) -> str:
        """To the customer's stored number, since the payer's may be a neighbour's, masked or a hash.

        `then` is news of a line, to go in the same message.
        """
        template = await templates.get(self.tx, self.tenant_id, draft.template)
        if not template.enabled:
            return await self.tell(then) if then else f"The template {draft.template} is disabled."
        if then and (second := await templates.get(self.tx, self.tenant_id, then.template)).enabled:
            template = template.followed_by(second)
            draft = replace(draft, line=then.line, paid_until=then.paid_until, says_ended=then.says_ended, due=then.due)
        customer, line = self.customer, draft.line
        if not (customer["phone"] or customer["email"]):
            return "The customer has no phone number or email address."
        tenant = await tenants.get(self.tx, self.tenant_id)
        if line and line.is_one_of_several:
            template = template.naming_the_plan()
        subject, text = template.fill(tenant, await self._values(draft))
        message = NewMessage(
            tenant_id=self.tenant_id,
            kind=draft.kind,
            once=draft.once,
            about_id=draft.about_id,
            customer_id=customer["id"],
            phone=customer["phone"],
            email=customer["email"],
            subject=subject,
            text=text,
            subscription_id=line.id if line and draft.is_about_its_time else None,
            paid_until=draft.paid_until,
            says_ended=draft.says_ended,
            due_minor=draft.due.minor if line and draft.due else None,
            received_minor=draft.received_minor,
            can_wait=draft.can_wait,
            created_at=self.now,
        )
        return await messages.queue(self.tx, message)

    async def _values(self, draft: Draft) -> dict[str, Value]:
        account = self.customer["account_number"]
        values = draft.values | {"name": self.customer["name"], "account": account}
        if draft.line:
            values["plan"] = draft.line.name
        if draft.paid_until:
            values["paid_until"] = draft.paid_until
        if draft.due:
            values |= {"due": draft.due, "pay_to": await self._pay_to(draft.due.currency, draft.pay_under)}
        return values

    async def _pay_to(self, currency: str, reference: str | None) -> str:
        """Their own bank account, else a paybill, else a till. Of several, the one that the customer last paid."""
        # A deposit becomes their credit, so it would not pay the order that a reference names.
        if not reference and (
            own := await accounts.to_pay_into(self.tx, self.tenant_id, self.customer["id"], currency)
        ):
            return f"{own.bank_name} account {own.account_number}"
        account = reference or self.customer["account_number"]
        numbers = await self.engine.connections.business_numbers(self.tx, self.tenant_id, currency)
        if not numbers:
            return f"account {account}"
        last_paid = await self.tx.fetchval(
            """SELECT connection_id FROM receipts WHERE tenant_id = $1 AND customer_id = $2
                   AND leg = 'in' AND connection_id = ANY ($3) ORDER BY id DESC LIMIT 1""",
            *(self.tenant_id, self.customer["id"], list(numbers)),
        )
        best = numbers[min(numbers, key=lambda id: (numbers[id].is_till, id != last_paid))]
        if best.is_till:
            return f"till {best.number} for account {account}"
        return f"paybill {best.number}, account {account}"
