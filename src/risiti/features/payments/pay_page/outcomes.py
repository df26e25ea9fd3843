"""What a payer is shown of their own payment."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from risiti.books.model import Payment
from risiti.common import phones
from risiti.engine import Engine
from risiti.errors import NotFound
from risiti.features.payments import payments
from risiti.features.payments.pay_page.counters import Counter
from risiti.features.virtual_accounts.accounts import VirtualAccountView, to_pay_into
from risiti.rails.networks import Network
from risiti.rails.registry import RAILS

PROMPT_LASTS = timedelta(minutes=2)  # On the phone, with time for its result to reach us.
_REMEMBERED = timedelta(hours=1)  # Short, since the next person at a shared computer would see the phone.


@dataclass(frozen=True, slots=True)
class Outcome:
    """Nothing here is news to the payer but the payment's state, and another way to pay."""

    payment: Payment
    secret: str
    account_number: str | None
    receipt_number: str | None
    network: Network | None
    prompt: Literal["sent", "unconfirmed", "gone"] | None
    """Of an open payment: the provider took the prompt, has not said that it did, or it has left the screen by now."""
    returned_minor: int
    """What has been reversed or refunded since."""
    all_returned: bool
    bank_account: VirtualAccountView | None


async def get(engine: Engine, counter: Counter, secret: str) -> Outcome:
    """It stays in view after the page is turned off, since its money may still be on the way."""
    row = await engine.db.fetchrow(
        """SELECT id, money.*,
               (SELECT account_number FROM customers
                WHERE (tenant_id, id) = ($1, payments.customer_id) AND payments.order_id IS NULL),
               (SELECT provider FROM connections WHERE (tenant_id, id) = ($1, payments.connection_id))
           FROM payments, LATERAL (
               SELECT min(number) AS number, coalesce(sum(reversed_minor), 0)::bigint AS returned_minor,
                      coalesce(bool_and(reversed_minor >= amount_minor), false) AS all_returned
               FROM receipts WHERE (tenant_id, payment_id, leg) = ($1, payments.id, 'in') AND merged_into IS NULL
           ) AS money
           WHERE tenant_id = $1 AND idempotency_key = $2""",
        *(counter.tenant.id, counter.key_of(secret)),
    )
    if row is None:
        raise NotFound("payment", "at this address")
    payment = await payments.get(engine.db, counter.tenant.id, row["id"])
    country = phones.country_of_mobile(payment.phone) if payment.phone else None
    return Outcome(
        payment=payment,
        secret=secret,
        account_number=row["account_number"],
        receipt_number=row["number"],
        network=RAILS[row["provider"]].network_for(payment.currency, country),
        prompt=_prompt_of(payment, engine.clock.now()),
        returned_minor=row["returned_minor"],
        all_returned=row["all_returned"],
        bank_account=await _other_way(engine, payment),
    )


async def unpaid(engine: Engine, counter: Counter, secret: str) -> Outcome | None:
    """The payer's last try, if it is recent and brought no money. Their next try starts from it."""
    with suppress(NotFound):
        last = await get(engine, counter, secret) if secret.isalnum() else None
        if last and not last.payment.has_money and engine.clock.now() - last.payment.created_at < _REMEMBERED:
            return last
    return None


async def _other_way(engine: Engine, payment: Payment) -> VirtualAccountView | None:
    """The customer's own bank account, after a try that was surely not paid. A deposit would not pay an order."""
    is_refused = payment.failure and (payment.is_open or payment.status == "failed")
    if not (is_refused and payment.customer_id and payment.email) or payment.order_id:
        return None
    account = await to_pay_into(engine.db, payment.tenant_id, payment.customer_id, payment.currency)
    # Any bank's app turns the number into its holder's name, so knowing an account number is not enough to see it.
    return account if account and account.email.lower() == payment.email.lower() else None


def _prompt_of(payment: Payment, now: datetime) -> Literal["sent", "unconfirmed", "gone"] | None:
    if not (payment.is_open and payment.code):
        return None
    if now - payment.created_at >= PROMPT_LASTS:
        return "gone"
    return "unconfirmed" if payment.is_unsent or payment.outcome_unknown else "sent"
