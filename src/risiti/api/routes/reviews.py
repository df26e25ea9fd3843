from typing import Annotated, Literal

from fastapi import Response

from risiti.api.dry_runs import TheCorrector
from risiti.api.params import (
    TheCaller,
    TheEngine,
    TheKey,
    TheSlice,
    filtered_by,
    router_for,
)
from risiti.books.model import ReviewKind
from risiti.books.views import ReceiptView, ReviewView
from risiti.features.corrections.effects import Effect
from risiti.features.receipts import manual
from risiti.features.reviews import reviews, suggestions
from risiti.features.reviews.reviews import Resolution
from risiti.infra.db import Page, Paging

router = router_for("Reviews")


@router.get("/reviews")
async def list_reviews(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("customer")],
    status: Literal["open", "resolved"] | None = None,
    kind: ReviewKind | None = None,
) -> Page[ReviewView]:
    return await reviews.find(engine.db, caller.tenant.id, paging, status, kind)


@router.get("/reviews/{id}")
async def get_review(engine: TheEngine, caller: TheCaller, id: str) -> ReviewView:
    return await reviews.get(engine.db, caller.tenant.id, id)


@router.get("/reviews/{id}/suggestions")
async def suggest_customers(
    engine: TheEngine, caller: TheCaller, id: str, part: TheSlice
) -> Page[suggestions.Suggestion]:
    """Who may have meant this money, likeliest first."""
    review = await reviews.get(engine.db, caller.tenant.id, id)
    found = await suggestions.for_receipt(engine.db, caller.tenant, review.receipt) if review.receipt else []
    return part.of(found)


@router.post("/reviews/{id}/resolve")
async def resolve_review(run: TheCorrector, caller: TheCaller, id: str, form: Resolution) -> ReviewView | Effect:
    return await run(lambda engine: reviews.resolve(engine.books, caller.actor, id, form, payouts=caller.payouts))


@router.post("/receipts", status_code=201, responses={200: {"model": ReceiptView}})
async def create_receipt(
    engine: TheEngine, caller: TheCaller, keyed: TheKey, form: manual.ManualReceipt, response: Response
) -> ReceiptView:
    """Books cash, a bank deposit, or a wallet's payment by its code. A known code gives its receipt, with 200."""
    receipt, is_new = await manual.enter_receipt(engine, caller, form, keyed)
    response.status_code = 201 if is_new else 200
    return receipt
