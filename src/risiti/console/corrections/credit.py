"""Corrections that move a customer's credit."""

from typing import Literal

from risiti.common.fields import AmountMinor, CurrencyCode, Form, Note
from risiti.common.money import Money
from risiti.console.corrections.offers import REASON, Correction, Subject, offer
from risiti.console.inputs import Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.features.customers import customers
from risiti.features.orders import from_credit, orders
from risiti.features.subscriptions import adjustments
from risiti.features.subscriptions.adjustments import NewAdjustment


class _Adjustment(Form):
    """People choose a direction, where the API takes a sign."""

    direction: Literal["add", "take"]
    amount_minor: AmountMinor
    currency: CurrencyCode
    reason: Note

    def of(self, customer_id: str) -> NewAdjustment:
        minor = self.amount_minor if self.direction == "add" else -self.amount_minor
        return NewAdjustment(customer=customer_id, amount_minor=minor, currency=self.currency, reason=self.reason)


_DIRECTIONS = {"add": "Add credit, or write off a debt", "take": "Take credit away"}
_ADJUST = ModelForm(_Adjustment, Input("direction", "Change", options=_DIRECTIONS), AMOUNT_AND_CURRENCY, REASON)


# Only for an owner, since an adjustment makes credit that no money stands behind.
@offer("/console/customers/{id}/adjust", "owner")
async def adjust(request: ConsoleRequest, id: str) -> Correction[_Adjustment]:
    customer = await customers.get(request.db, request.tenant.id, id)
    currency = request.query.get("currency") or await request.usual_currency()
    debt_minor = -customer.balances.get(currency, 0)
    return Correction(
        title="Adjust the credit",
        advice="No money moves. Credit that you add pays any debt first, and can then buy time.",
        subject=Subject(customer.name, f"/console/customers/{id}"),
        form=_ADJUST,
        initial={"currency": currency, "amount": Money(debt_minor, currency).major if debt_minor > 0 else None},
        make=lambda engine, form, keyed: adjustments.create(engine, request.caller.actor, form.of(id), keyed),
        done="The credit is adjusted.",
    )


@offer("/console/orders/{id}/pay-from-credit", "clerk")
async def pay_from_credit(request: ConsoleRequest, id: str) -> Correction[from_credit.FromCredit]:
    order = await orders.get(request.db, request.tenant.id, id)
    return Correction(
        title="Pay from credit",
        advice="The customer's credit pays all that is still owed. An open payment request is cancelled.",
        subject=Subject(f"Order {order.reference}", f"/console/orders/{id}"),
        form=ModelForm(from_credit.FromCredit, REASON),
        make=lambda engine, form, _: from_credit.pay_from_credit(engine.books, request.caller.actor, id, form),
        done="The order is paid.",
    )


OFFERS = adjust, pay_from_credit
