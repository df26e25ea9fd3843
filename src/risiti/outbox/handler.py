"""What a kind of job provides, and the ways in which one run of it can end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

# The gaps that Standard Webhooks suggests: ten attempts over three days.
PATIENT = (5, 300, 1800, 7200, 18000, 36000, 50400, 72000, 86400)
# For work that someone is waiting on: quick at first, and about a day in all.
EAGER = (1, 2, 5, 10, 20, 30, 60, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 28800, 28800)


class Lane(NamedTuple):
    tenant_id: str
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class Job:
    tenant_id: str
    id: str
    kind: str
    lane: str
    subject_id: str | None
    payload: dict[str, Any]
    attempt: int
    failures: int


@dataclass(frozen=True, slots=True)
class Handler:
    run: Callable[[Job], Awaitable[str | None]]
    """Returns a note for the job's history. It may run more than once."""
    backoff_seconds: tuple[float, ...] = EAGER
    at_once: int = 16
    """How many may run together in one lane, such as one endpoint's jobs, on one worker."""
    timeout_seconds: float = 300


class Later(Exception):
    """Nothing is wrong; run again at that time. This is how timers repeat."""

    def __init__(self, at: datetime) -> None:
        self.at = at


class Retry(Exception):
    """An expected failure. It counts, and the job backs off for at least `after_seconds`."""

    def __init__(self, reason: str, after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.after_seconds = after_seconds


class GiveUp(Exception):
    """Trying again cannot help. The job is dead until someone replays it."""


class LeaseLost(Exception):
    """Another worker has the job now, and this one's transaction must not commit."""
