"""Importing customers with their opening balances. Nothing is saved unless every line is right."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import Field

from risiti.books import accounts
from risiti.books.accounts import OPENING
from risiti.books.door import BATCH_SIZE, Books
from risiti.books.folio import Folio
from risiti.books.load import Wanted
from risiti.books.model import Customer
from risiti.db import Sql, lock_id
from risiti.errors import Invalid
from risiti.fields import CurrencyCode, Form, View
from risiti.imports import lines
from risiti.imports.lines import MAX_ERRORS, Line, LineError
from risiti.money import Money
from risiti.tables import BadFile
from risiti.tenants.keys import Caller

_PREVIEW_LINES = 20
_CURRENCIES = {"GH": "GHS", "KE": "KES", "NG": "NGN", "RW": "RWF", "TZ": "TZS", "UG": "UGX", "ZA": "ZAR", "ZM": "ZMW"}

Outcome = Literal["created", "updated", "unchanged", "kept"]


class Options(Form):
    dry_run: bool = Field(False, description="Say what would happen, and save nothing.")
    update: bool = Field(False, description="Replace the name, phone and email of customers who exist already.")
    currency: CurrencyCode | None = Field(None, description="For lines that name none. Unset: the tenant's country's.")


class PreviewLine(View):
    line: int
    outcome: Outcome
    account_number: str
    name: str
    phone: str | None
    email: str | None
    opening_minor: int | None
    currency: str | None


class Imported(View):
    dry_run: bool
    columns: dict[str, str] = Field(description="The heading under which each field was read. Others are ignored.")
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    kept: int = Field(0, description="Customers whose details differ from the file's, and stay without `update`.")
    credit_minor: dict[str, int] = Field({}, description="Opening credit that this import gives, by currency.")
    owed_minor: dict[str, int] = Field({}, description="Opening debts that this import records, by currency.")
    preview: list[PreviewLine] = Field([], description=f"The first {_PREVIEW_LINES} lines, as they were read.")
    errors: list[LineError] = Field([], description=f"The first {MAX_ERRORS}.")

    def count(self, step: "_Step") -> None:
        setattr(self, step.outcome, getattr(self, step.outcome) + 1)
        if opening := step.opening:
            sums = self.credit_minor if opening.minor > 0 else self.owed_minor
            sums[opening.currency] = sums.get(opening.currency, 0) + abs(opening.minor)
        if len(self.preview) < _PREVIEW_LINES:
            line = step.line
            self.preview.append(
                PreviewLine(
                    line=line.number,
                    outcome=step.outcome,
                    account_number=line.account_number,
                    **_details(line),
                    opening_minor=line.opening and line.opening.minor,
                    currency=line.opening and line.opening.currency,
                )
            )


@dataclass(frozen=True, slots=True)
class _Step:
    """What one line asks of the books as they stand."""

    line: Line
    outcome: Outcome
    customer_id: str | None
    opening: Money | None
    """Still to be posted."""
    error: LineError | None = None


async def run(books: Books, caller: Caller, data: bytes, options: Options) -> Imported:
    """It saves a batch at a time, so an import that is cut short is finished by sending the file again."""
    tenant = caller.tenant
    currency = options.currency or _CURRENCIES.get(tenant.country)
    if currency is None:
        raise Invalid("currency", f"is needed for a tenant in {tenant.country}.")
    reading = await asyncio.to_thread(lines.read, data, tenant.country, currency)

    preview, errors = Imported(dry_run=True, columns=reading.columns), reading.errors
    for batch in _batches(reading.lines):
        for step in await _plan(books.db, tenant.id, batch, options):
            if step.error:
                errors.append(step.error)
            else:
                preview.count(step)
    preview.errors = sorted(errors, key=lambda error: error.line)[:MAX_ERRORS]
    if options.dry_run:
        return preview
    _refuse(preview.errors, "Nothing was imported.")

    done = Imported(dry_run=False, columns=reading.columns)
    for batch in _batches(reading.lines):
        for step in await books.db.atomically(partial(_save, books, caller, batch, options)):
            done.count(step)
    return done


def _batches(every: Sequence[Line]) -> Iterator[Sequence[Line]]:
    return (every[start : start + BATCH_SIZE] for start in range(0, len(every), BATCH_SIZE))


def _refuse(errors: Sequence[LineError], consequence: str) -> None:
    if errors:
        more = f" A dry run lists {len(errors) - 1} more." if len(errors) > 1 else ""
        raise BadFile(f"{errors[0].detail}{more} {consequence}", errors=errors)


def _details(line: Line) -> dict[str, str | None]:
    return {"name": line.name, "phone": line.phone, "email": line.email}


def _given(line: Line) -> dict[str, str]:
    """A blank cell erases nothing."""
    return {name: value for name, value in _details(line).items() if value}


async def _plan(db: Sql, tenant_id: str, batch: Sequence[Line], options: Options) -> list[_Step]:
    rows = await db.fetch(
        f"""SELECT customers.*, opening.* FROM unnest($2::text[]) AS wanted(key),
            LATERAL (SELECT id, account_key, name, phone, email FROM customers
                     WHERE tenant_id = $1 AND account_key = wanted.key OFFSET 0) AS customers
            LEFT JOIN LATERAL (
                SELECT CASE debit WHEN '{OPENING}' THEN amount_minor ELSE -amount_minor END AS minor, currency
                FROM entries WHERE tenant_id = $1 AND cause_id = customers.id
                  AND (debit = '{OPENING}' OR credit = '{OPENING}') OFFSET 0) AS opening ON true""",
        *(tenant_id, [line.account_key for line in batch]),
    )
    known = {row["account_key"]: row for row in rows}

    def step(line: Line) -> _Step:
        opening = line.opening if line.opening and line.opening.minor else None
        if (row := known.get(line.account_key)) is None:
            return _Step(line, "created", None, opening)
        same = all(row[name] == value for name, value in _given(line).items())
        outcome: Outcome = "unchanged" if same else "updated" if options.update else "kept"
        if row["minor"] is None:
            return _Step(line, outcome, row["id"], opening)
        posted, error = Money(row["minor"], row["currency"]), None
        if line.opening not in (None, posted):
            detail = f"{line.account_number} opened with {posted}, not {line.opening}, and a customer opens only once."
            error = LineError(line.number, f"Line {line.number}: {detail} Leave the balance blank.")
        return _Step(line, outcome, row["id"], None, error)

    return [step(line) for line in batch]


async def _save(books: Books, caller: Caller, batch: Sequence[Line], options: Options, tx: Sql) -> list[_Step]:
    tenant_id, keys = caller.tenant.id, [line.account_key for line in batch]
    # The locks that creating a customer takes, and then those that guard their details and credit.
    locks = sorted(lock_id(tenant_id, "account", key) for key in keys)
    await tx.execute("SELECT pg_advisory_xact_lock(id) FROM unnest($1::bigint[]) AS locks(id)", locks)
    await tx.execute(
        """SELECT FROM customers WHERE tenant_id = $1 AND id = ANY (ARRAY (
               SELECT (SELECT id FROM customers WHERE tenant_id = $1 AND account_key = key)
               FROM unnest($2::text[]) AS wanted(key)))
           ORDER BY id FOR NO KEY UPDATE""",
        *(tenant_id, keys),
    )
    steps = await _plan(tx, tenant_id, batch, options)
    _refuse([step.error for step in steps if step.error], "Another import ran meanwhile, and this one stopped there.")
    wanted = Wanted(ids={step.customer_id for step in steps if step.customer_id})
    await books.amend_in(tx, caller.actor, wanted, lambda folio: [_take(folio, step) for step in steps])
    return steps


def _take(folio: Folio, step: _Step) -> Customer:
    line = step.line
    if step.customer_id is None:
        account = {"account_number": line.account_number, "account_key": line.account_key}
        customer = folio.add(Customer, "cus", **account, **_details(line))
        folio.note(customer, None, "created", "imported")
    else:
        customer = folio.get(Customer, step.customer_id)
    if step.outcome == "updated":
        folio.change(customer, **_given(line))
        folio.note(customer, None, "changed", "imported")
    if opening := step.opening:
        theirs = accounts.customer(customer.id)
        debit, credit = (OPENING, theirs) if opening.minor > 0 else (theirs, OPENING)
        folio.post(debit, credit, Money(abs(opening.minor), opening.currency), "opening balance", None, customer.id)
        folio.note(customer, None, "opened", str(opening))
    return customer
