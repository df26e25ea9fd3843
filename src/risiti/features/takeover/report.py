"""What a take-over says that it would do, or did. The command and the console show the same sentences."""

from collections.abc import Iterable

from pydantic import Field

from risiti.common.fields import View
from risiti.common.money import Money
from risiti.features.takeover.model import Remark, Source


class PlanLine(View):
    name: str
    amount_minor: int
    currency: str
    period: str
    speed: str | None
    subscribers: int
    is_new: bool


class Report(View):
    source: Source
    customers: int = Field(0, description="New customers.")
    paid: int = Field(0, description="Subscribers who are paid up, and online.")
    shut_out: int = Field(0, description="Expired and offline. They stay so until they pay.")
    unpaid_online: int = Field(0, description="Expired or with no end date, and online until the switch.")
    suspended: int = Field(0, description="Disabled and offline. They stay so, even if they pay.")
    disabled_online: int = Field(0, description="Disabled, and online until the switch.")
    already: int = Field(0, description="Logins that Risiti has already, and leaves as they are.")
    renewed: int = Field(0, description="Subscribers whose balance buys time at once.")
    credit_minor: dict[str, int] = {}
    owed_minor: dict[str, int] = {}
    plans: list[PlanLine] = []
    routers: list[str] = Field([], description="The new ones.")
    left_out: list[Remark] = []
    notes: list[Remark] = []

    @property
    def subscribers(self) -> int:
        return self.paid + self.shut_out + self.unpaid_online + self.suspended + self.disabled_online

    @property
    def changes_nothing(self) -> bool:
        return not (self.subscribers or self.customers or self.routers or any(plan.is_new for plan in self.plans))

    def figures(self) -> list[tuple[str, str]]:
        counts = {
            "Paid up, and stay online": self.paid,
            "Expired, and get back in by paying": self.shut_out,
            "Unpaid, and online until you switch over": self.unpaid_online,
            "Disabled, and stay out": self.suspended,
            "Disabled, and online until you switch over": self.disabled_online,
            "Renewed at once from their balance": self.renewed,
            "In Risiti already, and left as they are": self.already,
            "Cannot be taken over": len(self.left_out),
            "New customers": self.customers,
            "New routers": len(self.routers),
        }
        sums = {"Opening credit": self.credit_minor, "Opening debts": self.owed_minor}
        return [(label, f"{count:,}") for label, count in counts.items() if count] + [
            (label, str(Money(minor, currency))) for label, each in sums.items() for currency, minor in each.items()
        ]


def by_text(remarks: Iterable[Remark]) -> dict[str, list[str]]:
    """One reason may hold for hundreds, so each is said once, with all whom it concerns."""
    subjects: dict[str, list[str]] = {}
    for remark in remarks:
        subjects.setdefault(remark.text, []).append(remark.subject)
    return subjects
