"""An earlier system's customer as a line of the import. A bad phone or email stops nobody from coming."""

import re

from risiti.books.model import reference_key
from risiti.common import phones
from risiti.common.fields import parse
from risiti.common.money import Money
from risiti.common.placeholders import is_placeholder
from risiti.errors import Invalid
from risiti.features.customers.customers import CustomerChange, NewCustomer
from risiti.features.imports.lines import Line
from risiti.features.takeover.model import OldSubscriber, Unfit
from risiti.infra.spreadsheets.cells import tidy


def line_of(old: OldSubscriber, number: int, country: str, currency: str, notes: list[str]) -> Line:
    """Adds to `notes` what it has to leave out."""
    account_key, name = reference_key(old.account), tidy(old.name)[:200] or old.account
    try:
        form = parse(NewCustomer, {"account_number": old.account, "name": name})
    except Invalid:
        form = None
    if not form or not account_key:
        raise Unfit("Their user name cannot be an account number. Rename them first.")
    try:
        opening = Money.from_major(old.balance, currency)
    except ValueError:
        raise Unfit(f"Their balance, {old.balance}, is no amount of {currency}.") from None
    phone, email = _phone(old, country, notes), _email(old, notes)
    return Line(number, form.account_number, account_key, form.name, phone, email, opening)


def _phone(old: OldSubscriber, country: str, notes: list[str]) -> str | None:
    if is_placeholder(old.phone):
        notes.append("They have no phone number, so they get no texts.")
        return None
    first, *others = re.split(r"[,;/]", tidy(old.phone))
    try:
        phone = phones.e164(first, country)
    except Invalid:
        notes.append(f"Their phone, {tidy(old.phone)}, is not a phone number, so they get no texts.")
        return None
    if others:
        notes.append(f"Of their phones, {tidy(old.phone)}, only the first is kept.")
    return phone


def _email(old: OldSubscriber, notes: list[str]) -> str | None:
    try:
        return None if is_placeholder(old.email) else parse(CustomerChange, {"email": old.email}).email
    except Invalid:
        notes.append(f"Their email, {tidy(old.email)}, is not an address, and is left out.")
        return None
