"""Each month's page: what blocks it, its reports, and closing it."""

from starlette.responses import Response

from risiti.console import confirming
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import ModelForm
from risiti.console.pages.accounts import SHEETS
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import balances, months, providers, scope, tallies
from risiti.features.reports.months import Closing

router = Router()

_ANYWAY = ModelForm(Closing, Input("reason", "Why it can be closed anyway", "Kept in the audit trail.", html=PROSE))


@router.page("/console/months", "viewer")
async def every_month(request: ConsoleRequest) -> Response:
    firsts = await tallies.months(request.db, request.tenant, request.now)
    open_from = await months.open_from(request.db, request.tenant.id)
    return request.render("accounts/months.html", firsts=firsts, open_from=open_from)


@router.page("/console/months/{month}", "viewer")
async def one_month(request: ConsoleRequest, month: str) -> Response:
    db, tenant, now = request.db, request.tenant, request.now
    first = months.parse(month, tenant, now)
    found = await months.get(db, tenant, first, now)
    days = await scope.open_scope(db, tenant, now, first, scope.month_after(first))
    return request.render(
        "accounts/month.html",
        month=found,
        days=days,
        by_provider=await anext(providers.by_provider(days)),
        sales=await anext(balances.sales(days)),
        sheets=SHEETS,
        form=_ANYWAY,
        names=await request.names(found.closed_by),
    )


@router.action("/console/months/{month}/close", "owner")
async def close(request: ConsoleRequest, month: str) -> Response:
    first, form = months.parse(month, request.tenant, request.now), _ANYWAY.parse(request)
    found, name = await months.get(request.db, request.tenant, first, request.now), f"{first:%B %Y}"
    if found.status != "closed":
        months.refuse_unless_closable(found, form)
        consequences = [
            f"The reports for {name}, and for every month before it, will never change again.",
            f"Late money and corrections will count on {scope.month_after(first):%-d %B %Y}.",
            "It cannot be opened again.",
            *(f"In spite of this: {each.summary}" for each in found.blockers),
        ]
        question = confirming.Question(f"Close {name}?", "Close the month", consequences, is_harmful=bool(form.reason))
        await confirming.ask(request, question)
        await months.close(request.db, request.caller, first, form, request.now)
    return request.done(f"{name} is closed.", f"/console/months/{month}")
