from typing import Annotated

from fastapi import Response

from risiti.api.dry_runs import TheCorrector
from risiti.api.params import TheCaller, TheEngine, TheKey, filtered_by, router_for
from risiti.api.routes.payments import mark_found
from risiti.features.balances import asking, entered, standing
from risiti.features.balances.entered import BalanceAdjustmentView, NewBalanceAdjustment, NewOpening, NewReading
from risiti.features.balances.standing import BalanceView
from risiti.features.corrections.effects import Effect
from risiti.infra.db import Page, Paging

router = router_for("Balances")


@router.get("/connections/{id}/balance")
async def get_balance(engine: TheEngine, caller: TheCaller, id: str) -> BalanceView:
    """What the provider holds by the books, beside its own latest figure. It does not call the provider."""
    return await standing.view(engine.db, caller.tenant.id, id)


@router.post("/connections/{id}/balance/refresh")
async def refresh_balance(engine: TheEngine, caller: TheCaller, id: str) -> BalanceView:
    """Asks the provider now. M-Pesa answers a few seconds later, so get the balance again."""
    return await asking.on_demand(engine, caller, id)


@router.post("/connections/{id}/balance/readings")
async def enter_balance(engine: TheEngine, caller: TheCaller, id: str, form: NewReading) -> BalanceView:
    """A figure from the provider's dashboard. The first reading of a currency is also its opening."""
    return await entered.enter_reading(engine, caller.actor, id, form)


@router.post("/connections/{id}/balance/opening")
async def set_opening_balance(run: TheCorrector, caller: TheCaller, id: str, form: NewOpening) -> BalanceView | Effect:
    """Replaces the reading that the books start from."""
    return await run(lambda engine: entered.set_opening(engine, caller.actor, id, form))


@router.post(
    "/connections/{id}/balance/adjustments", status_code=201, responses={200: {"model": BalanceAdjustmentView | Effect}}
)
async def adjust_balance(
    run: TheCorrector, caller: TheCaller, keyed: TheKey, id: str, form: NewBalanceAdjustment, response: Response
) -> BalanceAdjustmentView | Effect:
    """Books what the provider took or gave and never reported, such as its fees."""
    result = await run(lambda engine: entered.adjust(engine, caller.actor, id, form, keyed))
    if isinstance(result, Effect):
        return result
    mark_found(response, "new" if result[1] else "same_key")
    return result[0]


@router.get("/balance-adjustments")
async def list_balance_adjustments(
    engine: TheEngine, caller: TheCaller, paging: Annotated[Paging, filtered_by("connection")]
) -> Page[BalanceAdjustmentView]:
    return await entered.adjustments(engine.db, caller.tenant.id, paging)
