"""Gathers the lines of each customer, who has one line for each subscription. It is pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from risiti.features.imports.lines import Line, LineError, Reading


@dataclass(slots=True)
class Account:
    details: Line
    """The first line, with what only later ones say of the customer."""
    lines: list[Line]


def gather(reading: Reading) -> list[Account]:
    """A line that disagrees with an earlier one goes to the reading's errors."""
    accounts: dict[str, Account] = {}
    login_on = {_key(line): line.number for line in reversed(reading.lines) if line.status != "cancelled"}
    for line in reading.lines:
        account, first = accounts.get(line.account_key), login_on.setdefault(_key(line), line.number)
        if line.login and first != line.number and line.status != "cancelled":
            problem: str | None = f'the login "{line.login}" is on line {first} too.'
        else:
            problem = _disagreement(account, line) if account else None
        if problem:
            reading.errors.append(LineError(line.number, f"Line {line.number}: {problem}"))
            continue
        if first != line.number:  # The login of someone who left has been given to another.
            line = replace(line, login=None, password=None)
        if account:
            account.details = _merged(account.details, line, reading)
            account.lines.append(line)
        else:
            accounts[line.account_key] = Account(line, [line])
    return list(accounts.values())


def _key(line: Line) -> str | None:
    return line.login and line.login.lower()


def _disagreement(account: Account, line: Line) -> str | None:
    first = account.details
    again = f'the account "{line.account_number}" is on line {first.number} too'
    if not (line.plan and first.plan):
        return f"{again}. Case, spaces and dashes do not count."
    if line.name.casefold() != first.name.casefold():
        return f"{again}, under another name. A customer's lines must have the same name."
    if line.opening and first.opening and line.opening.minor and first.opening.minor and line.opening != first.opening:
        return f"{again}, with another balance. A customer has one: put the total on one line, or on each."
    if not line.login and line.status != "cancelled" and _has_twin(line, account.lines):
        return f"{again}, with the same plan and end. Remove one, or give each a login."
    return None


def _has_twin(line: Line, others: Sequence[Line]) -> bool:
    return any(
        (each.plan, each.paid_until, each.login, each.status) == (line.plan, line.paid_until, None, line.status)
        for each in others
    )


def _merged(first: Line, line: Line, reading: Reading) -> Line:
    for kept, other in ((first.phone, line.phone), (first.email, line.email), (first.metadata, line.metadata)):
        if kept and other and kept != other:
            reading.note(f"Line {line.number}: kept {kept} from an earlier line, and left out {other}.")
    has_opening = first.opening and first.opening.minor
    if has_opening and line.opening == first.opening:
        reading.note(f"Line {line.number}: the balance of {line.account_number} is repeated, and counts once.")
    opening = first.opening if has_opening else line.opening or first.opening
    details = {name: getattr(first, name) or getattr(line, name) for name in ("phone", "email", "metadata")}
    return replace(first, opening=opening, **details)
