from typing import Annotated

from fastapi import Response

from risiti.api import permissions
from risiti.api.dry_runs import TheCorrector
from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    TheKey,
    ThePage,
    filtered_by,
    router_for,
)
from risiti.api.routes.payments import mark_found
from risiti.features.corrections.effects import Effect
from risiti.features.subscriptions import adjustments, cutoffs, plans, quiet, subscriptions
from risiti.features.subscriptions.adjustments import AdjustmentView, NewAdjustment
from risiti.features.subscriptions.cutoffs import Confirmation, Cutoffs, Pause
from risiti.features.subscriptions.model import Plan, Status, SubscriptionView
from risiti.features.subscriptions.plans import NewPlan, PlanChange
from risiti.features.subscriptions.quiet import Quiet
from risiti.features.subscriptions.subscriptions import Extension, NewEnd, NewSubscription, SubscriptionChange
from risiti.infra.db import Page, Paging

router = router_for("Subscriptions")


@router.post("/plans", status_code=201)
async def create_plan(engine: TheEngine, caller: TheCaller, form: NewPlan) -> Plan:
    return await plans.create(engine.db, caller.actor, form, engine.clock.now())


@router.get("/plans")
async def list_plans(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[Plan]:
    return await plans.find(engine.db, caller.tenant.id, paging)


@router.get("/plans/{id}")
async def get_plan(engine: TheEngine, caller: TheCaller, id: str) -> Plan:
    return await plans.get(engine.db, caller.tenant.id, id)


@router.patch("/plans/{id}")
async def change_plan(engine: TheEngine, caller: TheCaller, id: str, form: PlanChange) -> Plan:
    return await plans.change(engine.db, caller.actor, id, form, engine.clock.now())


@router.post("/subscriptions", status_code=201)
async def create_subscription(engine: TheEngine, caller: TheCaller, form: NewSubscription) -> SubscriptionView:
    """Credit that the customer already has buys periods at once."""
    permissions.check_fields(caller, form, "paid_until", "login")
    return await subscriptions.create(engine, caller.actor, form)


@router.get("/subscriptions")
async def list_subscriptions(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("customer")],
    status: Status | None = None,
    plan: Filter = None,
    login: Filter = None,
    restoring: bool | None = None,
    tag: Filter = None,
) -> Page[SubscriptionView]:
    return await subscriptions.find(
        engine.db, caller.tenant.id, paging, status=status, plan=plan, login=login, restoring=restoring, tag=tag
    )


@router.get("/subscriptions/cutoffs")
async def get_cutoffs(engine: TheEngine, caller: TheCaller) -> Cutoffs:
    """Whether an expiry shuts a login out, and how many people would go."""
    return await cutoffs.get(engine.db, caller.tenant.id, engine.clock.now())


@router.post("/subscriptions/cutoffs/confirm")
async def confirm_cutoffs(engine: TheEngine, caller: TheCaller, form: Confirmation | None = None) -> Cutoffs:
    """Cuts off those who are `waiting`, and from now on whoever expires."""
    return await cutoffs.confirm(engine.db, caller.actor, form or Confirmation(), engine.clock.now())


@router.post("/subscriptions/cutoffs/pause")
async def pause_cutoffs(engine: TheEngine, caller: TheCaller, form: Pause | None = None) -> Cutoffs:
    return await cutoffs.pause_now(engine.db, caller.actor, form or Pause(), engine.clock.now())


@router.get("/subscriptions/quiet")
async def get_quiet(engine: TheEngine, caller: TheCaller) -> Quiet:
    """How many imported subscribers get no texts yet."""
    return await quiet.get(engine.db, caller.tenant.id, engine.clock.now())


@router.post("/subscriptions/quiet/end")
async def end_quiet(engine: TheEngine, caller: TheCaller) -> Quiet:
    """They are texted from now on. Nothing that fell due before is sent."""
    return await quiet.end_now(engine.db, caller.actor, engine.clock.now())


@router.get("/subscriptions/{id}")
async def get_subscription(engine: TheEngine, caller: TheCaller, id: str) -> SubscriptionView:
    return await subscriptions.get(engine.db, caller.tenant.id, id)


@router.patch("/subscriptions/{id}")
async def change_subscription(
    run: TheCorrector, caller: TheCaller, id: str, form: SubscriptionChange
) -> SubscriptionView | Effect:
    return await run(lambda engine: subscriptions.change(engine, caller.actor, id, form))


@router.post("/subscriptions/{id}/extend")
async def extend_subscription(
    run: TheCorrector, caller: TheCaller, keyed: TheKey, id: str, form: Extension
) -> SubscriptionView | Effect:
    """Gives time for no money. The audit trail keeps who gave it, and why."""
    return await run(lambda engine: subscriptions.extend(engine, caller.actor, id, form, keyed))


@router.post("/subscriptions/{id}/set-end")
async def set_subscription_end(
    run: TheCorrector, caller: TheCaller, id: str, form: NewEnd
) -> SubscriptionView | Effect:
    """Time that was given or imported goes first. The value of any bought time that goes returns to the credit."""
    return await run(lambda engine: subscriptions.set_end(engine, caller.actor, id, form))


@router.post("/adjustments", status_code=201, responses={200: {"model": AdjustmentView | Effect}})
async def create_adjustment(
    run: TheCorrector, caller: TheCaller, keyed: TheKey, form: NewAdjustment, response: Response
) -> AdjustmentView | Effect:
    """Adds to a customer's credit or takes from it, with no money moving. Their subscriptions follow at once."""
    result = await run(lambda engine: adjustments.create(engine, caller.actor, form, keyed))
    if isinstance(result, Effect):
        return result
    adjustment, is_new = result
    mark_found(response, "new" if is_new else "same_key")
    return adjustment


@router.get("/adjustments")
async def list_adjustments(
    engine: TheEngine, caller: TheCaller, paging: Annotated[Paging, filtered_by("customer")]
) -> Page[AdjustmentView]:
    return await adjustments.find(engine.db, caller.tenant.id, paging)


@router.get("/adjustments/{id}")
async def get_adjustment(engine: TheEngine, caller: TheCaller, id: str) -> AdjustmentView:
    return await adjustments.get(engine.db, caller.tenant.id, id)
