"""A statement's opening and closing balances, from its running balance."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from risiti.rails.statements.lines import Line, Lines
from risiti.rails.statements.statement import BalanceCheck

Step = tuple[int, int]
"""The balance before a row, and after it."""


def running_check(account: str | None, currency: str, lines: Iterable[Line]) -> list[BalanceCheck]:
    """For the rows of one account, in the file's order, whatever that is. Empty if a row shows no balance."""
    steps, times = [], []
    for line in lines:
        if line.balance_minor is None:
            return []
        steps.append((line.balance_minor - line.signed_minor, line.balance_minor))
        times.append(line.when.start)
    if not steps:
        return []
    moved_minor = sum(after - before for before, after in steps)
    if sum((one[0] == next_[1]) - (one[1] == next_[0]) for one, next_ in pairwise(steps)) > 0:
        steps.reverse()
        times.reverse()
    first, last = min(times), max(times)
    earliest = [step for step, time in zip(steps, times, strict=True) if time == first]
    latest = [(after, before) for (before, after), time in zip(steps, times, strict=True) if time == last]
    return [
        BalanceCheck(
            account=account,
            currency=currency,
            opening_minor=_loose_end(earliest),
            moved_minor=moved_minor,
            closing_minor=_loose_end(latest[::-1]),
        )
    ]


def on_one_account(lines: Lines, is_certain: Callable[[Line], bool]) -> Iterator[Line]:
    """The rows that are certainly the account's, and each other debit that carries on from the account's balance."""
    elsewhere: set[bytes] = set()
    reached: Counter[int] = Counter()  # Balances that no later row has carried on from.
    in_order = lines.sorted(lambda line: (line.when.start, -(line.balance_minor or 0)))
    for _, at_once in groupby(in_order, lambda line: line.when.start):
        steps = [(line, line.balance_minor) for line in at_once if line.balance_minor is not None]
        reached.update(after for line, after in steps if is_certain(line))
        for line, after in steps:
            if is_certain(line):
                continue
            if reached[after - line.signed_minor] > 0:
                reached.update({after - line.signed_minor: -1, after: 1})
            else:
                elsewhere.add(line.digest)
        for line, after in steps:
            if is_certain(line) and reached[after - line.signed_minor] > 0:
                reached[after - line.signed_minor] -= 1
    return (line for line in lines if line.digest not in elsewhere)


def _loose_end(steps: Sequence[Step]) -> int:
    """Rows that share a time can come in any order. They start from the balance that none of them leads to."""
    loose = Counter(start for start, _ in steps) - Counter(end for _, end in steps)
    return next((start for start, _ in steps if start in loose), steps[0][0])
