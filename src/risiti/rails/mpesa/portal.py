"""The M-Pesa portal's two exports: one for a single account, with title rows, and one for all accounts, without."""

import re
from dataclasses import dataclass
from datetime import date

from risiti.common.placeholders import is_placeholder
from risiti.infra.spreadsheets import BadFile, Dates, Layout, Row, Table, When, keyword
from risiti.infra.spreadsheets.dates import readings
from risiti.rails import safaricom
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.details import kind_of, read_details
from risiti.rails.networks import MPESA
from risiti.rails.statements.balances import on_one_account, running_check
from risiti.rails.statements.lines import Line, LineKind, Lines
from risiti.rails.statements.narration import with_wrapped
from risiti.rails.statements.rows import TEXT_LENGTH, entries, minor, mpesa_code, signed_minor, without_repeats
from risiti.rails.statements.statement import BalanceCheck, Statement

_KES = "KES"
_LAYOUT = Layout(
    required={
        "id": ["Receipt No."],
        "date": ["Completion Time"],
        "details": ["Details"],
        "status": ["Transaction Status"],
        "paid_in": ["Paid In", "Paid In (KSHs)"],
        "withdrawn": ["Withdrawn", "Withdrawn (KSHs)"],
    },
    optional={
        "balance": ["Balance", "Balance (KSHs)"],
        "linked": ["Linked Transaction ID"],
        "account": ["A/C No."],
        "currency": ["Currency"],
    },
)
# As the portal writes a time, by whether the export is for a single account. Any other form has been saved again.
_UNTOUCHED = {
    True: re.compile(r"\d\d-\d\d-\d{4} \d\d:\d\d:\d\d"),
    False: re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d"),
}
_SHORTCODE = re.compile(r"[0-9]{5,8}")
_NAMED_SHORTCODE = re.compile(r"(?:ORG|Statements[\W_]for)[\W_](\d{5,8})(?!\d)", re.IGNORECASE)
_NAMED_PERIOD = re.compile(r"from[\W_](\d{4}-\d\d-\d\d)[\W_]to[\W_](\d{4}-\d\d-\d\d)", re.IGNORECASE)

_FEE = re.compile(r"\b(?:charges?|excise duty)$")
_WITHDRAWAL = re.compile(r"withdrawal of funds|^organi[sz]ation with")
_DEPOSIT = re.compile(r"deposit of funds|^organi[sz]ation dep")
_BETWEEN_ACCOUNTS = re.compile(r"account to .*account|settlement")
_PAYMENT = re.compile(r"pay|buy goods|received|transfer")
_UNDOES_A_PAYMENT = re.compile(r"^pay (?:utility|merchant)|charge")
_COLLECTING = re.compile(r"utility|merchant", re.IGNORECASE)
_NOT_LINKED = "The row does not say which payment it reverses. Import the statement of the single account, which does."
_ABOUT_A_FEE = "It seems to be a fee that was given back, or one on a reversal."
_UNSTATED = "Neither the file nor its name gives a shortcode."
_OWN_MOVE = "A move between the business's own accounts."
_SWEEP = "A sweep between the store and its head office."
_BACKWARDS = "It seems to undo a withdrawal to the bank, or a deposit from it."
_SWEPT_OUT = (
    "Money left this account for another at M-Pesa, so this file books no settlement. What went on to your bank is "
    "only in the statement of the Working (MMF) account: import that too."
)
_UNKNOWN = "It is no kind of row that Risiti knows to be a payment."


@dataclass(frozen=True, slots=True)
class _Period:
    first: When | None
    last: When | None

    def holds(self, day: date) -> bool:
        return bool(self.first and self.last and self.first.start.date() <= day <= self.last.start.date())


