from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.webhooks import endpoints
from risiti.features.webhooks.endpoints import EndpointChange, NewEndpoint

router = Router()

_PATH = "/console/setup/endpoints"
_FORM = ModelForm(NewEndpoint, Input("url"), Input("types", "Events", "Such as order.paid. Leave it empty for all."))


def _shown_once(request: ConsoleRequest, secret: str, more: str = "") -> Response:
    advice = f"Your program checks each webhook's signature with it. Copy it now, since it is not shown again. {more}"
    return request.render("setup/secret.html", title="The endpoint's secret", secret=secret, advice=advice)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    page = await endpoints.find(request.db, request.tenant.id, request.paging)
    return request.render("setup/endpoints.html", page=page, form=_FORM)


@router.action(_PATH, "owner")
async def create(request: ConsoleRequest) -> Response:
    return _shown_once(request, (await endpoints.create(request.engine, request.caller, _FORM.parse(request))).secret)


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    endpoint = await endpoints.get(request.db, request.tenant.id, id)
    return request.render("setup/endpoint.html", form=_FORM, stored=endpoint.model_dump())


@router.action(_PATH + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    stored = (await endpoints.get(request.db, request.tenant.id, id)).model_dump()
    await endpoints.change(request.engine, request.caller, id, _FORM.parse_edit(request, EndpointChange, stored))
    return request.done("Saved.", _PATH)


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    await endpoints.change(request.engine, request.caller, id, EndpointChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")


@router.action(_PATH + "/{id}/rotate", "owner")
async def rotate(request: ConsoleRequest, id: str) -> Response:
    issued = await endpoints.rotate(request.engine, request.caller, id)
    return _shown_once(request, issued.secret, "For one more day, webhooks bear the old signature too.")
