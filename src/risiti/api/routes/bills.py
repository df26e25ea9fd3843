from typing import Annotated

from fastapi import Response

from risiti.api.params import (
    TheCaller,
    TheEngine,
    filtered_by,
    router_for,
)
from risiti.features.bills import automatic, bills, opt_in
from risiti.features.bills.automatic import AutomaticBills, AutomaticBillsChange
from risiti.features.bills.bills import BillView, NewBill
from risiti.infra.db import Page, Paging

router = router_for("Bills")


@router.post("/connections/{id}/bill-manager")
async def opt_in_to_bill_manager(engine: TheEngine, caller: TheCaller, id: str, form: opt_in.OptIn) -> opt_in.OptedIn:
    """Joins M-Pesa Bill Manager, or changes the details that it holds."""
    return await opt_in.opt_in(engine, caller, id, form)


@router.post("/bills", status_code=201, responses={200: {"model": BillView}})
async def create_bill(engine: TheEngine, caller: TheCaller, form: NewBill, response: Response) -> BillView:
    """Has Safaricom send an invoice by SMS, for an order or to renew a subscription."""
    bill, is_new = await bills.create(engine, caller, form)
    response.status_code = 201 if is_new else 200
    return bill


@router.get("/bills")
async def list_bills(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
    status: bills.Status | None = None,
) -> Page[BillView]:
    return await bills.find(engine.db, caller.tenant.id, paging, status)


@router.get("/bills/{id}")
async def get_bill(engine: TheEngine, caller: TheCaller, id: str) -> BillView:
    return await bills.get(engine.db, caller.tenant.id, id)


@router.post("/bills/{id}/cancel")
async def cancel_bill(engine: TheEngine, caller: TheCaller, id: str) -> BillView:
    """Stops its reminders, and leaves the order open. Refused once any part is paid."""
    return await bills.cancel(engine, caller, id)


@router.get("/subscriptions/{id}/automatic-bills")
async def get_automatic_bills(engine: TheEngine, caller: TheCaller, id: str) -> AutomaticBills:
    return await automatic.get(engine.db, caller.tenant.id, id)


@router.patch("/subscriptions/{id}/automatic-bills")
async def change_automatic_bills(
    engine: TheEngine, caller: TheCaller, id: str, form: AutomaticBillsChange
) -> AutomaticBills:
    """Has a bill sent before each end of the subscription."""
    return await automatic.change(engine, caller, id, form)
