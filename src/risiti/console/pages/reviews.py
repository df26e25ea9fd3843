from dataclasses import replace

from starlette.responses import Response

from risiti.books.views import ReviewView
from risiti.common.money import Money
from risiti.console import confirming, dates, labels, timeline
from risiti.console.confirming import Question
from risiti.console.corrections.receipts import OWNER_INPUTS
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, Group, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.engine import Engine
from risiti.features.reports import journal, lists
from risiti.features.reviews import reviews, suggestions
from risiti.rails.networks import NETWORKS

router = Router()

_CARDS_A_PAGE = 10
_ACTION = Input("action", kind="hidden")
_BRANDS = {each.brand: each.title for each in NETWORKS.values()}
_BUTTON = ModelForm(reviews.Resolution, _ACTION)
# The decisions that ask for more than a click.
_FORMS = {
    "assign": ModelForm(
        reviews.Resolution,
        _ACTION,
        Group("columns", *OWNER_INPUTS),
        Input("remember_payer", "Give this payer's later unmatched money to the same customer"),
    ),
    "paid": ModelForm(
        reviews.Resolution,
        _ACTION,
        Input("code", "Its code on the statement", "For a payout to a wallet."),
        Folded(Input("network", "Network", "Needed only if the provider pays several.", options=_BRANDS)),
    ),
}
# Each decision's question, and what it does that its effect on the books does not show.
_QUESTIONS: dict[reviews.Action, tuple[str, str]] = {
    "assign": ("Assign this money?", "A mistake can be put right from the receipt."),
    "confirm": ("Book this money?", "It counts on your word, so check the provider's statement first."),
    "same_money": ("Count it as the same money?", "The two reports count once."),
    "not_the_same": ("Count it as other money?", "Each of the two reports counts."),
    "paid": ("Mark the payout as paid?", "It is booked as sent, on your word."),
    "not_paid": ("Mark the payout as not paid?", "It fails. If it did leave, sending it again would pay twice."),
    "send": ("Send this payout?", "The money leaves, and cannot be called back. If it left before, this pays twice."),
    "cancel": ("Cancel this payout?", "It will not be sent."),
    "use_other_amount": ("Book the other amount?", "Everything ends as if that amount had been reported first."),
    "dismiss": ("Dismiss this review?", "It closes for good, and money that is not booked yet stays unbooked."),
}
_SET_ASIDE = "Set this money aside?", "If it proves to be a customer's, move it to them from the receipt."


@router.page("/console/reviews", "viewer")
async def queue(request: ConsoleRequest) -> Response:
    if request.query.get("status") == "resolved":
        page = await reviews.find(request.db, request.tenant.id, dates.paging(request), "resolved", None)
        return request.render("reviews_resolved.html", page=page, **await _decisions(request, page.data))
    page = await lists.open_reviews(request.db, request.tenant.id, replace(request.paging, limit=_CARDS_A_PAGE))
    return request.render("reviews.html", page=page, cards=[await _card(request, each) for each in page.data])


@router.page("/console/reviews/{id}", "viewer")
async def one_review(request: ConsoleRequest, id: str) -> Response:
    review = await reviews.get(request.db, request.tenant.id, id)
    return request.render("review.html", card=await _card(request, review), **await _decisions(request, [review]))


async def _decisions(request: ConsoleRequest, decided: list[ReviewView]) -> dict[str, object]:
    return {
        "names": await request.names(*timeline.ids_in([(each.resolution, each.resolved_by) for each in decided])),
        "reasons": await reviews.reasons(request.db, request.tenant.id, decided),
    }


async def _card(request: ConsoleRequest, review: ReviewView) -> dict[str, object]:
    may_decide = review.status == "open" and request.may("owner" if review.payout else "clerk")
    actions = reviews.actions(review) if may_decide else ()
    receipt = await journal.receipt(request.db, request.tenant.id, review.receipt) if review.receipt else None
    likely = (
        await suggestions.for_receipt(request.db, request.tenant, receipt.id) if receipt and "assign" in actions else []
    )
    return {"review": review, "receipt": receipt, "actions": actions, "suggestions": likely, "forms": _FORMS}


def _question(review: ReviewView, form: reviews.Resolution) -> Question:
    sets_aside = form.action == "dismiss" and review.kind in ("unmatched", "payment_held")
    title, said = _SET_ASIDE if sets_aside else _QUESTIONS[form.action]
    amount = review.amount_minor and review.currency and Money(review.amount_minor, review.currency)
    facts = ("Review", labels.REVIEWS.get(review.kind)), ("Amount", amount), ("Code", form.code)
    later = ["This payer's later unmatched money goes to the same customer."] if form.remember_payer else []
    return Question(title, "Confirm", [*later, said], facts)


@router.action("/console/reviews/{id}/resolve", "clerk")
async def resolve(request: ConsoleRequest, id: str) -> Response:
    review = await reviews.get(request.db, request.tenant.id, id)
    form = _FORMS.get(request.text("action"), _BUTTON).parse(request)

    async def decide(engine: Engine) -> None:
        await reviews.resolve(engine.books, request.caller.actor, id, form, payouts=request.caller.payouts)

    if reviews.actions(review) == ("dismiss",):  # There is nothing to choose, and nothing moves.
        await decide(request.engine)
    else:
        await confirming.make(request, _question(review, form), decide)
    review = await reviews.get(request.db, request.tenant.id, id)
    if form.action != "assign" or not (review.amount_minor and review.currency):
        return request.done("That review is closed.")
    owner = (review.resolution or "").rpartition(" ")[2]
    name = (await request.names(owner))[owner]
    return request.done(f"{Money(review.amount_minor, review.currency)} is assigned to {name}.")