def read(data: bytes, filename: str | None, credentials: MpesaCredentials) -> Statement:
    table = Table(data, _LAYOUT)
    stated = _stated_shortcode(table, filename or "", credentials)
    notes = [] if stated else [f"{_UNSTATED} It was taken to be {credentials.paid_into}'s."]
    single = "linked" in table.places or "account" in table.places
    period = _period(table, filename or "")
    dates = _dates(table, period, single)
    every = (_line(row, wrapped, dates, credentials) for row, wrapped in entries(table, dates))
    lines = Lines(without_repeats(every, notes))
    moved = lines.where(lambda line: line.moved)
    account = table.title("Account").text("Account") or None
    if single and any(_is_swept_out(line) for line in moved):
        notes.append(_SWEPT_OUT)
    statement = Statement(lines=lines, shortcode=credentials.shortcode, notes=notes, unread_columns=table.unread())
    statement.balances = _single_check(table, account, moved) if single else _combined_check(moved)
    times = [line.when.start for line in lines]
    statement.since = period.first.start if period.first else min(times, default=None)
    made = _stated_time(table.title("Date of Report").text("Date of Report"))
    if period.last and made:  # A statement for today ends when it was made, not at midnight.
        statement.until = min(period.last.end, made.start)
    else:
        statement.until, statement.last = max(times, default=None), period.last
    if lines:
        # A payout can leave from another account than the one that takes payments.
        if not single:
            statement.complete = ("in", "out")
        elif _COLLECTING.search(account) if account else any(line.kind == "in" for line in lines):
            statement.complete = ("in",)
        if credentials.paid_into != credentials.shortcode:  # The store takes payments, and the head office pays out.
            shown = "out" if stated == credentials.shortcode else "in"
            statement.complete = tuple(leg for leg in statement.complete if leg == shown)
    return statement


def _is_swept_out(line: Line) -> bool:
    return line.why == _OWN_MOVE and line.signed_minor < 0 and _is_on_the_collecting_account(line, {line.number})


def _stated_shortcode(table: Table, filename: str, credentials: MpesaCredentials) -> str | None:
    """Refuses a statement that is not for one of the connection's numbers."""
    named = _NAMED_SHORTCODE.search(filename)
    stated = {
        "its title rows": table.title("Short Code").reference("Short Code").partition(" ")[0],
        "its file name": named and named[1],
    }
    for where, shortcode in stated.items():
        if shortcode and not credentials.is_ours(shortcode):
            raise BadFile(
                f"By {where}, this statement is for shortcode {shortcode[:20]}, but the connection is for "
                f"{credentials.paid_into}. Import it into that shortcode's connection.",
                code="another-account",
            )
    return next(filter(None, stated.values()), None)


def _period(table: Table, filename: str) -> _Period:
    title, named = table.title("From", "To", "last"), _NAMED_PERIOD.search(filename)
    return _Period(*map(_stated_time, named.groups() if named else (title.text("From"), title.text("last"))))


def _stated_time(text: str) -> When | None:
    """None if it could be either of two. A title only helps, so it is no cause for refusal."""
    found = readings(text, safaricom.NAIROBI)
    if _UNTOUCHED[True].fullmatch(text) and "day_first" in found:
        return found["day_first"]
    return next(iter(found.values())) if len(set(found.values())) == 1 else None


def _dates(table: Table, period: _Period, single: bool) -> Dates:
    def witness(row: Row, day: date) -> bool:
        coded = safaricom.day_of(row.text("id").upper())
        if coded and {coded.day, coded.month} == {day.day, day.month}:
            return coded == day
        return period.holds(day)

    times = (row.text("date") for row in table)
    untouched = _UNTOUCHED[single].fullmatch(next((time for time in times if time[:1].isdigit()), ""))
    fix = "A spreadsheet has rewritten the dates: use the original file, or write them like 2026-03-14 10:15:22"
    return Dates(table, "date", safaricom.NAIROBI, order="day_first" if untouched else None, witness=witness, fix=fix)


