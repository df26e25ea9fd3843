"""A correction in plain words: what was asked for, and what it will do."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from risiti.common.money import Money
from risiti.console import labels
from risiti.console.model_form import ModelForm
from risiti.errors import Invalid, Refusal
from risiti.features.corrections.effects import (
    CreditEffect,
    Effect,
    OrderEffect,
    ReceiptEffect,
    ReceiptState,
    SubscriptionEffect,
    SubscriptionState,
    Total,
    TotalEffect,
)

_OPEN = {"pending", "processing"}
_API_FIELD = re.compile(r"(?P<verb>send |set )?`(?P<name>\w+)(: true)?`")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")

# What is said when a total rises, and when it falls.
_TOTALS: dict[Total, tuple[str, str]] = {
    "received": ("The books show {} more money.", "The books show {} less money."),
    "unowned": ("{} is left with no owner.", "{} no longer waits for an owner."),
    "set_aside": ("{} is set aside as another system's, and is credited to nobody.", "{} is no longer set aside."),
    "being_sent": ("{} is held to be sent.", "{} is no longer held to be sent."),
}


class Sentence(NamedTuple):
    text: str
    tone: Literal["changes", "stays", "harms"] = "changes"


class Part(NamedTuple):
    """What happens to one customer, order or receipt. A customer's subscriptions have headings of their own."""

    title: str
    groups: list[tuple[str, list[Sentence]]]


def ids_in(effect: Effect) -> list[str | None]:
    """Those that `Wording` needs a name for."""
    lines = [each for customer in effect.customers for each in customer.subscriptions]
    plans = [id for each in lines for state in (each.before, each.after) for id in (state.plan, state.next_plan)]
    plans += [each.plan for customer in effect.customers for each in customer.new_subscriptions]
    return plans + [state.customer for each in effect.receipts for state in (each.before, each.after)]


