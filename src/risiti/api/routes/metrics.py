"""`GET /metrics`, for the operator's Prometheus."""

import hmac

from fastapi import APIRouter, HTTPException, Request, Response

from risiti.api.params import TheEngine
from risiti.errors import Unauthorized
from risiti.features.operations import metrics

router = APIRouter()


@router.get("/metrics", include_in_schema=False)
async def scrape(engine: TheEngine, request: Request) -> Response:
    if not (token := engine.settings.metrics_token):
        raise HTTPException(404, "Metrics are off until RISITI_METRICS_TOKEN is set")
    sent = request.headers.get("authorization", "").encode("latin-1")
    if not hmac.compare_digest(sent, f"Bearer {token.get_secret_value()}".encode()):
        raise Unauthorized("Send RISITI_METRICS_TOKEN as `Authorization: Bearer <token>`.")
    return Response(await metrics.exposition(engine.db, engine.clock.now()), media_type="text/plain; version=0.0.4")
