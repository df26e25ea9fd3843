from typing import Annotated

from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    filtered_by,
    router_for,
)
from risiti.books.views import CustomerView
from risiti.features.customers import customers
from risiti.features.customers.customers import CustomerChange, NewCustomer
from risiti.infra.db import Page, Paging

router = router_for("Customers")


@router.post("/customers", status_code=201)
async def create_customer(engine: TheEngine, caller: TheCaller, form: NewCustomer) -> CustomerView:
    return await customers.create(engine.books, caller, form)


@router.get("/customers")
async def list_customers(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("customer")],
    account_number: Filter = None,
) -> Page[CustomerView]:
    return await customers.find(engine.db, caller.tenant.id, paging, account_number)


@router.get("/customers/{id}")
async def get_customer(engine: TheEngine, caller: TheCaller, id: str) -> CustomerView:
    return await customers.get(engine.db, caller.tenant.id, id)


@router.patch("/customers/{id}")
async def change_customer(engine: TheEngine, caller: TheCaller, id: str, form: CustomerChange) -> CustomerView:
    return await customers.change(engine.books, caller, id, form)
