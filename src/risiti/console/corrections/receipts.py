"""Corrections of a receipt."""

from risiti.books.views import ReceiptView
from risiti.common.money import Money
from risiti.console.corrections.offers import REASON, Correction, Subject, offer
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.errors import Conflict
from risiti.features.receipts import corrections
from risiti.features.reports import journal
from risiti.features.reviews import reviews

OWNER_INPUTS = Input("customer", "Account number"), Input("order", "Or order reference")


async def _read(request: ConsoleRequest, id: str) -> tuple[ReceiptView, Subject]:
    receipt = await journal.receipt(request.db, request.tenant.id, id)
    name = f"Receipt {receipt.number or ''} for {Money(receipt.amount_minor, receipt.currency)}"
    return receipt, Subject(name, f"/console/receipts/{id}")


@offer("/console/receipts/{id}/correct", "clerk")
async def correct(request: ConsoleRequest, id: str) -> Correction[corrections.Correction]:
    receipt, subject = await _read(request, id)
    amount = Input("amount_minor", f"The right amount in {receipt.currency}")
    return Correction(
        title="Correct the amount",
        advice="Everything ends as if the right amount had been entered.",
        subject=subject,
        form=ModelForm(corrections.Correction, amount, REASON, currency=receipt.currency),
        make=lambda engine, form, _: corrections.correct_receipt(engine.books, request.caller.actor, id, form),
        done="The amount is corrected.",
    )


@offer("/console/receipts/{id}/reverse", "clerk")
async def reverse(request: ConsoleRequest, id: str) -> Correction[corrections.Reversal]:
    receipt, subject = await _read(request, id)
    amount = Input("amount_minor", f"Amount in {receipt.currency}", "Leave it empty if all of it went back.")
    through_provider = (
        Input("in_cash", "It was handed back in cash"),
        Folded(
            Input("same_as", "The same as receipt", "The id of money out that is booked already."),
            Input("separate", "It is separate from that money"),
            title="The provider has reported money out",
        ),
    )
    inputs = amount, REASON, *(through_provider if receipt.connection else ())
    return Correction(
        title="Book a reversal",
        advice="For money that has gone back outside Risiti. Nothing is sent. The payer owes any time that they used.",
        subject=subject,
        form=ModelForm(corrections.Reversal, *inputs, currency=receipt.currency),
        make=lambda engine, form, keyed: corrections.reverse_receipt(
            engine.books, request.caller.actor, id, form, keyed
        ),
        done="The reversal is booked.",
    )


@offer("/console/receipts/{id}/void", "clerk")
async def void(request: ConsoleRequest, id: str) -> Correction[corrections.Voiding]:
    _, subject = await _read(request, id)
    return Correction(
        title="Void the receipt",
        advice="For an entry that should never have been made. Whatever it did is undone.",
        subject=subject,
        form=ModelForm(corrections.Voiding, REASON),
        make=lambda engine, form, _: corrections.void_receipt(engine.books, request.caller.actor, id, form),
        done="The receipt is void.",
    )


@offer("/console/receipts/{id}/assign", "clerk")
async def move(request: ConsoleRequest, id: str) -> Correction[reviews.Assignment]:
    _, subject = await _read(request, id)
    whole = Folded(Input("reverse_order", "Move all of it, and reverse the order"), title="It has paid an order")
    return Correction(
        title="Move to another account",
        advice="Whoever had it by mistake loses what it bought, and owes nothing for that.",
        subject=subject,
        form=ModelForm(reviews.Assignment, *OWNER_INPUTS, REASON, whole),
        make=lambda engine, form, _: reviews.reassign(engine.books, request.caller.actor, id, form),
        done="The money has been moved.",
    )


@offer("/console/reviews/{id}/amount", "clerk")
async def choose_amount(request: ConsoleRequest, id: str) -> Correction[reviews.Resolution]:
    review = await reviews.get(request.db, request.tenant.id, id)
    if not (review.receipt and review.other_amount_minor):
        raise Conflict("That review has no amount to choose.")
    receipt, subject = await _read(request, review.receipt)
    amounts = {
        "dismiss": f"{Money(receipt.amount_minor, receipt.currency)}, as it is booked",
        "use_other_amount": f"{Money(review.other_amount_minor, receipt.currency)}, as the other report says",
    }
    return Correction(
        title="Choose the amount",
        advice="Check the provider's statement first. Your choice closes the review.",
        subject=subject,
        form=ModelForm(reviews.Resolution, Input("action", "The right amount", options=amounts, required=True), REASON),
        make=lambda engine, form, _: reviews.resolve(engine.books, request.caller.actor, id, form),
        done="The amount is chosen.",
    )


OFFERS = correct, reverse, void, move, choose_amount
