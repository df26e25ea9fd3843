"""A statement's row as a notice for the books."""

from pydantic_core import to_json

from risiti.books.rules.matching import parked_subject
from risiti.rails.notice import Concern, Movement, Notice
from risiti.rails.own_money import Settlement, TopUp
from risiti.rails.statements.lines import Line
from risiti.rails.statements.statement import Statement


def of(statement: Statement, line: Line) -> Notice:
    # Only what a spreadsheet leaves unchanged, so that the row is the same notice however the file was saved.
    body = to_json(
        {
            "number": line.number,
            "time": line.minute,
            "amount_minor": line.signed_minor,
            "currency": line.currency,
            "fee_minor": line.fee_minor,
            "details": line.details,
            "account_reference": line.account_reference,
            "reverses": line.reverses,
        }
    )
    return Notice("statement_row", body, _says(statement, line), line.provider_reference)


def _says(statement: Statement, line: Line) -> Movement | Concern | Settlement | TopUp:
    if line.kind == "aside":
        return _set_aside(line)
    if line.kind == "unclear":
        way = "came in" if line.signed_minor > 0 else "went out"
        name = f"{line.number} {line.details}".strip()
        summary = f'{line.amount} {way} on {line.when.start.date()} as "{name}", and is not booked. {line.why}'
        # Under this subject, the review closes when another route books the money.
        subject = parked_subject(line.may_be or line.direction, line.keys[0])
        debit_key = line.keys[0] if line.direction == "out" else None
        return Concern(subject, summary, line.amount, line.direction, line.when.start, debit_key)
    if line.kind == "settlement" or line.kind == "top_up":
        own = Settlement if line.kind == "settlement" else TopUp
        when = line.when.start
        return own(key=line.keys[0], amount=line.amount, occurred_at=when, number=line.number, fee_minor=line.fee_minor)
    return Movement(
        leg=line.kind,
        keys=line.keys,
        amount=line.amount,
        number=line.number,
        network=line.network.name if line.network else None,
        channel=line.channel,
        at_bank=statement.at_bank,
        narration=line.details if statement.at_bank and line.details else None,
        shortcode=statement.shortcode,
        occurred_at=line.when.start,
        occurred_until=line.when.end,
        fee_minor=line.fee_minor,
        surcharge_minor=line.surcharge_minor,
        account_reference=line.account_reference,
        other_readings=line.references[1:],
        payer_name=line.payer_name,
        payer_phone=line.network.payer_phone(line.msisdn) if line.network else line.msisdn,
        payer_key=line.network.payer_key(line.msisdn) if line.network else None,
        payee_number=line.payee_number,
        payee_account=line.payee_account,
        reverses=line.reverses,
        reverses_leg="out" if line.reverses and line.signed_minor > 0 else "in",
    )


def _set_aside(line: Line) -> Movement:
    if not line.may_be_own:
        raise ValueError("a row that cannot be the tenant's own money makes no notice")
    return Movement(
        leg=line.direction,
        keys=line.keys,
        amount=line.amount,
        number=line.number or None,
        channel=line.channel,
        at_bank=True,
        set_aside=line.why,
        narration=line.details or None,
        occurred_at=line.when.start,
        occurred_until=line.when.end,
    )
