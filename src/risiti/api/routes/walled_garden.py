from risiti.api.params import TheCaller, TheEngine, router_for
from risiti.features.access import garden
from risiti.features.access.garden import WalledGarden, WalledGardenChange

router = router_for("Walled garden")


@router.get("/walled_garden")
async def get_walled_garden(engine: TheEngine, caller: TheCaller) -> WalledGarden:
    return await garden.get(engine, caller.tenant.id)


@router.patch("/walled_garden")
async def change_walled_garden(engine: TheEngine, caller: TheCaller, form: WalledGardenChange) -> WalledGarden:
    """Applies at once to those who have expired already."""
    return await garden.change(engine, caller, form)
