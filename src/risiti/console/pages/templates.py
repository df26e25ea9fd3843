from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.router import Router
from risiti.console.visit import Visit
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
async def listing(visit: Visit) -> Response:
    every = await templates.every(visit.db, visit.tenant.id)
    previews = {
        each.name: await templates.preview(visit.db, visit.tenant, each.name, TemplateChange()) for each in every
    }
    return visit.render("setup/templates.html", templates=every, previews=previews, titles=_TITLES)


@router.action(_PATH + "/{name}", "owner")
async def change(visit: Visit, name: str) -> Response:
    typed = {part: visit.text(part).replace("\r\n", "\n") or None for part in ("subject", "text")}
    form = parse(TemplateChange, typed | {"enabled": bool(visit.text("enabled"))})
    await templates.change(visit.db, visit.caller.actor, name, form, visit.now)
    return visit.done("Saved.")
