from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.webhooks import endpoints
from risiti.features.webhooks.endpoints import EndpointChange, NewEndpoint

router = Router()

_PATH = "/console/setup/endpoints"
_FORM = ModelForm(NewEndpoint, {"url": "URL", "types": ("Events", "Such as order.paid. Leave it empty for all.")})


def _shown_once(visit: Visit, secret: str, more: str = "") -> Response:
    advice = f"Your program checks each webhook's signature with it. Copy it now, since it is not shown again. {more}"
    return visit.render("setup/secret.html", title="The endpoint's secret", secret=secret, advice=advice)


@router.page(_PATH, "owner")
async def listing(visit: Visit) -> Response:
    page = await endpoints.find(visit.db, visit.tenant.id, visit.paging)
    return visit.render("setup/endpoints.html", page=page, form=_FORM)


@router.action(_PATH, "owner")
async def create(visit: Visit) -> Response:
    return _shown_once(visit, (await endpoints.create(visit.engine, visit.caller, _FORM.parse(visit))).secret)


@router.page(_PATH + "/{id}", "owner")
async def show(visit: Visit, id: str) -> Response:
    endpoint = await endpoints.get(visit.db, visit.tenant.id, id)
    return visit.render("setup/endpoint.html", form=_FORM, stored=endpoint.model_dump())


@router.action(_PATH + "/{id}", "owner")
async def change(visit: Visit, id: str) -> Response:
    await endpoints.get(visit.db, visit.tenant.id, id)
    await endpoints.change(visit.engine, visit.caller, id, parse(EndpointChange, _FORM.values(visit, editing=True)))
    return visit.done("Saved.", _PATH)


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(visit: Visit, id: str) -> Response:
    await endpoints.change(visit.engine, visit.caller, id, EndpointChange(enabled=bool(visit.text("enabled"))))
    return visit.done("Saved.")


@router.action(_PATH + "/{id}/rotate", "owner")
async def rotate(visit: Visit, id: str) -> Response:
    issued = await endpoints.rotate(visit.engine, visit.caller, id)
    return _shown_once(visit, issued.secret, "For one more day, webhooks bear the old signature too.")
