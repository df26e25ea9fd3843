from typing import Annotated

from fastapi import Query

from risiti.api.params import StepwiseEngine, TheCaller, TheEngine, TheSlice, router_for
from risiti.common.fields import CountryCode
from risiti.features.payouts import banks, destinations, holders
from risiti.infra.db import Page

router = router_for("Payouts")

InCountry = Annotated[
    CountryCode | None, Query(description="Two letters. Defaults to the provider's only one, or the tenant's.")
]


@router.get("/connections/{id}/corridors")
async def list_corridors(
    engine: TheEngine, caller: TheCaller, id: str, part: TheSlice
) -> Page[destinations.CorridorView]:
    """Where a gateway pays, and which fields a destination needs there."""
    return part.of(destinations.corridors_of(await engine.connections.get(caller.tenant, id)))


@router.get("/connections/{id}/banks")
async def list_banks(
    engine: TheEngine, caller: TheCaller, id: str, part: TheSlice, country: InCountry = None
) -> Page[banks.ListedView]:
    """Each `code` is a `bank_code` for this provider. Another may have a different one for the same bank."""
    listed = await banks.of_country(engine, await engine.connections.get(caller.tenant, id), country)
    return part.of([banks.ListedView.model_validate(each) for each in listed])


@router.get("/connections/{id}/banks/{code}/branches")
async def list_branches(
    engine: TheEngine, caller: TheCaller, id: str, code: str, part: TheSlice, country: InCountry = None
) -> Page[banks.ListedView]:
    """Each `code` is a `branch_code`. The list is empty where a payout needs none."""
    listed = await banks.branches(engine, await engine.connections.get(caller.tenant, id), country, code)
    return part.of([banks.ListedView.model_validate(each) for each in listed])


@router.post("/account-names")
async def look_up_account_name(engine: StepwiseEngine, caller: TheCaller, form: holders.Enquiry) -> holders.Holder:
    """Asks the provider whose account a destination is. It moves no money."""
    return await holders.look_up(engine, caller, form)
