from risiti.api.params import Filter, TheCaller, TheEngine, ThePage, TheSlice, router_for
from risiti.app import handlers
from risiti.common.fields import not_among
from risiti.errors import Invalid
from risiti.features.webhooks import deliveries, endpoints
from risiti.features.webhooks.endpoints import EndpointChange, EndpointView, IssuedEndpoint, NewEndpoint
from risiti.infra.db import Page
from risiti.outbox import events, jobs
from risiti.outbox.event_types import EventType
from risiti.outbox.events import EventView
from risiti.outbox.jobs import JobView

router = router_for("Events")


@router.post("/endpoints", status_code=201)
async def create_endpoint(engine: TheEngine, caller: TheCaller, form: NewEndpoint) -> IssuedEndpoint:
    return await endpoints.create(engine, caller, form)


@router.get("/endpoints")
async def list_endpoints(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[EndpointView]:
    return await endpoints.find(engine.db, caller.tenant.id, paging)


@router.get("/endpoints/{id}")
async def get_endpoint(engine: TheEngine, caller: TheCaller, id: str) -> EndpointView:
    return await endpoints.get(engine.db, caller.tenant.id, id)


@router.patch("/endpoints/{id}")
async def change_endpoint(engine: TheEngine, caller: TheCaller, id: str, form: EndpointChange) -> EndpointView:
    return await endpoints.change(engine, caller, id, form)


@router.post("/endpoints/{id}/rotate")
async def rotate_endpoint_secret(engine: TheEngine, caller: TheCaller, id: str) -> IssuedEndpoint:
    """For 24 hours, deliveries are signed with the old secret too."""
    return await endpoints.rotate(engine, caller, id)


@router.get("/endpoints/{id}/deliveries")
async def list_deliveries(
    engine: TheEngine, caller: TheCaller, id: str, part: TheSlice
) -> Page[deliveries.DeliveryView]:
    """The latest 20, each with the endpoint's answers."""
    return part.of(await deliveries.recent(engine.db, caller.tenant.id, id))


@router.get("/events")
async def list_events(
    engine: TheEngine, caller: TheCaller, paging: ThePage, type: EventType | None = None, subject: Filter = None
) -> Page[EventView]:
    return await events.find(engine.db, caller.tenant.id, paging, type, subject)


@router.get("/events/{id}")
async def get_event(engine: TheEngine, caller: TheCaller, id: str) -> EventView:
    return await events.get(engine.db, caller.tenant.id, id)


@router.post("/events/{id}/replay")
async def replay_event(engine: TheEngine, caller: TheCaller, id: str) -> Page[JobView]:
    return Page(data=await endpoints.replay_event(engine, caller, id), next_cursor=None)


@router.get("/jobs")
async def list_jobs(
    engine: TheEngine,
    caller: TheCaller,
    paging: ThePage,
    status: jobs.Status | None = None,
    kind: Filter = None,
    subject: Filter = None,
) -> Page[JobView]:
    if kind and kind not in (kinds := handlers(engine)):
        raise Invalid("kind", not_among(kind, kinds, "a kind of job"))
    return await jobs.find(engine.db, caller.tenant.id, paging, status, kind, subject)


@router.get("/jobs/{id}")
async def get_job(engine: TheEngine, caller: TheCaller, id: str) -> JobView:
    return await jobs.get(engine.db, caller.tenant.id, id)


@router.post("/jobs/{id}/replay")
async def replay_job(engine: TheEngine, caller: TheCaller, id: str) -> JobView:
    """Runs a dead or waiting job now."""
    return await jobs.replay(engine.db, caller.actor, id, engine.clock.now())
