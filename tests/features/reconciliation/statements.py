"""Statements as the M-Pesa portal writes them, and what the books hold after one."""

from datetime import datetime

from tests.infra.spreadsheets.saving import as_csv

BOOKS_FROM = "2026-01-01T00:00:00Z"
SHORTCODE = "600200"

_SINGLE = [
    *("Receipt No.", "Completion Time", "Initiation Time", "Details", "Transaction Status", "Paid In", "Withdrawn"),
    *("Balance", "Balance Confirmed", "Reason Type", "Other Party Info", "Linked Transaction ID", "A/C No."),
]
_COMBINED = [
    *("Receipt No", "Completion Time", "Details", "Transaction Status"),
    *("Paid In (KSHs)", "Withdrawn (KSHs)", "Balance (KSHs)"),
]


def move(code, time, details, shillings, *, linked="", account="", status="Completed", day="2026-04-03"):
    return code, datetime.fromisoformat(f"{day} {time}"), details, shillings, linked, account, status


def paid(code, time, shillings, account, name="ZAWADI MFANO", **more):
    details = f"Pay Bill from 25471****123 - {name} Acc. {account}"
    return move(code, time, details, shillings, account=account, **more)


# 3 April, so that each date reads both ways.
DAY = [
    paid("UD31AAA001", "08:00:05", 1500, "850060"),
    move("UD31AAA001", "08:00:05", "Pay Bill Charge", -5),
    paid("UD31AAA002", "09:30:10", 2000, "0077", "REVERSAL - SETTLEMENT CHARGE"),
    paid("UD31AAA003", "10:00:15", 700, "850060"),
    move("UD31AAA004", "11:00:20", "Business Payment to 25472****456 - JUMA MFANO", -1000),
    move("UD31AAA004", "11:00:20", "B2C Payment Charge", -9),
    move("UD31AAA005", "12:00:25", "Pay Utility Reversal by SHOP\\clerk", -700, linked="UD31AAA003"),
    paid("UD31AAA006", "13:00:30", 400, "850060", status="Failed"),
    move("UD31AAA007", "23:00:35", "Utility Account to Organization Settlement Account", -2000),
]


def _with_balances(moves, balance):
    for each in moves:
        balance += each[3] if each[6] == "Completed" else 0
        yield *each, balance


def single(moves=DAY, *, opening=100, shortcode=SHORTCODE, time="{:%d-%m-%Y %H:%M:%S}".format, titles=True):
    """The rows of the export for one account."""
    rows = [
        [code, time(at), time(at), details, status, max(sum_, 0) or "", min(sum_, 0) or "", left, "true", "", "", *rest]
        for code, at, details, sum_, *rest, status, left in _with_balances(moves, opening)
    ]
    above = [
        ["Short Code:", shortcode],
        ["Account:", "Utility Account"],
        ["Opening Balance:", opening, "Closing Balance:", rows[-1][7], "Available Balance:", ""],
    ]
    return [*(above if titles else []), _SINGLE, *rows[::-1]]


def combined(moves=DAY, *, opening=100):
    rows = [
        [code, f"{at:%d/%m/%Y %H:%M:%S}", details, status, *(f"{n:,.2f}" for n in (max(sum_, 0), min(sum_, 0), left))]
        for code, at, details, sum_, _, _, status, left in _with_balances(moves, opening)
    ]
    return [_COMBINED, *rows[::-1]]


async def paybill(merchant, **more):
    options = {"books_from": BOOKS_FROM, "credentials": {"shortcode": SHORTCODE}, "webhooks": False}
    return await merchant.connect("mpesa", **options | more)


async def upload(connection, file, *, expect=200, **query):
    data = file if isinstance(file, bytes) else as_csv(file)
    params = {"connection": connection.id, **query}
    reply = await connection.merchant.request("POST", "/v1/statements", key=None, data=data, params=params)
    assert reply.status == expect, reply.body
    return reply.json


def counts(report):
    return {name: each["count"] for name, each in report.items() if isinstance(each, dict) and each["count"]}


async def receipts(merchant):
    return sorted(
        (each["number"], each["leg"], each["amount_minor"], each["fee_minor"])
        for each in await merchant.all("receipts")
        if not each["merged_into"]
    )


async def review_kinds(merchant):
    return sorted(review["kind"] for review in await merchant.open_reviews())


async def stored(merchant):
    """How many rows the tenant has in each table that an import writes to."""
    tables = ("receipts", "receipt_keys", "entries", "notices", "reviews", "events", "audit")
    count = "SELECT count(*) FROM {} WHERE tenant_id = $1"
    return {table: await merchant.world.db.fetchval(count.format(table), merchant.tenant.id) for table in tables}
