"""What needs a person: the kinds of item, and their shape. Each feature's `attention.py` finds its own."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from risiti.common.fields import View

MOST = 100  # No query counts or lists more, or it would take as long as the backlog is.

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Kind:
    badge: str
    """What a list says of the item's subject."""
    tone: Literal["bad", "warn", "neutral"] = "bad"
    alert_after: timedelta | None = timedelta()
    """How long it must last before staff are alerted. None: they never are."""
    quiet: timedelta = _HOUR
    """The least time between two alerts about one subject."""
    repeats: bool = False
    """Whether it is told again while it lasts."""


_BLIP = timedelta(minutes=5)  # One failure that a retry soon mends is shown, and wakes nobody.

# The most urgent first, and causes before their effects. The list has this order.
KINDS = {
    "worker.stopped": Kind("Stopped", alert_after=None),
    "secret.lost": Kind("Secret lost"),
    "connection.refusing_notices": Kind("Refusing payments"),
    "connection.sends_halted": Kind("Payouts halted"),
    "connection.misconfigured": Kind("Set up wrongly"),
    "connection.breaker_opened": Kind("Paused"),
    "connection.check_failed": Kind("Check failed", alert_after=None),
    "radius_database.unreachable": Kind("Unreachable"),
    "radius_database.disabled": Kind("Disabled", alert_after=_BLIP),
    "router.unreachable": Kind("Unreachable"),
    "mikrotik_router.unreachable": Kind("Unreachable"),
    "mikrotik_router.disabled": Kind("Disabled", alert_after=_BLIP),
    "logins.refused": Kind("Refused", alert_after=_BLIP, quiet=6 * _HOUR),
    "subscription.not_renewed": Kind("Paid, not renewed", alert_after=None),
    "subscription.shut_out": Kind("Paid, but offline", alert_after=None),
    "endpoint.failing": Kind("Failing", alert_after=_BLIP),
    "channel.no_credit": Kind("No credit", quiet=6 * _HOUR, repeats=True),
    "channel.misconfigured": Kind("Set up wrongly", quiet=6 * _HOUR, repeats=True),
    "channel.failing": Kind("Failing", quiet=6 * _HOUR, repeats=True),
    "payouts.held": Kind("On hold", alert_after=None),
    "jobs.dead": Kind("Gave up"),
    "second_factor.new": Kind("New app", "warn", alert_after=None),  # Its event has raised an alert.
    "second_factor.missing": Kind("Password only", "warn", alert_after=None),
    "connection.failing": Kind("Recent fault", "warn", alert_after=None),
    "connection.quiet": Kind("Gone quiet", "warn"),
    "payouts.need_otp": Kind("Waiting", "warn", alert_after=None),
    "subscribers.quiet": Kind("Not texted", "warn", alert_after=_DAY, quiet=_DAY, repeats=True),
    "cutoffs.paused": Kind("Paused", "warn"),
    "cutoffs.off": Kind("Off", "warn", alert_after=None),
    "radius_database.missing": Kind("Missing", "warn", alert_after=None),
    "radius_database.check_failed": Kind("Check failed", "warn", alert_after=None),
    "mikrotik_router.check_failed": Kind("Check failed", "warn", alert_after=None),
    "logins.unpaid": Kind("Not cut off", "warn", alert_after=_BLIP, quiet=_DAY),
    "logins.wrong_speed": Kind("Wrong speed", "warn", alert_after=None),
    "logins.no_password": Kind("No password", "warn", alert_after=None),
    "logins.other_password": Kind("Password changed", "warn", alert_after=None),
    "logins.unseen": Kind("Not checked", "warn", alert_after=None),
    "settlement.short": Kind("Short", "warn", quiet=_DAY),
    "settlement.overdue": Kind("Overdue", "warn", quiet=_DAY),
    "settlement.withheld": Kind("Withheld", "warn", quiet=_DAY),
    "settlement.unexplained": Kind("Books differ", "warn", quiet=_DAY),
    "reconciliation.gap": Kind("Not checked", "warn"),
    "reconciliation.settlements": Kind("Not checked", "warn"),
    "reconciliation.differs": Kind("Books differ", "warn", quiet=_DAY),
    "balance.differs": Kind("Balance differs", "warn", quiet=_DAY),
    "balance.unread": Kind("Balance not read", "warn", alert_after=None),
    "reviews.ageing": Kind("Waiting", "warn", quiet=_DAY, repeats=True),
    "reviews.open": Kind("Waiting", "warn", alert_after=None),
    "jobs.failing": Kind("Will try again", "warn", alert_after=None),
    "logins.not_billed": Kind("Not billed", "neutral", alert_after=None),
    "connection.no_notice": Kind("Not tried yet", "neutral", alert_after=None),
}


class Item(View):
    kind: str = Field(json_schema_extra={"enum": [*KINDS]})
    subject: str = Field(description="The id of what has the trouble. The tenant's, if no one thing has.")
    summary: str = Field(description="What is wrong, and who is affected.")
    advice: str = Field(description="What to do.")
    link: str = Field(description="The path of the console's page for it.")
    since: datetime
    worse_at: datetime | None = Field(None, exclude=True)
    """For an item that counts things: when the newest came, which is news to alert."""
    is_alerting: bool = Field(True, exclude=True)

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]
