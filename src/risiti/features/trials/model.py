"""A trial as it is stored, and as it is shown."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from risiti.common.fields import View
from risiti.common.money import Money
from risiti.errors import NotFound
from risiti.features.payouts.destinations import Where
from risiti.idempotency import Keyed
from risiti.rails.exchanges import StepName
from risiti.rails.facts import Verdict
from risiti.rails.rail import Rail

STEPS: tuple[StepName, ...] = get_args(StepName)
PAYMENTS: tuple[StepName, ...] = "payment", "decline"
MONEY_OUT: tuple[StepName, ...] = "refund", "payout"
NEEDED: tuple[StepName, ...] = "check", "payment"
"""A trial that skips one of these cannot pass."""
MOST_ATTEMPTS = 5

Against = Literal["simulator", "sandbox", "live"]
Way = Literal["prompt", "checkout", "deposit"]
StepStatus = Literal["to_do", "waiting", "passed", "failed", "skipped"]
Status = Literal["open", "passed", "failed", "stopped"]


def name_of(rail: Rail[Any]) -> str:
    """The provider, inside a sentence. The bank rail's title is a kind of account, and nobody's name."""
    return "the bank" if rail.is_bank else rail.title


class Plan(BaseModel):
    way: Way
    steps: list[StepName]
    currency: str
    amount_minor: int
    phone: str | None = None
    network: str | None = None
    email: str | None = None
    payout: Where | None = None
    payout_minor: int | None = None

    def sum_of(self, step: StepName) -> Money | None:
        minor = self.payout_minor if step == "payout" else self.amount_minor if step in (*PAYMENTS, "refund") else None
        return Money(minor, self.currency) if minor else None


class Outcome(BaseModel):
    status: StepStatus
    message: str


class Progress(BaseModel):
    attempt: int = 1
    outcome: Outcome | None = None
    """Unset for a step that moves money, unless it was skipped. The books say how that one stands."""
    public_url: str | None = None
    """Of the process that ran this attempt. It is set once the attempt's request has ended."""


@dataclass(slots=True, kw_only=True)
class Trial:
    tenant_id: str
    id: str
    connection_id: str
    against: Against
    plan: Plan
    progress: dict[StepName, Progress]
    created_at: datetime
    report: "TrialView | None" = None
    """Once it has ended."""

    def progress_of(self, step: StepName) -> Progress:
        return self.progress.get(step, Progress())

    def keyed(self, step: StepName, attempt: int | None = None) -> Keyed:
        """The books take one payment or payout under a key, so an attempt moves money once at most."""
        return Keyed(f"{self.id} {step} {attempt or self.progress_of(step).attempt}", self.id)


class TrialStepView(View):
    name: StepName
    status: StepStatus
    attempt: int = Field(description="To run a failed step again, send the next number.")
    intention: str = Field(description="What running it does, with its sum.")
    message: str = Field(description="What it will do, what it waits for, or how it ended and why.")
    amount_minor: int | None = Field(None, description="What it moves or asks for.")
    subject: str | None = Field(None, description="The id of its payment or payout.")
    checkout_url: str | None = Field(None, description="The page to open, while it waits.")
    needs_otp: bool = False


class FactView(View):
    id: str
    relies_on: str
    verdict: Verdict = Field(description="By whatever the trial is `against`, which may be only a simulator.")
    meaning: str = Field(description="What that means for you.")
    observable: bool = Field(True, description="False if no trial can show it.")


class TrialMoneyView(View):
    subject: str = Field(description="The id of the payment or payout.")
    step: StepName
    message: str
    reviews: list[str] = Field([], description="The ids of its open reviews.")


class TrialView(View):
    id: str
    connection: str
    provider: str
    against: Against = Field(description="`simulator` if the connection has a `base_url`. That proves nothing.")
    status: Status
    summary: str
    currency: str
    next_step: StepName | None = Field(description="The one to run, or to wait for.")
    steps: list[TrialStepView]
    facts: list[FactView]
    money: list[TrialMoneyView] = Field([], description="Each sum that moved or still may, by any attempt.")
    has_file: bool = False
    created_at: datetime
    ended_at: datetime | None

    def asks_before(self, step: TrialStepView) -> bool:
        """A sandbox asks too, since some providers have none and not every key shows its mode."""
        return self.against != "simulator" and step.amount_minor is not None

    def file_name(self) -> str:
        """A simulator's file says so, lest it be taken for evidence."""
        return f"{self.id}{'-simulator' if self.against == 'simulator' else ''}.json"

    def step(self, name: StepName) -> TrialStepView:
        for each in self.steps:
            if each.name == name:
                return each
        raise NotFound("step in this trial named", name)
