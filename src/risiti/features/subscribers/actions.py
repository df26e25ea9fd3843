"""What can be done to a selection, and what it does to one customer. A preview and the real thing run the same code."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from risiti.books.service import Books
from risiti.common.fields import Form, Id, Note, View
from risiti.errors import Invalid
from risiti.features.messages.templates import Text
from risiti.features.subscriptions import durations, store, subscriptions
from risiti.features.subscriptions.model import Status, Subscription, Tags, tidy_tags
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.subscriptions import Extension, SubscriptionChange
from risiti.features.subscriptions.updating import updating
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Sql


class GiveDays(Form):
    kind: Literal["give_days"]
    days: Annotated[int, Field(strict=True, ge=1, le=366)]
    reason: Note


class ChangePlan(Form):
    kind: Literal["change_plan"]
    plan: Id
    when: Literal["now", "period_end"] = "now"
    reason: Note


class ChangeTags(Form):
    kind: Literal["change_tags"]
    add: Tags = ()
    remove: Tags = ()


class SendSms(Form):
    kind: Literal["send_sms"]
    text: Text = Field(description="It may use {business}, {name} and {account}.")


Change = GiveDays | ChangePlan | ChangeTags
Action = Annotated[Change | SendSms, Field(discriminator="kind")]


class Standing(View):
    plan: str = Field(validation_alias="plan_id")
    next_plan: str | None = Field(validation_alias="next_plan_id")
    status: Status
    paid_until: datetime | None
    tags: list[str]

    model_config = View.model_config | {"populate_by_name": True}


class LineEffect(View):
    skipped: str | None = Field(None, description="Why nothing is done to it.")
    before: Standing | None = None
    after: Standing | None = None
    currency: str | None = None
    value_minor: int = Field(0, description="What the given days would cost at its plan's price.")
    credit_change_minor: int = Field(0, description="On the first of a customer's lines.")
    text: str | None = None
    sms_parts: int = 0


async def change(
    tx: Sql, books: Books, actor: Actor, action_id: str, action: Change, ids: Mapping[str, Sequence[str]]
) -> dict[str, LineEffect]:
    """`ids` has each customer's subscriptions. The effects are by subscription."""
    effects: dict[str, LineEffect] = {}
    async with updating(tx, books, actor, sorted(ids)) as subscribers:
        credits = [Counter(subscriber.credit) for subscriber in subscribers]
        for subscriber in subscribers:
            if isinstance(action, ChangePlan):
                await store.read_periods(tx, subscriber)
            for id in ids[subscriber.customer_id]:
                effects[id] = await _change_one(tx, subscriber, subscriber.subscriptions[id], action_id, action)
    # Only now has the credit been spent, and each status brought up to date.
    for subscriber, credit in zip(subscribers, credits, strict=True):
        for id in (each for each in ids[subscriber.customer_id] if not effects[each].skipped):
            effect, subscription = effects[id], subscriber.subscriptions[id]
            currency = subscriber.plan_of(subscription).currency
            effect.after, effect.currency = Standing.model_validate(subscription), currency
            effect.credit_change_minor = subscriber.credit[currency] - credit[currency]
            credit[currency] = subscriber.credit[currency]
    return effects


async def _change_one(
    tx: Sql, subscriber: Subscriber, subscription: Subscription, action_id: str, action: Change
) -> LineEffect:
    effect = LineEffect(before=Standing.model_validate(subscription))
    if not (subscription.enabled or isinstance(action, ChangeTags)):
        return LineEffect(skipped="It is cancelled.")
    version = subscription.version
    try:
        match action:
            case GiveDays():
                gift = Extension(period=f"P{action.days}D", reason=action.reason)
                await subscriptions.give(tx, subscriber, subscription, gift, Keyed(action_id, action_id))
                effect.value_minor = _value_minor(subscriber, subscription, f"P{action.days}D")
            case ChangePlan():
                form = SubscriptionChange(plan=action.plan, when=action.when, reason=action.reason)
                await subscriptions.apply(tx, subscriber, subscription, form)
            case ChangeTags():
                try:
                    tags = tidy_tags({*subscription.tags, *action.add} - {*action.remove})
                except ValueError:
                    return LineEffect(skipped="It would have too many tags.")
                await subscriptions.apply(tx, subscriber, subscription, SubscriptionChange(tags=tags))
    except Invalid:  # Each is raised before anything has changed.
        is_gift = isinstance(action, GiveDays)
        return LineEffect(
            skipped="It would end too late." if is_gift else "The plan is disabled, or in another currency."
        )
    return effect if subscription.version != version else LineEffect(skipped="It is so already.")


def _value_minor(subscriber: Subscriber, subscription: Subscription, given: str) -> int:
    plan, now = subscriber.plan_of(subscription), subscriber.unit.now
    return int(plan.amount_minor * durations.count(now, now + durations.length(given), plan.period, subscriber.zone))
