"""A bank's or a gateway's export, read by a saved mapping. Only money in is booked, and a bank's side of a top-up."""

import re
from datetime import date
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from risiti.common.money import exponent
from risiti.common.placeholders import is_blank, is_placeholder
from risiti.features.reconciliation.statements import row_keys
from risiti.features.reconciliation.statements.mappings import Rules
from risiti.infra.spreadsheets import BadFile, Dates, Layout, Row, Table, keyword
from risiti.rails import networks
from risiti.rails.networks import MPESA, NETWORKS, Network
from risiti.rails.rail import Rail
from risiti.rails.statements.balances import running_check
from risiti.rails.statements.formats import ExportFormat
from risiti.rails.statements.lines import Line, Lines
from risiti.rails.statements.narration import with_wrapped
from risiti.rails.statements.rows import (
    TEXT_LENGTH,
    entries,
    is_summary,
    minor,
    mpesa_code,
    signed_minor,
    without_repeats,
)
from risiti.rails.statements.statement import Statement
from risiti.tenants.connection import Connection

# Left unread, these would credit a failed payment, or dollars as shillings.
_ALWAYS_READ = {"status": ["Status", "Transaction Status", "Payment Status"], "currency": ["Currency"]}
# Some banks give every amount without a sign, and its direction beside it.
_DIRECTION = {"direction": ["Dr/Cr", "Cr/Dr", "D/C", "Debit/Credit", "Credit/Debit", "Transaction Type", "Type"]}
_DEBIT = ("d", "dr", "debit", "withdrawal")
_REVERSAL = re.compile(r"\brevers(?:al|ed)", re.IGNORECASE)
_NAMELESS = "It has no id or code to tell it from money in the books. If it is new, record it by hand."


def read(data: bytes, rules: Rules, connection: Connection) -> Statement:
    named = {column: [heading] for column, heading in rules.columns.model_dump(exclude_none=True).items()}
    export = connection.rail.export_format
    unasked = _ALWAYS_READ | (_DIRECTION if "amount" in named and export.has_direction_column else {})
    table = Table(data, Layout(named, {column: each for column, each in unasked.items() if column not in named}))
    zone = ZoneInfo(rules.time_zone or connection.tenant.time_zone)
    witness = partial(_code_has_date, export)
    dates = Dates(table, "date", zone, order=rules.date_order, witness=witness, fix="Set the mapping's date_order")
    reader = _Reader(rules, connection.rail, dates)
    notes: list[str] = []
    every = (reader.line(row, wrapped) for row, wrapped in entries(table, dates))
    lines = Lines(row_keys.give(without_repeats(every, notes), connection.id))
    is_nameless = any(line.why == _NAMELESS for line in lines) and not any(line.kind == "in" for line in lines)
    if is_nameless and not any(row.text("id") or _code_in(row) for row in table):
        raise BadFile("No payment in the file has an id or a code. Map the column that holds one.")
    statement = Statement(lines=lines, notes=notes, unread_columns=table.unread())
    statement.at_bank, statement.money_in_only = connection.rail.is_bank, True
    if lines:
        statement.since = min(line.when.start for line in lines)
        statement.last = max((line.when for line in lines), key=lambda when: when.start)
        statement.until = statement.last.start
        statement.complete = ("in",)
    for currency in sorted({line.currency for line in lines}):
        moved = (line for line in lines if line.moved and line.currency == currency)
        statement.balances += running_check(None, currency, moved)
    return statement


def _code_in(row: Row) -> str:
    return row.text("code") or row.text("mpesa_code")


def _code_has_date(export: ExportFormat, row: Row, day: date) -> bool:
    """A code's own date shows whether 03/04 is in March or in April."""
    code = _code_in(row).upper() or export.read_narration(row.text("details")[:TEXT_LENGTH]).code
    return MPESA.day_of(code or "") == day


