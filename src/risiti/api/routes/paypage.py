from risiti.api.params import TheCaller, TheEngine, router_for
from risiti.features.payments.pay_page import settings
from risiti.features.payments.pay_page.settings import LinkView, PayPageChange, PayPageView

router = router_for("Pay page")


@router.get("/pay-page")
async def get_pay_page(engine: TheEngine, caller: TheCaller) -> PayPageView:
    return await settings.get(engine, caller.tenant)


@router.patch("/pay-page")
async def change_pay_page(engine: TheEngine, caller: TheCaller, form: PayPageChange) -> PayPageView:
    return await settings.change(engine, caller, form)


@router.post("/orders/{id}/link")
async def link_to_order(engine: TheEngine, caller: TheCaller, id: str) -> LinkView:
    """A page on which the payer can pay this order. An order always has the same link."""
    return await settings.link(engine, caller.tenant, id)
