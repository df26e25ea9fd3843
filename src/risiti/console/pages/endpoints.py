from starlette.responses import Response

from risiti.console import attention, confirming, labels, questions
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict
from risiti.features.webhooks import deliveries, endpoints, samples
from risiti.features.webhooks.endpoints import EndpointChange, NewEndpoint
from risiti.outbox.event_types import EVENT_TYPES

router = Router()

_PATH = "/console/setup/endpoints"
_NAMES = {each: labels.from_name(each) for each in (samples.PING, *EVENT_TYPES)}
_FORM = ModelForm(
    NewEndpoint,
    Input("url"),
    Folded(
        Input("types", "Events", "Tick none to get them all.", options={each: _NAMES[each] for each in EVENT_TYPES}),
        title="Choose its events",
    ),
)


def _test_form(request: ConsoleRequest) -> ModelForm[samples.NewSample]:
    options = {each: _NAMES[each] for each in samples.types_for(request.tenant)} | {samples.PING: "An empty test"}
    return ModelForm(samples.NewSample, Input("type", "Event", options=options))


def _shown_once(request: ConsoleRequest, secret: str, more: str = "") -> Response:
    advice = f"Your program checks each webhook's signature with it. Copy it now, since it is not shown again. {more}"
    return request.render("setup/secret.html", title="The endpoint's secret", secret=secret, advice=advice)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    page = await endpoints.find(request.db, request.tenant.id, request.paging)
    return request.render("setup/endpoints.html", page=page, needs=await attention.needs(request), form=_FORM)


@router.action(_PATH, "owner")
async def create(request: ConsoleRequest) -> Response:
    return _shown_once(request, (await endpoints.create(request.engine, request.caller, _FORM.parse(request))).secret)


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/endpoint.html",
        needs=await attention.needs(request),
        form=_FORM,
        test_form=_test_form(request),
        stored=(await endpoints.get(request.db, request.tenant.id, id)).model_dump(),
        deliveries=await deliveries.recent(request.db, request.tenant.id, id),
    )


@router.action(_PATH + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    stored = (await endpoints.get(request.db, request.tenant.id, id)).model_dump()
    await endpoints.change(request.engine, request.caller, id, _FORM.parse_edit(request, EndpointChange, stored))
    return request.done("Saved.", _PATH)


@router.action(_PATH + "/{id}/test", "owner")
async def send_test(request: ConsoleRequest, id: str) -> Response:
    sent = await samples.send(request.engine, request.tenant, id, _test_form(request).parse(request))
    if not sent.ok:
        raise Conflict(f"Your program did not accept the test event: {sent.note}.")
    return request.done(f"Your program accepted the test event: {sent.note}.")


@router.action(_PATH + "/{id}/resend", "owner")
async def resend(request: ConsoleRequest, id: str) -> Response:
    await deliveries.resend(request.engine, request.caller, id, request.text("delivery"))
    return request.done("It is being sent again.")


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    if not request.text("enabled"):
        await confirming.ask(request, await questions.disable_endpoint(request, id))
    await endpoints.change(request.engine, request.caller, id, EndpointChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")


@router.action(_PATH + "/{id}/rotate", "owner")
async def rotate(request: ConsoleRequest, id: str) -> Response:
    await confirming.ask(request, await questions.replace_secret(request, id))
    issued = await endpoints.rotate(request.engine, request.caller, id)
    return _shown_once(request, issued.secret, "For one more day, webhooks bear the old signature too.")
