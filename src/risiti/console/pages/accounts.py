"""The accountant's reports for any days, a customer's statement, and a receipt to print."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from starlette.responses import Response, StreamingResponse

from risiti.console import dates
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.customers import customers
from risiti.features.reports import export, journal, ledger, scope
from risiti.features.reports.export import Sheet
from risiti.features.reports.scope import Scope
from risiti.features.virtual_accounts.accounts import to_pay_into
from risiti.infra.spreadsheets.writing import Format, Output

router = Router()

_ROWS_SHOWN = 500
_STATEMENT_ROWS = 5000  # About a hundred printed pages.


@dataclass(frozen=True, slots=True)
class Shown:
    title: str
    lead: str
    columns: dict[str, str]
    """Each field's heading, marked as `ui.table` wants it."""
    totals: str = ""
    """The fields that are added up."""


SHEETS = {
    "trial-balance": Shown(
        "Trial balance",
        "Every account's debits and credits. A balance with a minus sign is a credit.",
        {"name": "Account", "opening": ">~Opening", "debit": ">~Debit", "credit": ">~Credit", "closing": ">Closing"},
        "opening debit credit closing",
    ),
    "providers": Shown(
        "By provider",
        "What each provider collected and paid out. Settled is your own money that left it, less what came in.",
        {"name": "Provider", "opening": ">Opening", "collected": ">Collected", "for_others": ">For others"}
        | {"fees": ">Fees", "refunds": ">Refunds", "payouts": ">Payouts", "settled": ">Settled"}
        | {"adjusted": ">Adjusted", "closing": ">Closing"},
        "opening collected for_others fees refunds payouts settled adjusted closing",
    ),
    "sales": Shown(
        "Sales",
        "A period of service is earned day by day. Until then it is paid in advance.",
        {"name": "Plan", "in_advance_before": ">~In advance before", "sold": ">Sold", "earned": ">Earned"}
        | {"in_advance": ">In advance after"},
        "in_advance_before sold earned in_advance",
    ),
    "customer-balances": Shown(
        "Customers' balances",
        "What each customer had not yet spent. A balance with a minus sign is a debt.",
        {"name": "Customer", "account_number": "Account", "opening": ">~Opening", "added": ">~Added"}
        | {"taken": ">~Taken", "balance": ">Balance"},
        "opening added taken balance",
    ),
    "settlements": Shown(
        "Settlements",
        "Your own money, on its way between providers and the bank.",
        {"date": "Day", "number": "Reference", "step": "~Step", "from_account": "~From", "to_account": "To"}
        | {"amount": ">Amount", "in_transit": ">~In transit"},
    ),
    "ledger": Shown(
        "Ledger",
        "Every line, on the day on which it counts.",
        {"date": "Day", "debit_name": "Debit", "credit_name": "Credit", "number": "~Code", "late_for": "~Late for"}
        | {"amount": ">Amount"},
    ),
}
_STATEMENT = {"date": "Day", "description": "What", "number": "~Code", "order": "~Order"}
_STATEMENT |= {"received": ">Received", "spent": ">Spent", "balance": ">Credit"}


async def _scope(request: ConsoleRequest, first: date) -> Scope:
    """A page that is opened with no query is for the days from `first` to today."""
    if not request.query:
        today = scope.today(request.tenant, request.now)
        request.here = request.here.include_query_params(**{"from": first, "to": today})
    asked = dates.paging(request)
    since, until = (each.date() if each else None for each in (asked.since, asked.until))
    return await scope.open_scope(request.db, request.tenant, request.now, since, until)


async def _table(pages: AsyncIterator[Sequence[Any]], most: int) -> dict[str, Any]:
    rows: list[Any] = []
    async for page in pages:
        rows += page
        if len(rows) > most:
            break
    return {"rows": rows[:most], "is_cut": len(rows) > most}


@router.page("/console/accounts", "viewer")
async def report(request: ConsoleRequest) -> Response:
    days = await _scope(request, scope.today(request.tenant, request.now).replace(day=1))
    sheet = request.query["sheet"] if request.query.get("sheet") in SHEETS else "trial-balance"
    table = await _table(export.REPORTS[sheet][1](days), _ROWS_SHOWN)
    return request.render("accounts/report.html", sheet=sheet, sheets=SHEETS, days=days, **table)


@router.page("/console/accounts/export", "viewer")
async def download(request: ConsoleRequest) -> Response:
    days, customer = dates.paging(request), request.query.get("customer")
    customer_id = (await customers.identify(request.db, request.tenant.id, customer)).id if customer else None
    sheet: Sheet = request.choice("sheet", Sheet) or "trial-balance"
    output = await export.export(request.engine, request.tenant, sheet, days.since, days.until, customer_id=customer_id)
    return as_file(request, output, request.choice("format", Format) or "csv")


def as_file(request: ConsoleRequest, output: Output, format: Format) -> Response:
    return StreamingResponse(output.write(format, ZoneInfo(request.tenant.time_zone)), headers=output.headers(format))


@router.page("/console/customers/{id}/statement", "viewer")
async def statement(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.identify(request.db, request.tenant.id, id)
    days = await _scope(request, (scope.today(request.tenant, request.now) - timedelta(90)).replace(day=1))
    table = await _table(ledger.statement(days, customer.id), _STATEMENT_ROWS)
    names, account = await days.names([f"customer:{customer.id}"]), f"customer:{customer.id}"
    return request.render(
        "accounts/statement.html",
        customer={"id": customer.id, "name": names.owner(account), "account": names.account_number(account)},
        columns=_STATEMENT,
        bank_account=await to_pay_into(request.db, request.tenant.id, customer.id),
        days=days,
        **table,
    )


@router.page("/console/receipts/{id}/print", "viewer")
async def printed_receipt(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    receipt = await journal.receipt(db, tenant_id, id)
    paid = await journal.receipt(db, tenant_id, receipt.reverses) if receipt.reverses else receipt
    return request.render(
        "accounts/receipt.html",
        receipt=receipt,
        paid=paid,
        customer=await customers.identify(db, tenant_id, paid.customer) if paid.customer else None,
        names=await request.names(receipt.connection),
    )