class _Reader:
    def __init__(self, rules: Rules, rail: Rail[Any], dates: Dates) -> None:
        self._rules, self._rail, self._dates = rules, rail, dates
        self._export = rail.export_format
        self._networks = [each for each in rail.networks or NETWORKS.values() if rail.country in (None, each.country)]
        self._paid = set(map(keyword, rules.paid_statuses))
        self._credits: dict[tuple[str, ...], bytes] = {}

    def line(self, row: Row, wrapped: str) -> Line:
        currency, details, status = self._currency(row), row.text("details"), row.text("status")
        signed = signed_minor(row, currency)
        if signed and keyword(row.text("direction")) in _DEBIT:
            signed = -abs(signed)
        line = Line(
            kind="aside",
            number=self._id(row),
            when=self._dates.of(row),
            signed_minor=signed or 0,
            currency=currency,
            details=details[:TEXT_LENGTH],
            balance_minor=minor(row, "balance", currency),
        )
        if "status" in row.places and keyword(status) not in self._paid:
            return line._replace(moved=False, why=f"Its status is {status[:40] or 'blank'}.")
        if signed is None and "amount" in row.places and not is_summary(details):
            raise row.refusal("amount", "leaves the row incomplete. Use the original file")
        if word := next((word for word in self._rules.not_income if word.casefold() in details.casefold()), None):
            return self._aside(line, f'The mapping says that "{word}" is not income.')
        if _REVERSAL.search(details) and signed:
            return line._replace(kind="unclear", why="It seems to be a reversal, and does not say of what.")
        if not signed or signed < 0:
            return self._aside(line, "Money out is not booked from an export." if signed else "No money came in.")
        return self._credit(row, wrapped, line)

    def _aside(self, line: Line, why: str) -> Line:
        if not (self._rail.is_bank and line.signed_minor) or _REVERSAL.search(line.details):
            return line._replace(why=why)
        keys = self._rail.statement_keys(line.number, line.when.start) if line.number else ()
        return line._replace(why=why, may_be_own=True, keys=keys, channel=self._export.channel_in(line.details))

    def _id(self, row: Row) -> str:
        id = row.reference("id")[:TEXT_LENGTH]
        return id if self._export.is_id(id) else ""

    def _credit(self, row: Row, wrapped: str, line: Line) -> Line:
        details = line.details if self._rules.mpesa_in_details and MPESA in self._networks else ""
        narration = with_wrapped(self._export.read_narration, details, wrapped)
        network, code = (MPESA, narration.code) if is_placeholder(_code_in(row)) else self._code(row, line.currency)
        listed, ours = (row.reference(column)[:TEXT_LENGTH] for column in ("account_reference", "payment_reference"))
        line = line._replace(references=narration.references if is_blank(listed) else (listed,))
        keys = tuple(dict.fromkeys([*([network.key(code)] if code else []), *self._own_keys(row, line)]))
        if not keys:
            return line._replace(kind="unclear", why=_NAMELESS)
        possible_network = (
            self._rail.network_for(line.currency, self._rail.country) if self._export.may_omit_codes else None
        )
        fee_minor = abs(minor(row, "fee", line.currency) or 0)
        asked_minor = minor(row, "requested_amount", line.currency) or 0
        credit = line._replace(
            kind="in",
            number=code or line.number,
            keys=keys,
            network=network if code else possible_network,
            channel=self._export.channel_in(line.details),
            fee_minor=fee_minor,
            surcharge_minor=min(line.signed_minor - asked_minor, fee_minor)
            if 0 < asked_minor < line.signed_minor
            else 0,
            provider_reference=(line.number or None) if is_placeholder(ours) else ours,
            payer_name=row.text("payer_name")[:TEXT_LENGTH] or None,
            msisdn=_phone(row) or narration.msisdn,
        )
        digest = credit.digest
        if self._credits.setdefault(keys, digest) != digest:  # Two payments under one id would be booked as one.
            raise row.refusal("id", "is also on an earlier row that differs. Map a column that is unique to a payment")
        return credit

    def _code(self, row: Row, currency: str) -> tuple[Network, str]:
        if "mpesa_code" in row.places:
            return MPESA, mpesa_code(row, "mpesa_code")
        possible = [each for each in self._networks if each.currency == currency]
        if name := row.text("network") or self._rules.network:
            possible = networks.named(name, possible)
        if not possible:
            raise row.refusal("code", f"is on no network that Risiti knows for this connection in {currency}")
        try:
            return networks.read_code(row.text("code"), possible)
        except networks.Ambiguous as error:
            raise row.refusal("code", f"{error}. Give the mapping a network, or a column for it") from None
        except ValueError as error:
            raise row.refusal("code", str(error)) from None

    def _own_keys(self, row: Row, line: Line) -> tuple[str, ...]:
        if not line.number:
            return ()
        try:
            return self._rail.statement_keys(line.number, line.when.start)
        except ValueError as error:
            raise row.refusal("id", str(error).rstrip(".")) from None

    def _currency(self, row: Row) -> str:
        currency = row.text("currency").upper() or self._rules.currency
        try:
            exponent(currency)
        except ValueError:
            raise row.refusal("currency", "is not an ISO 4217 currency") from None
        return currency


def _phone(row: Row) -> str | None:
    """Spreadsheets round phone numbers, and no payment is refused over that."""
    text = row.text("payer_phone")
    return None if is_placeholder(text) or "E+" in text.upper() else row.reference("payer_phone")[:32]