@dataclass(frozen=True, slots=True)
class Wording:
    names: Mapping[str, str]
    zone: ZoneInfo

    def _when(self, moment: datetime) -> str:
        local = moment.astimezone(self.zone)
        return f"{local.day} {local:%b %Y, %H:%M}"

    # What was asked for

    def asked(self, form: ModelForm[Any], filled: BaseModel) -> Iterator[tuple[str, str]]:
        values = filled.model_dump()
        for control in form.controls.values():
            if value := values[control.path]:
                match control.kind:
                    case "money":
                        value = Money(value, form.currency or values["currency"])
                    case "moment":
                        value = self._when(value)
                    case "checkbox":
                        value = "Yes"
                yield control.label, str(control.options.get(value, value))

    def refusal(self, refusal: Refusal, form: ModelForm[Any]) -> Refusal:
        """A refusal is written for the API. This gives its fields their labels, and its times the tenant's zone."""

        def label(field: re.Match[str]) -> str:
            control = form.controls.get(field["name"])
            return f"{'tick ' if field['verb'] else ''}“{control.label}”" if control else field[0]

        def reworded(text: str) -> str:
            return _ISO_TIME.sub(lambda time: self._when(datetime.fromisoformat(time[0])), _API_FIELD.sub(label, text))

        refusal.detail = reworded(refusal.detail)
        if isinstance(refusal, Invalid):
            refusal.problems = [(name, reworded(problem)) for name, problem in refusal.problems]
        return refusal

    # What it will do

    def effect(self, effect: Effect) -> list[Part]:
        parts = [Part(f"Receipt {each.number or ''}", [("", [*self._receipt(each)])]) for each in effect.receipts]
        parts += [Part(f"Order {each.reference}", [("", [*_order(each)])]) for each in effect.orders]
        for customer in effect.customers:
            credit = [_credit(each) for each in customer.credit] or [Sentence("They have no credit or debt.", "stays")]
            lines = [(self.names[each.before.plan], [*self._subscription(each)]) for each in customer.subscriptions]
            lines += [(f"{self.names[each.plan]} (new)", [*self._added(each)]) for each in customer.new_subscriptions]
            parts.append(Part(f"{customer.name} ({customer.account_number})", [("", credit), *lines]))
        if effect.totals:
            parts.append(Part("Your books", [("", [*map(_total, effect.totals)])]))
        return parts

    def _added(self, state: SubscriptionState) -> Iterator[Sentence]:
        yield self._end(None, state.paid_until)
        if state.login:
            yield Sentence(f"The login {state.login} {'starts working' if state.login_works else 'is shut out'}.")

    def _receipt(self, effect: ReceiptEffect) -> Iterator[Sentence]:
        before, after, currency = effect.before, effect.after, effect.currency
        if after.void and not before.void:
            yield Sentence("It becomes void, and counts for nothing.")
        if after.amount_minor != before.amount_minor:
            old, new = Money(before.amount_minor, currency), Money(after.amount_minor, currency)
            yield Sentence(f"Its amount changes from {old} to {new}.")
        if back_minor := after.reversed_minor - before.reversed_minor:
            verb = "is booked" if back_minor > 0 else "is no longer booked"
            yield Sentence(f"{Money(abs(back_minor), currency)} of it {verb} as gone back.")
        if (after.customer, after.order) != (before.customer, before.order):
            yield Sentence(f"It moves from {self._owner(before)} to {self._owner(after)}.")

    def _owner(self, state: ReceiptState) -> str:
        return f"order {state.order}" if state.order else self.names[state.customer] if state.customer else "no owner"

    def _subscription(self, effect: SubscriptionEffect) -> Iterator[Sentence]:
        before, after = effect.before, effect.after
        if after.plan != before.plan:
            yield Sentence(f"The plan becomes {self.names[after.plan]} now.")
        if after.next_plan and after.next_plan_at:
            is_new = (after.next_plan, after.next_plan_at) != (before.next_plan, before.next_plan_at)
            text = f"The plan becomes {self.names[after.next_plan]} on {self._when(after.next_plan_at)}."
            yield Sentence(text, "changes" if is_new else "stays")
        elif before.next_plan and before.next_plan != after.plan:
            yield Sentence(f"The change to {self.names[before.next_plan]} is called off.")
        yield self._end(before.paid_until, after.paid_until)

        old, new = (labels.status(state.status)[0].lower() for state in (before, after))
        yield Sentence(f"It stays {new}.", "stays") if new == old else Sentence(f"It is {old}, and will be {new}.")

        if before.login and before.login_works and not (after.login_works and after.login == before.login):
            yield Sentence(f"The login {before.login} stops working.", "harms")
        elif after.login and not after.login_works:
            yield Sentence(f"The login {after.login} stays shut out.", "stays")
        if after.login_works:
            is_same = (before.login, before.login_works) == (after.login, True)
            why = " until it is cut off" if after.status == "expired" else ""
            text = f"The login {after.login} {'keeps' if is_same else 'starts'} working{why}."
            yield Sentence(text, "stays" if is_same else "changes")

    def _end(self, before: datetime | None, after: datetime | None) -> Sentence:
        if after is None:
            lost = before and Sentence(f"It loses all its time, which ran until {self._when(before)}.")
            return lost or Sentence("It has no paid time.", "stays")
        if after == before:
            return Sentence(f"Its end stays {self._when(after)}.", "stays")
        if before is None:
            return Sentence(f"It will be paid until {self._when(after)}.")
        return Sentence(f"Its end moves from {self._when(before)} to {self._when(after)}.")


def _credit(effect: CreditEffect) -> Sentence:
    def balance(minor: int) -> str:
        return f"a debt of {Money(-minor, effect.currency)}" if minor < 0 else str(Money(minor, effect.currency))

    before, after = effect.before_minor, effect.after_minor
    if after == before:
        return Sentence(f"Their credit stays {balance(after)}.", "stays")
    tone: Literal["harms", "changes"] = "harms" if after < min(before, 0) else "changes"
    return Sentence(f"Their credit goes from {balance(before)} to {balance(after)}.", tone)


def _total(effect: TotalEffect) -> Sentence:
    rises, falls = _TOTALS[effect.total]
    amount = Money(abs(effect.change_minor), effect.currency)
    return Sentence((rises if effect.change_minor > 0 else falls).format(amount))


def _order(effect: OrderEffect) -> Iterator[Sentence]:
    before, after = effect.before, effect.after
    if after.status != before.status and not {after.status, before.status} <= _OPEN:
        yield Sentence("It will be open again." if after.status in _OPEN else f"It will be {after.status}.")
    if after.paid_minor != before.paid_minor:
        old, new = Money(before.paid_minor, effect.currency), Money(after.paid_minor, effect.currency)
        yield Sentence(f"What is paid on it goes from {old} to {new}.")
