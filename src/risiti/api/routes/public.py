"""Routes that need no API key."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.datastructures import URL
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from risiti.api.params import TheEngine
from risiti.features.payments import poll

router = APIRouter(tags=["Public"])

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


class ProbeResult(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def health() -> ProbeResult:
    """The process is up."""
    return ProbeResult()


@router.get("/readyz", responses={"5XX": {}})
async def readiness(engine: TheEngine) -> ProbeResult:
    """The database answers, and takes writes."""
    await engine.write_probe.check()
    return ProbeResult()


@router.get("/return/{connection}/{secret}/{payment_id}", include_in_schema=False)
async def payer_returns(engine: TheEngine, connection: str, secret: str, payment_id: str) -> Response:
    payment = await poll.payer_returns(engine, connection, secret, payment_id)
    if payment.return_url:
        shop = URL(payment.return_url)
        query = "&".join(filter(None, (shop.query, f"payment={payment.id}&status={payment.status}")))
        return RedirectResponse(shop.replace(query=query), 303, _PRIVATE)
    if payment.has_money:
        return PlainTextResponse("Thank you. Your payment has been received.", headers=_PRIVATE)
    said = payment.failure["message"] if payment.failure else "Your payment has not been confirmed yet."
    return PlainTextResponse(said, headers=_PRIVATE)
