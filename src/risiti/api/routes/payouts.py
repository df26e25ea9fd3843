from typing import Annotated

from fastapi import Depends, Response

from risiti.api.params import (
    Filter,
    StepwiseEngine,
    TheCaller,
    TheEngine,
    TheKey,
    TheSlice,
    TheTimeline,
    filtered_by,
    router_for,
)
from risiti.api.routes.payments import mark_found
from risiti.books.model import PayoutKind, PayoutStatus
from risiti.books.views import PayoutView
from risiti.features.payouts import cancelling, limits, otps, payouts, send
from risiti.features.payouts.start import NewPayout, NewRefund, start_payout, start_refund
from risiti.features.reports.timeline import Step
from risiti.infra.db import Page, Paging

router = router_for("Payouts")


async def _require_refund(engine: TheEngine, caller: TheCaller, id: str) -> None:
    await payouts.require_refund(engine.db, caller.tenant.id, id)


_OF_REFUND = [Depends(_require_refund)]


@router.post("/payouts", status_code=201, responses={200: {"model": PayoutView}})
async def create_payout(
    engine: TheEngine, caller: TheCaller, keyed: TheKey, form: NewPayout, response: Response
) -> PayoutView:
    """Reserves the amount and answers at once. The outbox sends it."""
    payout, found = await start_payout(engine, caller, form, keyed)
    mark_found(response, found)
    return PayoutView.model_validate(payout)


@router.post("/refunds", status_code=201, responses={200: {"model": PayoutView}})
async def create_refund(
    engine: TheEngine, caller: TheCaller, keyed: TheKey, form: NewRefund, response: Response
) -> PayoutView:
    """A refund is a payout back to the payer, with the same states and actions."""
    payout, found = await start_refund(engine, caller, form, keyed)
    mark_found(response, found)
    return PayoutView.model_validate(payout)


@router.get("/payouts")
async def list_payouts(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
    kind: PayoutKind | None = None,
    status: PayoutStatus | None = None,
    reference: Filter = None,
) -> Page[PayoutView]:
    return await payouts.find(engine.db, caller.tenant.id, paging, kind, status, reference)


@router.get("/refunds")
async def list_refunds(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
    status: PayoutStatus | None = None,
    reference: Filter = None,
    receipt: Filter = None,
) -> Page[PayoutView]:
    return await payouts.find(engine.db, caller.tenant.id, paging, "refund", status, reference, receipt)


@router.get("/payouts/{id}")
@router.get("/refunds/{id}", name="get_refund", dependencies=_OF_REFUND)
async def get_payout(engine: TheEngine, caller: TheCaller, id: str) -> PayoutView:
    return PayoutView.model_validate(await payouts.get(engine.db, caller.tenant.id, id))


@router.get("/payouts/{id}/timeline")
@router.get("/refunds/{id}/timeline", name="get_refund_timeline", dependencies=_OF_REFUND)
async def get_payout_timeline(steps: TheTimeline) -> Page[Step]:
    return steps


@router.post("/payouts/{id}/otp")
@router.post("/refunds/{id}/otp", name="submit_refund_otp", dependencies=_OF_REFUND)
async def submit_otp(engine: TheEngine, caller: TheCaller, id: str, form: otps.OneTimePassword) -> PayoutView:
    return PayoutView.model_validate(await otps.submit(engine, caller, id, form.otp))


@router.post("/payouts/{id}/resend-otp")
@router.post("/refunds/{id}/resend-otp", name="resend_refund_otp", dependencies=_OF_REFUND)
async def resend_otp(engine: TheEngine, caller: TheCaller, id: str) -> PayoutView:
    """Has the provider send the one-time password again."""
    return PayoutView.model_validate(await otps.resend(engine, caller, id))


@router.post("/payouts/{id}/refresh")
@router.post("/refunds/{id}/refresh", name="refresh_refund", dependencies=_OF_REFUND)
async def refresh_payout(engine: StepwiseEngine, caller: TheCaller, id: str) -> PayoutView:
    """Asks the provider now."""
    return PayoutView.model_validate(await send.refresh(engine, caller, id))


@router.post("/payouts/{id}/cancel")
@router.post("/refunds/{id}/cancel", name="cancel_refund", dependencies=_OF_REFUND)
async def cancel_payout(
    engine: TheEngine, caller: TheCaller, id: str, form: cancelling.Cancellation | None = None
) -> PayoutView:
    """Only while no request has left, or while it waits for its one-time password."""
    return PayoutView.model_validate(await cancelling.cancel(engine, caller, id, form or cancelling.Cancellation()))


@router.get("/limits")
async def list_limits(engine: TheEngine, caller: TheCaller, part: TheSlice) -> Page[limits.Limit]:
    return part.of(await limits.every(engine.db, caller.tenant.id))


@router.post("/limits")
async def set_limit(engine: TheEngine, caller: TheCaller, form: limits.Limit) -> limits.Limit:
    """Sets or lowers the limits on money out in one currency."""
    return await limits.put(engine.db, caller, form, engine.clock.now())
