"""Corrections of a subscription."""

from collections.abc import Iterable

from risiti.common.money import Money
from risiti.console.corrections.offers import REASON, Correction, Offer, Subject, offer
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.features.subscriptions import plans, subscriptions
from risiti.features.subscriptions.model import Plan, SubscriptionView
from risiti.features.subscriptions.subscriptions import Extension, NewEnd, SubscriptionChange
from risiti.infra.db import Paging

_PATH = "/console/subscriptions/{id}/"
_GIFTS = {"P1D": "1 day", "P2D": "2 days", "P3D": "3 days", "P7D": "1 week", "P14D": "2 weeks", "P1M": "1 month"}
WHEN = {"now": "Now", "period_end": "When the current period ends"}


def plan_choices(every: Iterable[Plan]) -> dict[str, str]:
    return {each.id: f"{each.name} ({Money(each.amount_minor, each.currency)})" for each in every}


async def _read(request: ConsoleRequest, id: str) -> tuple[SubscriptionView, Subject]:
    subscription = await subscriptions.get(request.db, request.tenant.id, id)
    names = await request.names(subscription.customer, subscription.plan)
    name = " · ".join(filter(None, (names[subscription.customer], names[subscription.plan], subscription.login)))
    return subscription, Subject(name, f"/console/customers/{subscription.customer}")


@offer(_PATH + "extend", "clerk")
async def give_time(request: ConsoleRequest, id: str) -> Correction[Extension]:
    _, subject = await _read(request, id)
    return Correction(
        title="Give time",
        advice="The customer pays nothing for it.",
        subject=subject,
        form=ModelForm(Extension, Input("period", "How much", options=_GIFTS, required=True), REASON),
        make=lambda engine, form, keyed: subscriptions.extend(engine, request.caller.actor, id, form, keyed),
        done="The time is added.",
    )


@offer(_PATH + "set-end", "clerk")
async def set_end(request: ConsoleRequest, id: str) -> Correction[NewEnd]:
    _, subject = await _read(request, id)
    return Correction(
        title="Set the end date",
        advice="A later date gives time for nothing. With an earlier one, the value of any bought time becomes credit.",
        subject=subject,
        form=ModelForm(NewEnd, Input("until", "Paid until", html={"step": None}), REASON),
        make=lambda engine, form, _: subscriptions.set_end(engine, request.caller.actor, id, form),
        done="The end date is set.",
    )


@offer(_PATH + "plan", "clerk")
async def change_plan(request: ConsoleRequest, id: str) -> Correction[SubscriptionChange]:
    subscription, subject = await _read(request, id)
    every = (await plans.find(request.db, request.tenant.id, Paging(500))).data
    choices = plan_choices(each for each in every if each.enabled or each.id == subscription.plan)
    hint = "To call off the change that is waiting, choose the current plan." if subscription.next_plan else None
    return Correction(
        title="Change the plan",
        advice="The value of the unused time goes to the new plan.",
        subject=subject,
        form=ModelForm(
            SubscriptionChange,
            Input("plan", "Plan", hint, options=choices, required=True),
            Input("when", "From when", options=WHEN),
            REASON,
        ),
        initial={"plan": subscription.plan},
        make=lambda engine, form, _: subscriptions.change(engine, request.caller.actor, id, form),
        done="The change of plan is saved.",
    )


@offer(_PATH + "login", "clerk")
async def change_login(request: ConsoleRequest, id: str) -> Correction[SubscriptionChange]:
    subscription, subject = await _read(request, id)
    return Correction(
        title="Edit the login",
        advice="The old login stops working. Leave it empty for a subscription that has none.",
        subject=subject,
        form=ModelForm(SubscriptionChange, Input("login", "Login on the router"), REASON),
        stored={"login": subscription.login},
        make=lambda engine, form, _: subscriptions.change(engine, request.caller.actor, id, form),
        done="The login is saved.",
    )


@offer(_PATH + "tags", "clerk")
async def change_tags(request: ConsoleRequest, id: str) -> Correction[SubscriptionChange]:
    subscription, subject = await _read(request, id)
    return Correction(
        title="Edit the tags",
        advice="A tag, such as a tower's name, lets you list subscribers and act on them together.",
        subject=subject,
        form=ModelForm(SubscriptionChange, Input("tags", "Tags", kind="lines")),
        stored={"tags": subscription.tags},
        make=lambda engine, form, _: subscriptions.change(engine, request.caller.actor, id, form),
        done="The tags are saved.",
    )


def _switch(verb: str, change: dict[str, bool], advice: str, done: str) -> Offer:
    @offer(_PATH + verb, "clerk")
    async def switch(request: ConsoleRequest, id: str) -> Correction[SubscriptionChange]:
        _, subject = await _read(request, id)
        return Correction(
            title=f"{verb.capitalize()} the subscription",
            advice=advice,
            subject=subject,
            form=ModelForm(SubscriptionChange, REASON),
            make=lambda engine, form, _: subscriptions.change(
                engine, request.caller.actor, id, form.model_copy(update=change)
            ),
            done=f"The subscription is {done}.",
        )

    return switch


OFFERS = (
    give_time,
    set_end,
    change_plan,
    change_login,
    change_tags,
    _switch("suspend", {"suspended": True}, "The login is shut out, and the paid time runs on.", "suspended"),
    _switch("resume", {"suspended": False}, "It renews again from the customer's credit.", "resumed"),
    _switch(
        "cancel", {"enabled": False}, "Periods that have not started become credit. It can be restored.", "cancelled"
    ),
    _switch("restore", {"enabled": True}, "It has the time that is left, and renews from the credit.", "restored"),
)
