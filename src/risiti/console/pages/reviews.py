from dataclasses import replace

from starlette.responses import Response

from risiti.books.views import ReviewView
from risiti.common.money import Money
from risiti.console.corrections.receipts import OWNER_INPUTS
from risiti.console.inputs import Input
from risiti.console.model_form import Group, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import journal, lists
from risiti.features.reviews import reviews, suggestions

router = Router()

_CARDS_A_PAGE = 10
_ACTION = Input("action", kind="hidden")
_BUTTON = ModelForm(reviews.Resolution, _ACTION)
# The decisions that ask for more than a click.
_FORMS = {
    "assign": ModelForm(
        reviews.Resolution,
        _ACTION,
        Group("columns", *OWNER_INPUTS),
        Input("remember_payer", "Give this payer's later unmatched money to the same customer"),
    ),
    "paid": ModelForm(reviews.Resolution, _ACTION, Input("mpesa_code", "M-Pesa code on the statement")),
}


@router.page("/console/reviews", "viewer")
async def queue(request: ConsoleRequest) -> Response:
    if request.query.get("status") == "resolved":
        page = await reviews.find(request.db, request.tenant.id, request.paging, "resolved", None)
        names = await request.names(
            *(word for each in page.data for word in f"{each.resolution} {each.resolved_by}".split())
        )
        return request.render("reviews_resolved.html", page=page, names=names)
    page = await lists.open_reviews(request.db, request.tenant.id, replace(request.paging, limit=_CARDS_A_PAGE))
    return request.render("reviews.html", page=page, cards=[await _card(request, each) for each in page.data])


@router.page("/console/reviews/{id}", "viewer")
async def one_review(request: ConsoleRequest, id: str) -> Response:
    review = await reviews.get(request.db, request.tenant.id, id)
    return request.render("review.html", card=await _card(request, review))


async def _card(request: ConsoleRequest, review: ReviewView) -> dict[str, object]:
    may_decide = review.status == "open" and request.may("owner" if review.payout else "clerk")
    actions = reviews.actions(review) if may_decide else ()
    receipt = await journal.receipt(request.db, request.tenant.id, review.receipt) if review.receipt else None
    likely = (
        await suggestions.for_receipt(request.db, request.tenant, receipt.id) if receipt and "assign" in actions else []
    )
    return {"review": review, "receipt": receipt, "actions": actions, "suggestions": likely, "forms": _FORMS}


@router.action("/console/reviews/{id}/resolve", "clerk")
async def resolve(request: ConsoleRequest, id: str) -> Response:
    await reviews.get(request.db, request.tenant.id, id)
    form = _FORMS.get(request.text("action"), _BUTTON).parse(request)
    review = await reviews.resolve(request.engine.books, request.caller.actor, id, form, payouts=request.caller.payouts)
    if form.action != "assign" or not (review.amount_minor and review.currency):
        return request.done("That review is closed.")
    owner = (review.resolution or "").rpartition(" ")[2]
    name = (await request.names(owner))[owner]
    return request.done(f"{Money(review.amount_minor, review.currency)} is assigned to {name}.")
