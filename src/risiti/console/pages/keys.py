from starlette.responses import Response

from risiti.console import confirming, questions
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.tenants import keys
from risiti.tenants.keys import IssuedKey, NewKey, Rotation

router = Router()

_PATH = "/console/setup/keys"
_NEW = ModelForm(
    NewKey,
    Input("name", "Name", "Which program will use it."),
    Input("payouts", "It may send money out", "Payouts and refunds. Leave this off unless the program needs it."),
    Input(
        "manage",
        "It may change the set-up and the books",
        "Such as connections, plans, manual receipts and reviews. A web shop does not need it.",
    ),
)
_A_DAY = Rotation(grace_seconds=86_400)


def _shown_once(request: ConsoleRequest, key: IssuedKey, more: str = "") -> Response:
    advice = f"Copy it now, since it is not shown again. {more}"
    return request.render("setup/secret.html", title="Your new API key", secret=key.api_key, advice=advice)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    return request.render(
        "setup/keys.html", page=await keys.find(request.db, request.tenant.id, request.paging), form=_NEW
    )


@router.action(_PATH, "owner")
async def create(request: ConsoleRequest) -> Response:
    return _shown_once(request, await keys.issue(request.db, request.caller, _NEW.parse(request), request.now))


@router.action(_PATH + "/{id}/rotate", "owner")
async def rotate(request: ConsoleRequest, id: str) -> Response:
    await confirming.ask(request, await questions.replace_key(request, id))
    key = await keys.rotate(request.db, request.caller, id, _A_DAY, request.now)
    return _shown_once(request, key, "The old key works for one more day, unless you revoke it.")


@router.action(_PATH + "/{id}/revoke", "owner")
async def revoke(request: ConsoleRequest, id: str) -> Response:
    await confirming.ask(request, await questions.revoke_key(request, id))
    key = await keys.revoke(request.db, request.caller, id, request.now)
    return request.done(f"The key that ends in {key.hint} no longer works.")
