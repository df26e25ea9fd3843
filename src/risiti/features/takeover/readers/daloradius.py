"""daloRADIUS's own tables. Passwords, speeds and addresses are in RADIUS's rows, which `planning.py` reads itself."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

from risiti.features.takeover.model import OldPlan, OldSubscriber, OldSystem
from risiti.features.takeover.readers.tables import Record, Tables, grouped, radius_routers, text

# Columns are named, since `userbillinfo` also holds card numbers.
QUERIES = {
    "users": "SELECT username, firstname, lastname, company, email, mobilephone, workphone, homephone FROM userinfo",
    "billing": "SELECT id, username, planName, contactperson, phone, email, batch_id FROM userbillinfo ORDER BY id",
    "plans": "SELECT * FROM billing_plans ORDER BY id",
    "checks": """SELECT username, attribute, CASE attribute WHEN 'Expiration' THEN value END AS value
                 FROM radcheck ORDER BY id""",
    "groups": "SELECT username, groupname FROM radusergroup ORDER BY priority",
    "balances": """SELECT user_id, sum(amount) AS amount FROM invoice JOIN (
                       SELECT invoice_id, amount FROM payment
                       UNION ALL SELECT invoice_id, -amount - tax_amount FROM invoice_items
                   ) AS money ON invoice_id = invoice.id GROUP BY user_id""",
}
OPTIONAL: dict[str, str] = {}

DISABLED_GROUP = "daloRADIUS-Disabled-Users"
_PERIODS = {
    "Daily": "P1D",
    "Weekly": "P1W",
    "Monthly": "P1M",
    "Quarterly": "P3M",
    "Semi-Yearly": "P6M",
    "Yearly": "P1Y",
}
_LIMITS = ("planTimeBank", "planTrafficTotal", "planTrafficUp", "planTrafficDown")
_DATE_FORMS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read(tables: Tables, zone: tzinfo) -> OldSystem:
    old = OldSystem(source="daloradius", routers=radius_routers(tables["nas"]))
    old.note("Time zone", f"End dates were read as times in {zone}, which must be the FreeRADIUS server's zone.")
    for row in tables["plans"]:
        name = text(row, "planName")
        old.plans[name.lower()] = OldPlan(
            name=name,
            price=text(row, "planCost"),
            currency=text(row, "planCurrency") or None,
            period=_PERIODS.get(text(row, "planRecurringPeriod")),
        )
        if any(text(row, column).strip("0") for column in _LIMITS):
            old.note(name, "Risiti does not count a plan's hours or data, and a payment does not refill them.")
        if text(row, "planTax").strip("0."):
            old.note(name, f"Its tax of {text(row, 'planTax')}% is not added. Give its price with the tax.")

    users, billing, checks, groups = (grouped(tables[t], "username") for t in ("users", "billing", "checks", "groups"))
    balances = {row["user_id"]: row["amount"] for row in tables["balances"]}
    for key in sorted({*users, *billing, *checks} - {""}):
        login = text((checks[key] or users[key] or billing[key])[0], "username")
        user, bill = next(iter(users[key]), {}), next(iter(billing[key]), {})
        if not (user or bill) and " " in login:  # Such as the row by which Risiti knows this database.
            continue
        if bill.get("batch_id"):
            old.leave_out(login, "It is one of a batch of vouchers, which are another product's job.")
            continue
        subscriber = _subscriber(login, user, bill)
        subscriber.balance = sum((balances.get(row["id"], 0) for row in billing[key]), Decimal())
        _read_service(old, subscriber, text(bill, "planName"), checks[key], groups[key], zone)
    return old


def _subscriber(login: str, user: Record, bill: Record) -> OldSubscriber:
    name = f"{text(user, 'firstname')} {text(user, 'lastname')}".strip()
    phones = [*(text(user, column) for column in ("mobilephone", "workphone", "homephone")), text(bill, "phone")]
    return OldSubscriber(
        account=login,
        name=name or text(user, "company") or text(bill, "contactperson"),
        phone=next(filter(None, phones), ""),
        email=text(user, "email") or text(bill, "email"),
        logins=[login],
    )


def _read_service(
    old: OldSystem,
    subscriber: OldSubscriber,
    plan: str,
    checks: Sequence[Record],
    groups: Sequence[Record],
    zone: tzinfo,
) -> None:
    names = [text(row, "groupname") for row in groups]
    subscriber.disabled = DISABLED_GROUP in names
    # Many owners never use billing plans, and sell a group.
    if not (plan := plan or next((name for name in names if name and name != DISABLED_GROUP), "")):
        old.leave_out(subscriber.account, "They have no billing plan and no group. Give them a plan first.")
        return
    subscriber.plan = plan.lower()
    old.plans.setdefault(subscriber.plan, OldPlan(name=plan))
    if end := next(filter(None, (text(row, "value") for row in checks)), None):
        if not (paid_until := _expiration(end, zone)):
            old.leave_out(subscriber.account, f'Their Expiration, "{end}", is not a date.')
            return
        subscriber.paid_until = paid_until
    old.subscribers.append(subscriber)


def _expiration(written: str, zone: tzinfo) -> datetime | None:
    """A date alone ends as that day begins."""
    if re.fullmatch(r"[0-9]{9,10}", written):
        return datetime.fromtimestamp(int(written), UTC)
    for form in (date + time for date in _DATE_FORMS for time in ("", " %H:%M", " %H:%M:%S")):
        try:
            return datetime.strptime(written, form).replace(tzinfo=zone).astimezone(UTC)
        except (ValueError, OverflowError):
            continue
    return None
