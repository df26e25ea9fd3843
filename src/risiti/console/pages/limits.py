from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.payouts import limits
from risiti.features.payouts.limits import Limit

router = Router()

_PATH = "/console/setup/limits"
_AMOUNTS = Input("per_payout_minor", "Most in one payout"), Input("daily_minor", "Most in one day")
_NEW = ModelForm(Limit, Input("currency", "Currency", "Such as KES."), *_AMOUNTS)


async def _chosen(request: ConsoleRequest) -> Limit | None:
    every = await limits.every(request.db, request.tenant.id)
    return next((each for each in every if each.currency == request.query.get("currency")), None)


def _form(chosen: Limit | None) -> ModelForm[Limit]:
    return ModelForm(Limit, *_AMOUNTS, currency=chosen.currency) if chosen else _NEW


@router.page(_PATH, "owner")
async def show(request: ConsoleRequest) -> Response:
    every, chosen = await limits.every(request.db, request.tenant.id), await _chosen(request)
    return request.render("setup/limits.html", limits=every, form=_form(chosen), stored=chosen and chosen.model_dump())


@router.action(_PATH, "owner")
async def put(request: ConsoleRequest) -> Response:
    if chosen := await _chosen(request):
        limit = _form(chosen).parse_edit(request, Limit, chosen.model_dump(), currency=chosen.currency)
    else:
        limit = _NEW.parse(request)
    await limits.put(request.db, request.caller, limit, request.now)
    return request.done("Saved.", _PATH)
