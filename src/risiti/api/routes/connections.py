from risiti.api.hashing import hashed
from risiti.api.params import StepwiseEngine, TheCaller, TheEngine, ThePage, router_for
from risiti.features.connections import checkup, registration
from risiti.infra.db import Page
from risiti.tenants.connections import ConnectionChange, ConnectionView, NewConnection

router = router_for("Connections")


@router.post("/connections", status_code=201)
@hashed(salted=True)
async def create_connection(engine: TheEngine, caller: TheCaller, form: NewConnection) -> ConnectionView:
    return await engine.connections.create(caller, form)


@router.get("/connections")
async def list_connections(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[ConnectionView]:
    page = await engine.connections.find(caller.tenant, paging)
    return Page(data=[each.shown_to(caller) for each in page.data], next_cursor=page.next_cursor)


@router.get("/connections/{id}")
async def get_connection(engine: TheEngine, caller: TheCaller, id: str) -> ConnectionView:
    return (await engine.connections.view(caller.tenant, id)).shown_to(caller)


@router.patch("/connections/{id}")
async def change_connection(engine: TheEngine, caller: TheCaller, id: str, form: ConnectionChange) -> ConnectionView:
    return await engine.connections.change(caller, id, form)


@router.post("/connections/{id}/check")
async def check_connection(engine: TheEngine, caller: TheCaller, id: str) -> checkup.Checkup:
    """Says in plain words what is wrong. It moves no money."""
    return await checkup.check(engine, caller, id)


@router.post("/connections/{id}/register")
async def register_connection(engine: StepwiseEngine, caller: TheCaller, id: str) -> registration.Registration:
    """Tells the provider where to send notices."""
    return await registration.register(engine, caller, id)


@router.get("/connections/{id}/registration")
async def get_registration(engine: TheEngine, caller: TheCaller, id: str) -> registration.RegistrationView:
    """Whether the provider has been told where to send notices, and when."""
    return await registration.get(engine, caller.tenant, id)
