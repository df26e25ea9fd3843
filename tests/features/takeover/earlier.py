"""PHPNuxBill and daloRADIUS as an ISP has them: their own tables, and the rows that they leave in RADIUS."""

import hashlib
from collections import defaultdict
from datetime import timedelta
from zoneinfo import ZoneInfo

from risiti.common.fields import parse
from risiti.features.takeover import sources, takeovers
from risiti.features.takeover.forms import Choices, SourceDatabase
from risiti.tenants.keys import operator_of
from tests.support.freeradius import stock
from tests.support.mariadb import open_mysql_tables

ZONE = ZoneInfo("Asia/Jakarta")  # PHPNuxBill's default, which many never change.
_NUX = """
CREATE TABLE tbl_appconfig (setting text, value text);
CREATE TABLE tbl_bandwidth (id int, rate_down int, rate_down_unit char(4), rate_up int, rate_up_unit char(4),
    burst varchar(128));
CREATE TABLE tbl_plans (id int, name_plan varchar(40), id_bw int, price varchar(40), type varchar(10), validity int,
    validity_unit varchar(10), is_radius int, pool varchar(40), plan_expired int, device varchar(32));
CREATE TABLE tbl_customers (id int, username varchar(45), password varchar(45), pppoe_username varchar(32),
    pppoe_password varchar(45), pppoe_ip varchar(32), fullname varchar(45), phonenumber varchar(20),
    email varchar(128), balance decimal(15, 2), service_type varchar(10), status varchar(10));
CREATE TABLE tbl_user_recharges (id int AUTO_INCREMENT PRIMARY KEY, customer_id int, username varchar(32), plan_id int,
    namebp varchar(40), expiration date, time time, status varchar(20), routers varchar(32), type varchar(15));
CREATE TABLE tbl_routers (id int, name varchar(32), ip_address varchar(128), username varchar(50),
    password varchar(60), enabled int);
CREATE TABLE tbl_customers_fields (customer_id int, field_name varchar(255), field_value varchar(255));
CREATE TABLE tbl_voucher (code varchar(55), status varchar(25));
"""
_DALO = """
CREATE TABLE userinfo (username varchar(128), firstname text, lastname text, company text, email text,
    mobilephone text, workphone text, homephone text);
CREATE TABLE userbillinfo (id int, username varchar(128), planName text, contactperson text, phone text, email text,
    batch_id int);
CREATE TABLE billing_plans (id int, planName text, planCost text, planCurrency text, planRecurringPeriod text);
CREATE TABLE invoice (id int, user_id int);
CREATE TABLE invoice_items (invoice_id int, amount decimal(10, 2), tax_amount decimal(10, 2));
CREATE TABLE payment (invoice_id int, amount decimal(10, 2));
"""


class Database:
    """Rows are gathered, and `save` inserts each table's together."""

    def __init__(self, merchant, tables):
        self.merchant, self.world, self.tables, self._new = merchant, merchant.world, tables, defaultdict(list)
        self.caller, self.now = operator_of(merchant.tenant), merchant.world.clock.now()
        self.passwords = {}

    @classmethod
    async def open(cls, merchant, mariadb, *, is_connected=True):
        world, schema = merchant.world, stock("schema.sql", "mysql") + cls.schema
        this = cls(merchant, await world.stack.enter_async_context(open_mysql_tables(mariadb, world.clock, schema)))
        if is_connected:
            await merchant.post("/v1/radius_databases", this.tables.form)
            await world.until_idle()
        return this

    def add(self, table, **row):
        self._new[table, tuple(row)].append(tuple(row.values()))

    def pairs(self, table, name, pairs):
        column = "groupname" if "group" in table else "username"
        for attribute, value in pairs.items():
            self.add(table, **{column: name}, attribute=attribute, op=":=", value=value)

    async def save(self):
        for (table, columns), rows in self._new.items():
            numbers = iter(range(1, len(rows) * len(columns) + 1))
            places = ", ".join(f"({', '.join(f'${next(numbers)}' for _ in columns)})" for _ in rows)
            values = [value for row in rows for value in row]
            await self.tables.pool.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {places}", *values)
        self._new.clear()

    async def radius_rows(self):
        names = ("radcheck", "radreply", "radusergroup", "radgroupcheck", "radgroupreply", "radacct", "nas")
        return {name: await self.tables.pool.fetch(f"SELECT * FROM {name} ORDER BY 1, 2") for name in names}

    async def proposal(self, **choices):
        server, chosen = parse(SourceDatabase, self.tables.form), parse(Choices, choices)
        old = await sources.read(self.world.engine, self.merchant.tenant, self.source, server, chosen)
        return takeovers.Proposal(old=old, choices=chosen)

    async def preview(self, **choices):
        return await takeovers.preview(self.world.engine, self.caller, await self.proposal(**choices))

    async def apply(self, **choices):
        report = await takeovers.apply(self.world.engine, self.caller, await self.proposal(**choices))
        await self.world.until_idle()
        return report

    async def subscription(self, login):
        (found,) = await self.merchant.all("subscriptions", login=login)
        return found


