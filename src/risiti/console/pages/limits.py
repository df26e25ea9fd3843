from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.payouts import limits
from risiti.features.payouts.limits import Limit

router = Router()

_PATH = "/console/setup/limits"
_FORM = ModelForm(
    Limit,
    Input("currency", "Currency", "Such as KES."),
    Input("per_payout_minor", "Most in one payout"),
    Input("daily_minor", "Most in one day"),
)


@router.page(_PATH, "owner")
async def show(request: ConsoleRequest) -> Response:
    every = await limits.every(request.db, request.tenant.id)
    chosen = next((each.model_dump() for each in every if each.currency == request.query.get("currency")), None)
    return request.render("setup/limits.html", limits=every, form=_FORM, stored=chosen)


@router.action(_PATH, "owner")
async def put(request: ConsoleRequest) -> Response:
    await limits.put(request.db, request.caller, _FORM.parse_edit(request, Limit), request.now)
    return request.done("Saved.", _PATH)
