from typing import Annotated

from fastapi import Response

from risiti.api.params import (
    Filter,
    StepwiseEngine,
    TheCaller,
    TheEngine,
    TheKey,
    TheTimeline,
    filtered_by,
    router_for,
)
from risiti.books.model import Found, PaymentStatus
from risiti.books.views import PaymentView
from risiti.features.payments import payments, poll
from risiti.features.payments.start import NewPayment, start_payment
from risiti.features.reports.timeline import Step
from risiti.infra.db import Page, Paging

router = router_for("Payments")


def mark_found(response: Response, found: Found) -> None:
    response.status_code = 200 if found == "same_reference" else 201
    if found == "same_key":
        response.headers["Idempotent-Replayed"] = "true"


@router.post("/payments", status_code=201, responses={200: {"model": PaymentView}})
async def create_payment(
    engine: StepwiseEngine, caller: TheCaller, keyed: TheKey, form: NewPayment, response: Response
) -> PaymentView:
    """Sends a prompt or opens a checkout. A payment that the provider refuses is still created, as `failed`."""
    payment, found = await start_payment(engine, caller, form, keyed)
    mark_found(response, found)
    return PaymentView.model_validate(payment)


@router.get("/payments")
async def list_payments(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
    reference: Filter = None,
    provider_reference: Filter = None,
    status: PaymentStatus | None = None,
) -> Page[PaymentView]:
    return await payments.find(engine.db, caller.tenant.id, paging, reference, status, provider_reference)


@router.get("/payments/{id}")
async def get_payment(engine: TheEngine, caller: TheCaller, id: str) -> PaymentView:
    return PaymentView.model_validate(await payments.get(engine.db, caller.tenant.id, id))


@router.get("/payments/{id}/timeline")
async def get_payment_timeline(steps: TheTimeline) -> Page[Step]:
    return steps


@router.post("/payments/{id}/cancel")
async def cancel_payment(engine: TheEngine, caller: TheCaller, id: str) -> PaymentView:
    """Frees the order for another payment. If the payer pays all the same, that money is booked."""
    return await payments.cancel(engine.books, caller.actor, id)


@router.post("/payments/{id}/refresh")
async def refresh_payment(engine: StepwiseEngine, caller: TheCaller, id: str) -> PaymentView:
    """Asks the provider now."""
    payment = await payments.get(engine.db, caller.tenant.id, id)
    connection = await engine.connections.get(caller.tenant, payment.connection_id)
    return PaymentView.model_validate(await poll.refresh(engine, connection, payment))
