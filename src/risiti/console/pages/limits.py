from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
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
async def show(visit: Visit) -> Response:
    every = await limits.every(visit.db, visit.tenant.id)
    chosen = next((each.model_dump() for each in every if each.currency == visit.query.get("currency")), None)
    return visit.render("setup/limits.html", limits=every, form=_FORM, stored=chosen)


@router.action(_PATH, "owner")
async def put(visit: Visit) -> Response:
    await limits.put(visit.db, visit.caller, parse(Limit, _FORM.values(visit, editing=True)), visit.now)
    return visit.done("Saved.", _PATH)
