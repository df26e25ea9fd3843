from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from risiti import __version__
from risiti.api import problems
from risiti.api.admission import Admission
from risiti.api.routes import (
    attention,
    balances,
    bills,
    connections,
    corrections,
    customers,
    destinations,
    docs,
    events,
    imports,
    journal,
    keys,
    login_audits,
    messages,
    metrics,
    mikrotik,
    orders,
    payments,
    payouts,
    paypage,
    public,
    radius,
    receipts,
    reconcile,
    reports,
    reviews,
    samples,
    settlements,
    statements,
    subscribers,
    subscriptions,
    trials,
    virtual_accounts,
    walled_garden,
)
from risiti.api.shedding import Shedding
from risiti.api.uploads import UploadLimit
from risiti.console import app as console
from risiti.engine import Engine

# In the order of the API's reference.
_ROUTES = (
    payments,
    orders,
    customers,
    virtual_accounts,
    receipts,
    journal,
    reviews,
    attention,
    corrections,
    payouts,
    destinations,
    settlements,
    events,
    samples,
    connections,
    trials,
    balances,
    reconcile,
    statements,
    subscribers,  # Its export has a fixed path, which must come before the others' pattern.
    imports,
    reports,
    bills,
    subscriptions,
    radius,
    login_audits,
    mikrotik,
    walled_garden,
    messages,
    paypage,
    keys,
    public,
    metrics,
    docs,
)
ROUTES = [route for module in _ROUTES for route in module.router.routes]
_UPLOADS = statements.UPLOADS | imports.UPLOADS


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        from risiti.api.openapi import document  # Here, since it defines models that no other request needs.

        self.openapi_schema = self.openapi_schema or document.build(self)
        return self.openapi_schema


@cache
def create_api() -> FastAPI:
    api = _Api(
        title="Risiti",
        version=__version__,
        description="Every POST takes an `Idempotency-Key` header, which makes it safe to repeat.",
        docs_url=None,  # It would load its script from another site.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    problems.install(api)
    for module in _ROUTES:
        api.include_router(module.router)
    return api


def create_app(engine: Engine) -> ASGIApp:
    uploads = _UPLOADS | console.uploads()
    admitted = Admission(console.mount(create_api()), engine, ROUTES, uploads)
    return Shedding(UploadLimit(admitted, uploads), engine)
