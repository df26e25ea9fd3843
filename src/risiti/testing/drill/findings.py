"""The figures of a drill."""

from collections import Counter
from dataclasses import dataclass, field, fields

from risiti.common.money import Money

_EXAMPLES = 10


@dataclass(slots=True)
class Tally:
    title: str
    is_fault: bool = True
    """A single one fails the run."""
    count: int = 0
    minor: Counter[str] = field(default_factory=Counter)
    """By currency."""
    examples: list[str] = field(default_factory=list)
    """Every fault is among them until `Findings.shorten`."""

    def add(self, what: str, amount: Money | None = None) -> None:
        self.count += 1
        if amount:
            self.minor[amount.currency] += amount.minor
        if self.is_fault or len(self.examples) < _EXAMPLES:
            self.examples.append(f"{what} ({amount})" if amount else what)


@dataclass(slots=True)
class Findings:
    moved: Tally = field(default_factory=lambda: Tally("Movements of money", is_fault=False))
    lost: Tally = field(default_factory=lambda: Tally("Lost"))
    doubled: Tally = field(default_factory=lambda: Tally("Doubled"))
    misdirected: Tally = field(default_factory=lambda: Tally("Given to the wrong owner"))
    needless_reviews: Tally = field(default_factory=lambda: Tally("Needless reviews"))
    sent_twice: Tally = field(default_factory=lambda: Tally("Sent twice"))
    payouts_wrong: Tally = field(default_factory=lambda: Tally("Payouts that ended wrongly"))
    payments_wrong: Tally = field(default_factory=lambda: Tally("Payments that ended wrongly"))
    refused: Tally = field(default_factory=lambda: Tally("Refused without cause"))
    unfulfilled: Tally = field(default_factory=lambda: Tally("Fulfilments missed"))
    unfenced: Tally = field(default_factory=lambda: Tally("Done without a lease"))
    forgotten: Tally = field(default_factory=lambda: Tally("Acknowledged, not stored"))
    misapplied: Tally = field(default_factory=lambda: Tally("Clerk's steps misapplied"))
    unbalanced: Tally = field(default_factory=lambda: Tally("Balances that differ"))
    logins_wrong: Tally = field(default_factory=lambda: Tally("Logins wrong"))
    messages_wrong: Tally = field(default_factory=lambda: Tally("Messages wrong or missing"))
    bills_wrong: Tally = field(default_factory=lambda: Tally("Bills mishandled"))
    disputes_wrong: Tally = field(default_factory=lambda: Tally("Disputes mishandled"))
    reversals_wrong: Tally = field(default_factory=lambda: Tally("Reversals mishandled"))
    misdated: Tally = field(default_factory=lambda: Tally("Left by the wrong clock"))
    restore_failed: Tally = field(default_factory=lambda: Tally("Restore's steps that failed"))
    crashed: Tally = field(default_factory=lambda: Tally("Unhandled errors"))
    in_review: Tally = field(default_factory=lambda: Tally("Rightly waiting in review", is_fault=False))
    payouts_unknown: Tally = field(default_factory=lambda: Tally("Payouts rightly unknown", is_fault=False))
    messages_in_doubt: Tally = field(default_factory=lambda: Tally("Texts repeated or in doubt", is_fault=False))
    redialled: Tally = field(default_factory=lambda: Tally("Sessions ended by a retry", is_fault=False))
    done_by_wrong_clock: Tally = field(default_factory=lambda: Tally("Done by the wrong clock", is_fault=False))
    lost_with_restore: Tally = field(default_factory=lambda: Tally("Records lost with restore", is_fault=False))
    decided_after_restore: Tally = field(default_factory=lambda: Tally("Decided after the restore", is_fault=False))

    def by_name(self) -> dict[str, Tally]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def shorten(self) -> None:
        for tally in self.by_name().values():
            del tally.examples[_EXAMPLES:]