class PhpNuxBill(Database):
    source, schema = "phpnuxbill", _NUX

    def __init__(self, merchant, tables):
        super().__init__(merchant, tables)
        self._plans, self._ids = {}, iter(range(1, 10_000))
        self.add("tbl_appconfig", setting="timezone", value=ZONE.key)

    def plan(self, name, price="1000", up=5, down=10, burst="", **more):
        id = len(self._plans) + 1
        row = {"type": "PPPOE", "validity": 1, "validity_unit": "Months", "pool": "paid", "plan_expired": 0}
        self._plans[name] = row = row | {"id": id, "name_plan": name, "device": "Radius"} | more
        self.add("tbl_plans", **row, id_bw=id, price=price, is_radius=row["device"] == "Radius")
        units = {"rate_up_unit": "Mbps", "rate_down_unit": "Mbps"}
        self.add("tbl_bandwidth", id=id, rate_up=up, rate_down=down, burst=burst, **units)
        rates = {"Ascend-Data-Rate": f"{down}000000", "Mikrotik-Rate-Limit": f"{up}M/{down}M {burst}".strip()}
        self.pairs("radgroupreply", f"plan_{id}", rates)
        return id

    def customer(self, name, plan=None, days=10, *, login=None, router="radius", **more):
        """With `days` below 0 they have expired, and PHPNuxBill's timer has dealt with them."""
        id, login = next(self._ids), login or name
        row = {"password": "portal", "pppoe_password": f"pw-{name}", "pppoe_username": "", "pppoe_ip": "", "email": "1"}
        row |= {"fullname": f"{name} Mfano", "phonenumber": f"0711{id:06}", "balance": 0, "status": "Active"} | more
        self.add("tbl_customers", id=id, username=name, service_type="PPPoE", **row)
        if not plan:
            return
        plan, end = self._plans[plan], (self.now + timedelta(days=days)).astimezone(ZONE)
        when = {"expiration": f"{end:%F}", "time": f"{end:%T}", "status": "on" if days > 0 else "off"}
        of_plan = {"plan_id": plan["id"], "namebp": plan["name_plan"], "type": plan["type"], "routers": router}
        self.add("tbl_user_recharges", customer_id=id, username=name, **of_plan, **when)
        self.passwords[login] = password = row["pppoe_password"] or row["password"]
        if plan["device"] != "Radius":
            return
        checks = {"Cleartext-Password": password, "Simultaneous-Use": "1"}
        address = row["pppoe_ip"] or "0.0.0.0"
        if days < 0 and plan["plan_expired"]:
            plan, address = next(each for each in self._plans.values() if each["id"] == plan["plan_expired"]), "0.0.0.0"
        else:
            checks |= {"Max-All-Session": "2592000", "Expiration": f"{end:%d %b %Y %T}"}
            checks |= {} if days > 0 else {"Cleartext-Password": hashlib.md5(name.encode()).hexdigest()}
        self.pairs("radcheck", login, checks)
        self.pairs("radreply", login, {"Framed-Pool": plan["pool"], "Framed-IP-Address": address})
        self.add("radusergroup", username=login, groupname=f"plan_{plan['id']}", priority=1)


class DaloRadius(Database):
    source, schema = "daloradius", _DALO

    def user(self, name, plan=None, groups=(), checks=None, replies=None, **billing):
        self.passwords[name] = f"pw-{name}"
        id = len(self.passwords)
        self.add("userinfo", username=name, firstname=name.title(), lastname="Mfano", mobilephone=f"0722{id:06}")
        self.add("userbillinfo", id=id, username=name, planName=plan, **billing)
        pairs = {"Cleartext-Password": f"pw-{name}"} | (checks or {})
        self.pairs("radcheck", name, {attribute: value for attribute, value in pairs.items() if value})
        self.pairs("radreply", name, replies or {})
        for priority, group in enumerate(groups):
            self.add("radusergroup", username=name, groupname=group, priority=priority)
        return id


def said(remarks):
    """All that a report says of each subject."""
    found = defaultdict(str)
    for remark in remarks:
        found[remark.subject] += remark.text
    return dict(found)


def service(replies):
    """What each login gets from FreeRADIUS, with a speed in one spelling. None if it is refused."""

    def of(reply):
        speed, _, burst = reply.get("Mikrotik-Rate-Limit", "").partition(" ")
        return speed.replace("000k", "M"), burst, reply.get("Framed-Pool"), reply.get("Framed-IP-Address")

    return {login: None if reply is None else of(reply) for login, reply in replies.items()}
