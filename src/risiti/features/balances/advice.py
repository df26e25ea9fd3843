"""A difference, in an owner's words."""

from collections.abc import Iterable

from risiti.common.money import Money
from risiti.features.balances.comparing import Comparison


def summary(name: str, differences: Iterable[Money]) -> str:
    sums = (f"{Money(abs(each.minor), each.currency)} {'more' if each.minor > 0 else 'less'}" for each in differences)
    return f"{name} holds {' and '.join(sums)} than the books say."


def on(comparison: Comparison, statements_needed: str) -> str | None:
    if not (minor := comparison.difference_minor):
        return None
    first, steps = comparison.opening.reading, [f"Decide its reviews, and upload {statements_needed}."]
    if minor > 0 and comparison.maybe_twice_minor > 0:
        steps.append(
            "If this account pays each payment straight into the balance that you spend from, mark its payments as "
            "settled, under Settlements."
        )
    if comparison.may_be_in_opening:
        steps.append(
            "As much was booked for about the time of the opening figure. Check that this money really moved. If it "
            f"did, correct the opening figure to {Money(first.told_minor + minor, first.currency)}."
        )
    return " ".join([*steps, "Book by hand only what is left after that."])
