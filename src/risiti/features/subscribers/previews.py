"""Works out whom an action would touch, and what it would cost and change."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import Field

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, NotFound
from risiti.features.messages import announcements, templates
from risiti.features.subscribers import actions, selecting
from risiti.features.subscribers.actions import Action, Change, ChangeTags, LineEffect, SendSms
from risiti.features.subscribers.selecting import Selection, SubscriberView
from risiti.infra.db import Paging, Sql
from risiti.tenants.keys import Caller

NO_PHONE = "The customer has no phone number."
_MOST = 10_000  # The preview is worked out while its caller waits.
_BATCH = 50  # Customers who are locked at once, so that a payment of theirs waits for a fraction of a second.

Foreseen = list[tuple[SubscriberView, LineEffect]]


class Totals(View):
    subscribers: int = Field(description="Those that it acts on.")
    skipped: int
    reactivated: int = Field(description="Those who had expired, and are served again.")
    suspended: int = Field(0, description="Those who are suspended, and stay shut out.")
    end_later: int
    end_earlier: int
    value_minor: dict[str, int] = Field(description="What the given days would cost, by currency.")
    credit_change_minor: dict[str, int]
    texts: int = Field(description="For a change, an estimate: whoever was told an end date is told the new one.")
    sms_parts: int = Field(description="Of `send_sms`. Gateways charge by the part.")


class _RolledBack(Exception):
    def __init__(self, effects: dict[str, LineEffect]) -> None:
        self.effects = effects


async def foresee(
    engine: Engine, caller: Caller, id: str, selection: Selection, action: Action
) -> tuple[Foreseen, Totals]:
    if isinstance(action, ChangeTags) and not (action.add or action.remove):
        raise Invalid("add", "needs a tag, unless you remove one.")
    chosen = await _chosen(engine, caller.tenant.id, selection)
    if isinstance(action, SendSms):
        foreseen = await _texts(engine.db, caller, chosen, action)
        return foreseen, _totals(foreseen, sum(1 for _, effect in foreseen if effect.text))
    effects = await _changes(engine, caller, id, chosen, action)
    foreseen = [(each, effects[each.id]) for each in chosen]
    moved = [each.id for each, it in foreseen if it.before and it.after and it.before.paid_until != it.after.paid_until]
    told = await announcements.count_to_be_updated(engine.db, caller.tenant.id, moved)
    return foreseen, _totals(foreseen, told)


async def _chosen(engine: Engine, tenant_id: str, selection: Selection) -> list[SubscriberView]:
    db, now = engine.db, engine.clock.now()
    if ids := selection.subscriptions:
        known = await selecting.find(db, tenant_id, Selection(subscriptions=ids), Paging(_MOST), now)
        if unknown := set(ids) - {each.id for each in known.data}:
            raise NotFound("subscription", min(unknown))
    found = await selecting.find(db, tenant_id, selection, Paging(_MOST), now)
    if found.next_cursor:
        raise Conflict(f"That selects over {_MOST:,} subscribers. Take them a plan or a tag at a time.")
    if not found.data:
        raise Conflict("That selects nobody.", code="nobody-selected")
    return sorted(found.data, key=lambda each: (each.name.casefold(), each.id))


async def _texts(db: Sql, caller: Caller, chosen: Sequence[SubscriberView], action: SendSms) -> Foreseen:
    announcements.check(action.text)
    if not await announcements.can_send(db, caller.tenant.id):
        raise Conflict("There is no SMS gateway to send it by. Add one first.")
    foreseen, reached = Foreseen(), set()
    for each in chosen:
        if not each.phone:
            effect = LineEffect(skipped=NO_PHONE)
        elif each.customer in reached:
            effect = LineEffect(skipped="The customer gets it once, for another of their lines.")
        else:
            text = announcements.text_for(caller.tenant, action.text, each.name, each.account_number)
            effect = LineEffect(text=text, sms_parts=templates.sms_parts(text))
        reached.add(each.customer)
        foreseen.append((each, effect))
    return foreseen


async def _changes(
    engine: Engine, caller: Caller, id: str, chosen: Sequence[SubscriberView], action: Change
) -> dict[str, LineEffect]:
    """Makes the real change, a batch at a time, and rolls each back."""

    async def rehearse(ids: Mapping[str, Sequence[str]], tx: Sql) -> None:
        raise _RolledBack(await actions.change(tx, engine.books, caller.actor, id, action, ids))

    by_customer = defaultdict(list)
    for each in chosen:
        by_customer[each.customer].append(each.id)
    customers, effects = list(by_customer.items()), {}
    for start in range(0, len(customers), _BATCH):
        try:
            await engine.db.atomically(partial(rehearse, dict(customers[start : start + _BATCH])))
        except _RolledBack as rolled_back:
            effects.update(rolled_back.effects)
    return effects


def _totals(foreseen: Foreseen, texts: int) -> Totals:
    acted_on = [effect for _, effect in foreseen if not effect.skipped]
    changes = [(each.before, each.after) for each in acted_on if each.before and each.after]
    ends = [(old.paid_until, new.paid_until) for old, new in changes if old.paid_until != new.paid_until]
    later = sum(1 for old, new in ends if old is None or (new and new > old))
    value, credit = Counter[str](), Counter[str]()
    for each in acted_on:
        value[each.currency or ""] += each.value_minor
        credit[each.currency or ""] += each.credit_change_minor
    return Totals(
        subscribers=len(acted_on),
        skipped=len(foreseen) - len(acted_on),
        reactivated=sum(old.status == "expired" and new.status in ("active", "grace") for old, new in changes),
        suspended=sum(new.status == "suspended" for _, new in changes),
        end_later=later,
        end_earlier=len(ends) - later,
        value_minor=+value,
        credit_change_minor={currency: minor for currency, minor in credit.items() if minor},
        texts=texts,
        sms_parts=sum(each.sms_parts for each in acted_on),
    )