def _line(row: Row, wrapped: str, dates: Dates, credentials: MpesaCredentials) -> Line:
    when, details, status = dates.of(row), row.text("details"), row.text("status")
    signed = signed_minor(row, _KES)
    if row.text("currency").upper() not in ("", _KES):
        raise row.refusal("currency", "is not KES, the one currency of M-Pesa in Kenya")
    if status and keyword(status) != "completed":
        return Line(
            kind="aside",
            number=row.text("id")[:TEXT_LENGTH],
            when=when,
            signed_minor=signed or 0,
            currency=_KES,
            details=details[:TEXT_LENGTH],
            moved=False,
            why=f"Its status is {status[:40]}.",
        )
    if not (status and details) or signed is None:
        column = "status" if not status else "details" if not details else "paid_in"
        raise row.refusal(column, "leaves the row incomplete. Use the original file")
    code = mpesa_code(row, "id")
    kind, why = _classify(kind_of(details), signed, not is_placeholder(row.text("linked")))
    narration = with_wrapped(read_details, details[: 2 * TEXT_LENGTH] if kind in ("in", "out") else "", wrapped)
    if credentials.is_ours(narration.msisdn):
        kind, why = "aside", _SWEEP
    references = _references(row, narration.references) if kind in ("in", "out") else ()
    to_a_business = kind == "out" and _SHORTCODE.fullmatch(narration.msisdn or "")
    return Line(
        kind=kind,
        number=code,
        when=when,
        signed_minor=signed,
        currency=_KES,
        details=details[:TEXT_LENGTH],
        # Such a fee shares its code with other money, whose booking must not close the fee's review.
        keys=(f"fee:{code}:{signed}" if why == _ABOUT_A_FEE else safaricom.key(code),),
        reverses=(safaricom.key(mpesa_code(row, "linked")),) if kind == "reversal" else (),
        network=MPESA,
        why=why,
        may_be="reversal" if why == _NOT_LINKED else None,
        balance_minor=minor(row, "balance", _KES),
        references=references if kind == "in" else (),
        payer_name=narration.name if kind == "in" else None,
        msisdn=narration.msisdn,
        payee_number=narration.msisdn if to_a_business else None,
        payee_account=references[0] if to_a_business and references else None,
    )


def _classify(kind: str, signed: int, linked: bool) -> tuple[LineKind, str | None]:
    if signed == 0:
        return "aside", "No money moved."
    if "reversal" in kind:
        if _UNDOES_A_PAYMENT.search(kind) and (signed > 0 or "charge" in kind):
            return "unclear", _ABOUT_A_FEE
        return ("reversal", None) if linked else ("unclear", _NOT_LINKED)
    if _FEE.search(kind):
        return ("fee", None) if signed < 0 else ("unclear", _ABOUT_A_FEE)
    # A sweep goes from Utility to Settlement, on to Working, and then to the bank. Only the last row leaves M-Pesa.
    if _WITHDRAWAL.search(kind):
        return ("settlement", None) if signed < 0 else ("unclear", _BACKWARDS)
    if _DEPOSIT.search(kind):
        return ("top_up", None) if signed > 0 else ("unclear", _BACKWARDS)
    if _BETWEEN_ACCOUNTS.search(kind):
        return "aside", _OWN_MOVE
    if not _PAYMENT.search(kind):
        return "unclear", _UNKNOWN
    return "in" if signed > 0 else "out", None


def _references(row: Row, narration: tuple[str, ...]) -> tuple[str, ...]:
    """`Details` is out of a spreadsheet's reach, while `A/C No.` loses its leading zeros or turns into a date."""
    listed = row.reference("account") if not narration or row.text("account").startswith(narration[0]) else ""
    return tuple(each[:TEXT_LENGTH] for each in ((listed,) if listed else narration))


def _single_check(table: Table, account: str | None, moved: Lines) -> list[BalanceCheck]:
    opening, closing = (minor(table.title(label), label, _KES) for label in ("Opening Balance", "Closing Balance"))
    if opening is None or closing is None:
        return running_check(account, _KES, moved)
    total = sum(line.signed_minor for line in moved)
    return [
        BalanceCheck(account=account, currency=_KES, opening_minor=opening, moved_minor=total, closing_minor=closing)
    ]


def _combined_check(moved: Lines) -> list[BalanceCheck]:
    """Each row shows the balance of its own account, and names none. Only the one that takes payments is checked."""
    own = {line.number for line in moved if line.kind in ("aside", "settlement", "top_up") and line.why != _SWEEP}
    charged = {line.number for line in moved if line.kind in ("in", "out")}

    def is_certain(line: Line) -> bool:
        """A payout may leave from another account, and by some tariffs so does a charge."""
        return line.kind != "out" and not (line.kind == "fee" and line.number in charged)

    candidates = moved.where(lambda line: _is_on_the_collecting_account(line, own))
    return running_check("Payments", _KES, on_one_account(candidates, is_certain))


def _is_on_the_collecting_account(line: Line, own: set[str]) -> bool:
    source, _, target = kind_of(line.details).partition("account to ")
    if target:
        return bool(_COLLECTING.search(source if line.signed_minor < 0 else target))
    return line.number not in own
