"""The values that the rules, the jobs and the backends share."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import Literal

# Risiti makes each cut-off itself, so that a wave of them can be paused. The network's own expiry comes this much
# later, and so matters only while Risiti is down.
MARGIN = timedelta(hours=1)

GARDEN_LIST = "risiti-unpaid"
"""The address list of those in the walled garden. The router's firewall keeps them in."""

Reason = Literal["cut_off", "restored", "left_garden", "speed", "renewed"]
"""Why an open session has to change."""


@dataclass(frozen=True, slots=True)
class Entitlement:
    """What a login should get at this moment. No job carries it, so a delayed job cannot act on an old one."""

    may_log_in: bool
    subscription_id: str | None = None
    paid: bool = False
    until: datetime | None = None
    """When it will be cut off. None while the tenant's cut-offs are off or paused."""
    rate_limit: str | None = None
    """Upload, then download, as in `5000k/10000k`."""
    late_since: datetime | None = None
    """When it was renewed, if that was after a cut-off."""
    profile: str | None = None
    """The PPP profile that its plan names, for a router without RADIUS."""
    in_garden: bool = False
    """Whether it has expired, and is let into the walled garden. One that is suspended or cancelled never is."""

    @property
    def expiration(self) -> datetime | None:
        return self.until + MARGIN if self.until and self.may_log_in else None

    @property
    def next_login(self) -> Literal["refuse", "garden", "accept", "release"]:
        """To release is to undo only what Risiti wrote, so that whoever an earlier system shut out stays out.

        It is for someone who has not paid, while cut-offs are off.
        """
        if not self.may_log_in:
            return "garden" if self.in_garden else "refuse"
        return "accept" if self.paid or self.until else "release"


NO_ENTITLEMENT = Entitlement(may_log_in=False)
"""Nobody pays for a login that its subscription has given up."""


@dataclass(frozen=True, slots=True)
class Written:
    """Our record of what a login was last given. Comparing with it tells a change from a repeat."""

    tenant_id: str
    login: str
    subscription_id: str
    shut_at: datetime | None
    expiration: datetime | None
    rate_limit: str | None
    timer: datetime | None
    """The earliest that an open session may end by itself, going by the expiration that it was given."""
    awaited: list[str] = field(default_factory=list)
    """The ids of the session changes that must be made before the subscriber counts as restored."""
    before_garden: list[str] | None = None
    """If it has been in the walled garden since it was shut: the keys of the sessions that were open before that."""
    refused_at: datetime | None = None
    """Since when it has been paid for and would be refused all the same. The subscription is owed that time."""


@dataclass(frozen=True, slots=True)
class Session:
    key: int | str
    """By which its backend finds it again."""
    id: str
    """As its router knows it."""
    nas_address: str
    """Says which router it is on."""
    address: IPv4Address | IPv6Address | None
    started_at: datetime | None
    login: str | None = None
    """As the subscriber typed it, which is how its router knows it."""


@dataclass(frozen=True, slots=True)
class Router:
    id: str
    name: str
    updates_sessions: bool
    """Whether it can change an open session. Otherwise a session learns of a change by logging in again."""


@dataclass(frozen=True, slots=True)
class Answer:
    """A router's answer to a request about one session."""

    result: Literal["done", "no_session", "refused", "try_again"]
    why: str = ""
