from typing import Literal

from risiti.api.params import TheCaller, TheEngine, ThePage, router_for
from risiti.books import reviews
from risiti.books.model import ReviewKind
from risiti.books.reviews import Assignment, Resolution
from risiti.books.views import ReceiptView, ReviewView
from risiti.db import Page

router = router_for("Reviews")


@router.get("/reviews")
async def list_reviews(
    engine: TheEngine,
    caller: TheCaller,
    paging: ThePage,
    status: Literal["open", "resolved"] | None = None,
    kind: ReviewKind | None = None,
) -> Page[ReviewView]:
    return await reviews.find(engine.db, caller.tenant.id, paging, status, kind)


@router.get("/reviews/{id}")
async def get_review(engine: TheEngine, caller: TheCaller, id: str) -> ReviewView:
    return await reviews.get(engine.db, caller.tenant.id, id)


@router.post("/reviews/{id}/resolve")
async def resolve_review(engine: TheEngine, caller: TheCaller, id: str, form: Resolution) -> ReviewView:
    return await reviews.resolve(engine.books, caller.actor, id, form)


@router.post("/receipts/{id}/assign")
async def assign_receipt(engine: TheEngine, caller: TheCaller, id: str, form: Assignment) -> ReceiptView:
    """Moves all of a receipt's money to another customer or order."""
    return await reviews.reassign(engine.books, caller.actor, id, form)
