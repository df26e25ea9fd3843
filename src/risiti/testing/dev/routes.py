"""The controls under `/dev/`. Only `risiti dev` mounts them."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from risiti.api import problems
from risiti.errors import Forbidden
from risiti.testing.dev import clock, events, payers, plans
from risiti.testing.dev.tenants import DevTenant, NewDevTenant, Tenants
from risiti.testing.sandbox import strangers
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import Charge

router = APIRouter(prefix="/dev/tenants")


async def _tenants(request: Request) -> Any:
    return request.app.state.tenants


TheTenants = Annotated[Tenants, Depends(_tenants)]


async def _tenant(tenants: TheTenants, id: str) -> DevTenant:
    return tenants.get(id)


TheTenant = Annotated[DevTenant, Depends(_tenant)]


@router.post("", status_code=201)
async def create_tenant(tenants: TheTenants, form: NewDevTenant | None = None) -> dict[str, Any]:
    return (await tenants.create(form or NewDevTenant())).about()


@router.delete("/{id}", status_code=204)
async def delete_tenant(tenants: TheTenants, id: str) -> None:
    tenants.delete(id)


@router.post("/{id}/plan", status_code=204)
async def change_plan(tenant: TheTenant, form: plans.PlanChange) -> None:
    await plans.change(tenant.installation, form)


@router.post("/{id}/payer")
async def act_as_payer(tenant: TheTenant, form: payers.PayerAction) -> Charge:
    return await payers.act(tenant.installation, form)


@router.post("/{id}/deposit")
async def deposit(tenant: TheTenant, form: payers.Deposit) -> Moved | None:
    return await payers.deposit(tenant, form)


@router.post("/{id}/events")
async def list_events(tenant: TheTenant, form: events.Selection) -> dict[str, list[events.Event]]:
    return {"data": await events.so_far(tenant.installation, form)}


@router.post("/{id}/events/wait")
async def wait_for_event(tenant: TheTenant, form: events.Wait) -> events.Event:
    return await events.wait(tenant.installation, form)


@router.post("/{id}/events/none", status_code=204)
async def require_no_event(tenant: TheTenant, form: events.Selection) -> None:
    await events.require_none(tenant.installation, form)


@router.get("/{id}/clock")
async def read_clock(tenant: TheTenant) -> dict[str, Any]:
    return {"now": tenant.installation.engine.clock.now()}


@router.post("/{id}/clock")
async def move_clock(tenant: TheTenant, form: clock.Move) -> dict[str, Any]:
    return {"now": await clock.move(tenant, form)}


def mount(tenants: Tenants, engine_app: ASGIApp) -> ASGIApp:
    controls = FastAPI(openapi_url=None)
    controls.state.tenants = tenants
    problems.install(controls)
    controls.include_router(router)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/dev/"):
            await engine_app(scope, receive, send)
        elif objection := strangers.objection(Headers(scope=scope)):
            await problems.refuse(Forbidden(objection))(scope, receive, send)
        else:
            await controls(scope, receive, send)

    return app
