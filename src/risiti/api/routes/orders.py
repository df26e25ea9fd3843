from typing import Annotated

from fastapi import Response

from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    filtered_by,
    router_for,
)
from risiti.books.model import OrderStatus
from risiti.books.views import OrderView
from risiti.features.orders import orders
from risiti.features.orders.orders import NewOrder, OrderChange
from risiti.infra.db import Page, Paging

router = router_for("Orders")


@router.post("/orders", status_code=201, responses={200: {"model": OrderView}})
async def create_order(engine: TheEngine, caller: TheCaller, form: NewOrder, response: Response) -> OrderView:
    order, is_new = await orders.create(engine.books, caller, form)
    response.status_code = 201 if is_new else 200
    return order


@router.get("/orders")
async def list_orders(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("customer", "order")],
    reference: Filter = None,
    status: OrderStatus | None = None,
) -> Page[OrderView]:
    return await orders.find(engine.db, caller.tenant.id, paging, reference, status)


@router.get("/orders/{id}")
async def get_order(engine: TheEngine, caller: TheCaller, id: str) -> OrderView:
    return await orders.get(engine.db, caller.tenant.id, id)


@router.patch("/orders/{id}")
async def change_order(engine: TheEngine, caller: TheCaller, id: str, form: OrderChange) -> OrderView:
    """Any key may replace `metadata`. The other fields need `manage`, and an open order that has no money, no open
    payment and no standing bill.
    """
    for name in form.terms:
        caller.require_manage(f"`{name}`")
    return await orders.change(engine.books, caller.actor, id, form)


@router.post("/orders/{id}/cancel")
async def cancel_order(engine: TheEngine, caller: TheCaller, id: str) -> OrderView:
    """Cancels its open payment too. Part payments become the customer's credit."""
    return await orders.cancel(engine.books, caller.actor, id)
