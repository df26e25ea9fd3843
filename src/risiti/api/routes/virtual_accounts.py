from typing import Annotated

from fastapi import Response

from risiti.api.hashing import hashed
from risiti.api.params import StepwiseEngine, TheCaller, TheEngine, filtered_by, router_for
from risiti.features.virtual_accounts import accounts, closing, opening
from risiti.features.virtual_accounts.accounts import VirtualAccountView
from risiti.features.virtual_accounts.opening import NewVirtualAccount
from risiti.infra.db import Page, Paging

router = router_for("Virtual accounts")


@router.post("/virtual-accounts", status_code=201, responses={200: {"model": VirtualAccountView}})
@hashed(only=opening.HASHED_FIELDS)
async def open_virtual_account(
    engine: StepwiseEngine, caller: TheCaller, form: NewVirtualAccount, response: Response
) -> VirtualAccountView:
    """Gives a customer a bank account to pay into. If they have one on this connection, it answers 200 with that."""
    account, is_new = await opening.open_account(engine, caller, form)
    response.status_code = 201 if is_new else 200
    return account


@router.get("/virtual-accounts")
async def list_virtual_accounts(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer")],
    status: accounts.Status | None = None,
) -> Page[VirtualAccountView]:
    return await accounts.find(engine.db, caller.tenant.id, paging, status)


@router.get("/virtual-accounts/{id}")
async def get_virtual_account(engine: TheEngine, caller: TheCaller, id: str) -> VirtualAccountView:
    return await accounts.get(engine.db, caller.tenant.id, id)


@router.post("/virtual-accounts/{id}/close")
async def close_virtual_account(engine: StepwiseEngine, caller: TheCaller, id: str) -> VirtualAccountView:
    """It stays `closing` until the provider has confirmed that."""
    return await closing.close(engine, caller, id)
