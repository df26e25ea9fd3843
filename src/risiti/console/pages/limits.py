from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.payouts import limits
from risiti.features.payouts.limits import Limit

router = Router()

_PATH = "/console/setup/limits"
_FORM = ModelForm(
    Limit,
    {
        "currency": ("Currency", "Such as KES."),
        "per_payout_minor": ("Most in one payout", ""),
        "daily_minor": ("Most in one day", ""),
    },
)


@router.page(_PATH, "owner")
async def show(request: ConsoleRequest) -> Response:
    every = await limits.every(request.db, request.tenant.id)
    chosen = next((each.model_dump() for each in every if each.currency == request.query.get("currency")), None)
    return request.render("setup/limits.html", limits=every, form=_FORM, stored=chosen)


@router.action(_PATH, "owner")
async def put(request: ConsoleRequest) -> Response:
    await limits.put(request.db, request.caller, parse(Limit, _FORM.values(request, editing=True)), request.now)
    return request.done("Saved.", _PATH)
