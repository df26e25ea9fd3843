from starlette.responses import Response

from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.tenants import keys
from risiti.tenants.keys import IssuedKey, NewKey, Rotation

router = Router()

_PATH = "/console/setup/keys"
_NEW = ModelForm(
    NewKey,
    {
        "name": ("Name", "Which program will use it."),
        "payouts": ("It may send money out", "Payouts and refunds. Leave this off unless the program needs it."),
        "manage": (
            "It may change the set-up",
            "Connections, endpoints, keys and routers. A web shop does not need it.",
        ),
    },
)
_A_DAY = Rotation(grace_seconds=86_400)


def _shown_once(visit: Visit, key: IssuedKey, more: str = "") -> Response:
    advice = f"Copy it now, since it is not shown again. {more}"
    return visit.render("setup/secret.html", title="Your new API key", secret=key.api_key, advice=advice)


@router.page(_PATH, "owner")
async def listing(visit: Visit) -> Response:
    return visit.render("setup/keys.html", page=await keys.find(visit.db, visit.tenant.id, visit.paging), form=_NEW)


@router.action(_PATH, "owner")
async def create(visit: Visit) -> Response:
    async with visit.db.transaction() as tx:
        return _shown_once(visit, await keys.create(tx, visit.caller, _NEW.parse(visit), visit.now))


@router.action(_PATH + "/{id}/rotate", "owner")
async def rotate(visit: Visit, id: str) -> Response:
    async with visit.db.transaction() as tx:
        key = await keys.rotate(tx, visit.caller, id, _A_DAY, visit.now)
    return _shown_once(visit, key, "The old key works for one more day, unless you revoke it.")


@router.action(_PATH + "/{id}/revoke", "owner")
async def revoke(visit: Visit, id: str) -> Response:
    async with visit.db.transaction() as tx:
        key = await keys.revoke(tx, visit.caller, id, visit.now)
    return visit.done(f"The key that ends in {key.hint} no longer works.")
