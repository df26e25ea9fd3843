from dataclasses import replace

from starlette.responses import Response

from risiti.books.views import ReviewView
from risiti.common.money import Money
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.reports import journal, lists
from risiti.features.reviews import reviews, suggestions

router = Router()

_CARDS_A_PAGE = 10


@router.page("/console/reviews", "viewer")
async def queue(visit: Visit) -> Response:
    if visit.query.get("status") == "resolved":
        page = await reviews.find(visit.db, visit.tenant.id, visit.paging, "resolved", None)
        names = await visit.names(
            *(word for each in page.data for word in f"{each.resolution} {each.resolved_by}".split())
        )
        return visit.render("reviews_resolved.html", page=page, names=names)
    page = await lists.open_reviews(visit.db, visit.tenant.id, replace(visit.paging, limit=_CARDS_A_PAGE))
    return visit.render("reviews.html", page=page, cards=[await _card(visit, each) for each in page.data])


@router.page("/console/reviews/{id}", "viewer")
async def one_review(visit: Visit, id: str) -> Response:
    review = await reviews.get(visit.db, visit.tenant.id, id)
    return visit.render("review.html", card=await _card(visit, review))


async def _card(visit: Visit, review: ReviewView) -> dict[str, object]:
    may_decide = review.status == "open" and visit.may("owner" if review.payout else "clerk")
    actions = reviews.actions(review) if may_decide else ()
    receipt = await journal.receipt(visit.db, visit.tenant.id, review.receipt) if review.receipt else None
    likely = (
        await suggestions.for_receipt(visit.db, visit.tenant, receipt.id) if receipt and "assign" in actions else []
    )
    return {"review": review, "receipt": receipt, "actions": actions, "suggestions": likely}


@router.action("/console/reviews/{id}/resolve", "clerk")
async def resolve(visit: Visit, id: str) -> Response:
    await reviews.get(visit.db, visit.tenant.id, id)
    form = visit.parse(reviews.Resolution)
    review = await reviews.resolve(visit.engine.books, visit.caller.actor, id, form, payouts=visit.caller.payouts)
    if form.action != "assign" or not (review.amount_minor and review.currency):
        return visit.done("That review is closed.")
    owner = (review.resolution or "").rpartition(" ")[2]
    name = (await visit.names(owner))[owner]
    return visit.done(f"{Money(review.amount_minor, review.currency)} is assigned to {name}.")
