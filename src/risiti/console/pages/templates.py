from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.messages import templates
from risiti.features.messages.templates import TemplateChange

router = Router()

_PATH = "/console/setup/templates"
_TITLES = {
    "receipt": "Receipt",
    "receipt_renewed": "Receipt that renews a subscription",
    "receipt_short": "Receipt that is too little to renew",
    "receipt_part_paid": "Receipt for part of an order",
    "reminder": "Reminder before a subscription ends",
    "expiry": "Notice that a subscription has ended",
    "correction": "Correction of an end date that was told wrongly",
}


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    every = await templates.every(request.db, request.tenant.id)
    previews = {
        each.name: await templates.preview(request.db, request.tenant, each.name, TemplateChange()) for each in every
    }
    return request.render("setup/templates.html", templates=every, previews=previews, titles=_TITLES)


@router.action(_PATH + "/{name}", "owner")
async def change(request: ConsoleRequest, name: str) -> Response:
    typed = {part: request.text(part).replace("\r\n", "\n") or None for part in ("subject", "text")}
    form = parse(TemplateChange, typed | {"enabled": bool(request.text("enabled"))})
    await templates.change(request.db, request.caller.actor, name, form, request.now)
    return request.done("Saved.")
