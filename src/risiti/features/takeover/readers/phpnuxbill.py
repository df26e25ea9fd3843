"""PHPNuxBill's own tables. Its CSV exports have no end dates and no passwords."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from risiti.errors import Invalid
from risiti.features.takeover.model import OldPlan, OldRouter, OldSubscriber, OldSystem
from risiti.features.takeover.readers.tables import Record, Tables, grouped, radius_routers, text

# `*`, since versions differ in their columns. Times are read as text, as MySQL allows dates that do not exist.
QUERIES = {
    "settings": "SELECT setting, value FROM tbl_appconfig WHERE setting IN ('timezone', 'enable_tax')",
    "customers": "SELECT * FROM tbl_customers ORDER BY id",
    "plans": "SELECT * FROM tbl_plans ORDER BY id",
    "bandwidths": "SELECT * FROM tbl_bandwidth",
    "recharges": """SELECT customer_id, username, plan_id, namebp, status, routers, type,
                           concat(expiration, ' ', time) AS ends FROM tbl_user_recharges ORDER BY id""",
    "routers": "SELECT * FROM tbl_routers ORDER BY id",
}
OPTIONAL = {
    "tbl_customers_fields": "SELECT * FROM tbl_customers_fields WHERE right(field_name, 4) = 'Bill'",
    "tbl_voucher": "SELECT count(*) AS unused FROM tbl_voucher WHERE status = '0'",
}

_PERIODS = {"Mins": "PT{}M", "Hrs": "PT{}H", "Days": "P{}D", "Months": "P{}M", "Period": "P{}M"}
_NOT_PPPOE = "Risiti takes over PPPoE only. Hotspots and vouchers are another product's job."


def read(tables: Tables, zone: tzinfo | None) -> OldSystem:
    """`zone` is the one that the user named, if any."""
    old = OldSystem(source="phpnuxbill")
    settings = {text(row, "setting"): text(row, "value") for row in tables["settings"]}
    zone = zone or _zone(settings.get("timezone", ""))
    old.note("Time zone", f"End dates were read as times in {zone}.")
    if settings.get("enable_tax") == "yes":
        old.note("Tax", "PHPNuxBill adds tax to its prices, and Risiti does not. Give each price with its tax.")
    if unused := sum(row["unused"] for row in tables["tbl_voucher"]):
        old.note("Vouchers", f"{unused} unused vouchers stay behind. {_NOT_PPPOE}")

    plans = {text(row, "id"): row for row in tables["plans"]}
    _read_plans(old, tables)
    recharges = grouped(tables["recharges"], "customer_id")
    bills = grouped(tables["tbl_customers_fields"], "customer_id")
    for customer in tables["customers"]:
        _read_customer(old, customer, recharges.pop(text(customer, "id"), []), plans, zone)
        for bill in bills[text(customer, "id")]:
            charge = f"{text(bill, 'field_name')} of {text(bill, 'field_value')}"
            old.note(text(customer, "username"), f"PHPNuxBill adds a {charge} to each renewal. Risiti will not.")
    for orphan in (row for rows in recharges.values() for row in rows):
        old.leave_out(text(orphan, "username"), f"It is a voucher, or its customer was deleted. {_NOT_PPPOE}")
    old.routers = [*radius_routers(tables["nas"]), *(_api_router(row) for row in tables["routers"] if row["enabled"])]
    return old


def _zone(name: str) -> tzinfo:
    if name not in available_timezones():
        raise Invalid("time_zone", f'is needed, as PHPNuxBill\'s own setting, "{name[:60]}", names no time zone.')
    return ZoneInfo(name)


def _read_plans(old: OldSystem, tables: Tables) -> None:
    bandwidths = {text(row, "id"): row for row in tables["bandwidths"]}
    for row in tables["plans"]:
        name, unit = text(row, "name_plan"), text(row, "validity_unit")
        if text(row, "type").upper() != "PPPOE":
            old.note(name, f"This {text(row, 'type')} plan stays behind. {_NOT_PPPOE}")
            continue
        if unit == "Period":
            old.note(name, "This Period plan becomes a prepaid one by the month. A late payment moves its due day.")
        bandwidth = bandwidths.get(text(row, "id_bw"))
        old.plans[text(row, "id")] = OldPlan(
            name=name,
            price=text(row, "price"),
            period=_PERIODS[unit].format(row["validity"]) if unit in _PERIODS else None,
            rate_limit=_rate_limit(bandwidth) if bandwidth else None,
            pool=text(row, "pool") or None,
        )


def _rate_limit(row: Record) -> str | None:
    if not (row["rate_up"] and row["rate_down"]):  # PHPNuxBill gives such a profile no limit at all.
        return None
    up, down = (f"{row[rate]}{'k' if row[f'{rate}_unit'] == 'Kbps' else 'M'}" for rate in ("rate_up", "rate_down"))
    return f"{up}/{down} {text(row, 'burst')}".strip()


def _read_customer(
    old: OldSystem, row: Record, recharges: Sequence[Record], plans: dict[str, Record], zone: tzinfo
) -> None:
    account = text(row, "username")
    subscriber = OldSubscriber(
        account=account,
        name=text(row, "fullname"),
        phone=text(row, "phonenumber"),
        email="" if text(row, "email") == "1" else text(row, "email"),  # The column's default.
        balance=row.get("balance") or 0,
        disabled=text(row, "status") not in ("Active", ""),
    )
    pppoe = [each for each in recharges if text(each, "type").upper() == "PPPOE"]
    if not pppoe:
        if recharges or text(row, "service_type") == "Hotspot":
            credit = f" Their balance of {subscriber.balance} stays behind too." if subscriber.balance else ""
            old.leave_out(account, f"They have no PPPoE plan. {_NOT_PPPOE}{credit}")
        else:
            old.note(account, "They never had a plan, so they come as a customer with no subscription.")
            old.subscribers.append(subscriber)
        return
    recharge = max(pppoe, key=lambda each: (each["status"] == "on", text(each, "ends")))
    for other in recharges:
        if other is not recharge and other["status"] == "on":
            old.note(account, f"Their other plan, {text(other, 'namebp')} on {text(other, 'routers')}, stays behind.")
    if text(recharge, "plan_id") not in old.plans:
        old.leave_out(account, f"Their plan, {text(recharge, 'namebp')}, has been deleted. Recharge them first.")
        return
    try:
        subscriber.paid_until = datetime.fromisoformat(text(recharge, "ends")).replace(tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError):
        old.leave_out(account, f"Their end date, {text(recharge, 'ends')}, is not a date.")
        return
    plan = plans[text(recharge, "plan_id")]
    subscriber.plan = text(plan, "id")
    subscriber.on_radius = text(plan, "device").startswith("Radius") or bool(plan.get("is_radius"))
    subscriber.router = None if subscriber.on_radius else text(recharge, "routers")
    subscriber.logins = list(dict.fromkeys(filter(None, [text(row, "pppoe_username"), account])))
    subscriber.password = row.get("pppoe_password") or row["password"] or None
    subscriber.address = text(row, "pppoe_ip") or None
    subscriber.lapsed = recharge["status"] != "on"
    subscriber.parked = subscriber.lapsed and text(plan, "plan_expired") in plans
    old.subscribers.append(subscriber)


def _api_router(row: Record) -> OldRouter:
    """Its port is left behind: PHPNuxBill calls the API without TLS."""
    address = text(row, "ip_address").partition(":")[0]
    return OldRouter(name=text(row, "name"), address=address, user=text(row, "username"), secret=row["password"])
