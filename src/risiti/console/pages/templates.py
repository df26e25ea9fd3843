from starlette.responses import Response

from risiti.console import confirming
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.messages import templates
from risiti.features.messages.templates import Template, TemplateChange

router = Router()

_PATH = "/console/setup/templates"
_TITLES = {
    "receipt": "Receipt",
    "receipt_renewed": "Receipt that renews a subscription",
    "receipt_not_restored": "Receipt for a subscriber whose login is still refused",
    "receipt_short": "Receipt that is too little to renew",
    "receipt_suspended": "Receipt for a subscriber who is suspended",
    "receipt_part_paid": "Receipt for part of an order",
    "receipt_corrected": "Notice that a receipt's amount was corrected",
    "receipt_voided": "Notice that a receipt was voided",
    "receipt_moved": "Notice that a receipt was another customer's",
    "reminder": "Reminder before a subscription ends",
    "expiry": "Notice that a subscription has ended",
    "end_changed": "Notice of a new end date",
    "due_changed": "Notice of a new sum to renew",
    "unpaid": "Notice that a subscription is not paid for after all",
    "cancelled": "Notice that a subscription was cancelled",
    "correction": "Correction after the server's clock was wrong",
}


def _form(template: Template) -> ModelForm[TemplateChange]:
    blanks = ", ".join(f"{{{each}}}" for each in template.blanks)
    may_be_blank = {"required": None}  # A blank restores the stock words, so neither is marked as optional.
    return ModelForm(
        TemplateChange,
        Input("text", "Text", f"It may use {blanks}. Empty it to get the usual words back.", "long", html=may_be_blank),
        Input("subject", "Subject of the email", html=PROSE | may_be_blank),
        Input("enabled", "Send this message"),
    )


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    every = await templates.every(request.db, request.tenant.id)
    previews = {
        each.name: await templates.preview(request.db, request.tenant, each.name, TemplateChange()) for each in every
    }
    forms = {each.name: _form(each) for each in every}
    return request.render("setup/templates.html", templates=every, previews=previews, forms=forms, titles=_TITLES)


@router.action(_PATH + "/{name}", "owner")
async def change(request: ConsoleRequest, name: str) -> Response:
    template = await templates.get(request.db, request.tenant.id, name)
    form = _form(template).parse_edit(request, TemplateChange, template.model_dump())
    shown = await templates.preview(request.db, request.tenant, name, form)
    is_sent = form.enabled if "enabled" in form.model_fields_set else template.enabled
    facts = ("Text", shown.text), ("Subject of the email", shown.subject), ("Cost", f"{shown.sms_parts} SMS")
    said = (
        "It is shown here with sample values.",
        f"Customers {'get this' if is_sent else 'get no such message'} from now on.",
    )
    title = f"Preview: {_TITLES.get(name, 'Message')}"
    await confirming.ask(request, confirming.Question(title, "Save", said, facts, way_back="Edit"))
    await templates.change(request.db, request.caller.actor, name, form, request.now)
    return request.done("Saved.")
