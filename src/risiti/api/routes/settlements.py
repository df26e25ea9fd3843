from typing import Annotated

from risiti.api.dry_runs import TheCorrector
from risiti.api.params import TheCaller, TheEngine, TheKey, TheSlice, filtered_by, router_for
from risiti.books.model import SettlementKind, Standing
from risiti.books.views import ReceiptView, SettlementView
from risiti.features.corrections.effects import Effect
from risiti.features.settlements import decisions, postings, settlements
from risiti.features.settlements.decisions import AllArrived, Counted, MarkSettled, Match, NewSettlement, Reason, Remark
from risiti.infra.db import Page, Paging

router = router_for("Settlements")


@router.get("/settlements")
async def list_settlements(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection")],
    status: Standing | None = None,
    kind: SettlementKind | None = None,
) -> Page[SettlementView]:
    """Top-ups are among them."""
    return await settlements.find(engine.db, caller.tenant.id, paging, status, kind)


@router.post("/settlements", status_code=201)
async def create_settlement(engine: TheEngine, caller: TheCaller, keyed: TheKey, form: NewSettlement) -> SettlementView:
    """Books a settlement or a top-up that its provider has not reported. It sends no money."""
    return await decisions.enter(engine.books, caller.actor, form, keyed)


@router.post("/settlements/confirm-all")
async def confirm_all_settlements(engine: TheEngine, caller: TheCaller, form: AllArrived | None = None) -> Counted:
    """Says that all in transit have arrived, in a bank account that is not connected."""
    return await decisions.confirm_all(engine.books, caller.actor, form or AllArrived())


@router.post("/settlements/mark-settled")
async def mark_payments_settled(engine: TheEngine, caller: TheCaller, form: MarkSettled) -> Counted:
    """Says that a connection's payments before a time need no settlement, so they are not overdue. It books nothing."""
    return await decisions.mark_settled(engine.books, caller.actor, form)


@router.get("/settlements/{id}")
async def get_settlement(engine: TheEngine, caller: TheCaller, id: str) -> SettlementView:
    return await settlements.get(engine.db, caller.tenant.id, id)


@router.get("/settlements/{id}/receipts")
async def list_settled_receipts(
    engine: TheEngine,
    caller: TheCaller,
    id: str,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
) -> Page[ReceiptView]:
    """The payments that it covered, and the refunds and chargebacks that it took from them."""
    return await settlements.receipts(engine.db, caller.tenant.id, id, paging)


@router.get("/settlements/{id}/candidates")
async def list_candidates(engine: TheEngine, caller: TheCaller, id: str, part: TheSlice) -> Page[postings.Candidate]:
    """The bank's postings that it could be matched with, likeliest first."""
    return part.of(await postings.candidates(engine.db, caller.tenant.id, id))


@router.post("/settlements/{id}/match")
async def match_settlement(run: TheCorrector, caller: TheCaller, id: str, form: Match) -> SettlementView | Effect:
    """Says that a bank's credit is this settlement, or that a debit is this top-up."""
    return await run(lambda engine: decisions.match(engine.books, caller.actor, id, form))


@router.post("/settlements/{id}/confirm")
async def confirm_settlement(
    engine: TheEngine, caller: TheCaller, id: str, form: Remark | None = None
) -> SettlementView:
    """Says that it arrived in a bank account that is not connected or, for a top-up, that it left one."""
    return await decisions.confirm(engine.books, caller.actor, id, form or Remark())


@router.post("/settlements/{id}/unmatch")
async def unmatch_settlement(
    engine: TheEngine, caller: TheCaller, id: str, form: Remark | None = None
) -> SettlementView:
    """Undoes its matches and any confirmation, so that all of it is in transit again."""
    return await decisions.unmatch(engine.books, caller.actor, id, form or Remark())


@router.post("/settlements/{id}/accept")
async def accept_settlement(engine: TheEngine, caller: TheCaller, id: str, form: Reason) -> SettlementView:
    """Accepts one that does not add up, and books what it is short by as a fee."""
    return await decisions.accept(engine.books, caller.actor, id, form)


@router.post("/settlements/{id}/reopen")
async def reopen_settlement(
    engine: TheEngine, caller: TheCaller, id: str, form: Remark | None = None
) -> SettlementView:
    """Undoes `accept`."""
    return await decisions.reopen(engine.books, caller.actor, id, form or Remark())


@router.post("/settlements/{id}/void")
async def void_settlement(engine: TheEngine, caller: TheCaller, id: str, form: Reason) -> SettlementView:
    """Undoes one that was entered by mistake."""
    return await decisions.void(engine.books, caller.actor, id, form)
