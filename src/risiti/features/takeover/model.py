"""An earlier system, in the same plain values whichever it was. Only `planning.py` checks them."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field

Source = Literal["phpnuxbill", "daloradius", "ppp"]
NAMES: dict[Source, str] = {"phpnuxbill": "PHPNuxBill", "daloradius": "daloRADIUS", "ppp": "The router's export"}

_RATE = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,3})?)([kmg]?)", re.IGNORECASE)
_BITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


class Unfit(Exception):
    """Says why something cannot be taken over, and what would mend that."""


class Speed(NamedTuple):
    upload_kbps: int
    download_kbps: int
    burst: str | None = None

    @classmethod
    def of(cls, rate_limit: str | None) -> Self | None:
        """Reads a MikroTik rate limit, such as `5M/10M`. None is no limit. Raises ValueError."""
        if not rate_limit or not rate_limit.strip():
            return None
        rates, *burst = rate_limit.split()
        upload, _, download = rates.partition("/")
        up, down = _kbps(upload), _kbps(download or upload)
        if not up and not down:
            return None
        if not up or not down:
            raise ValueError("limits one direction only")
        return cls(up, down, " ".join(burst) or None)

    def __str__(self) -> str:
        rates = (f"{kbps}k" if kbps % 1000 else f"{kbps // 1000}M" for kbps in (self.upload_kbps, self.download_kbps))
        return " ".join(filter(None, ["/".join(rates), self.burst]))


def _kbps(rate: str) -> int:
    if not (written := _RATE.fullmatch(rate)):
        raise ValueError("is not a rate such as 5M/10M")
    return -(-int(Decimal(written[1]) * _BITS[written[2].lower()]) // 1000)


class Remark(BaseModel):
    subject: str = Field(description="A subscriber, a plan or a router, as the earlier system names it.")
    text: str


class OldPlan(BaseModel):
    name: str
    price: str = ""
    """As it was typed."""
    currency: str | None = None
    period: str | None = None
    rate_limit: str | None = None
    pool: str | None = None
    is_described: bool = True
    """Otherwise only its name is known, so it may have a speed."""


class OldSubscriber(BaseModel):
    account: str
    name: str = ""
    phone: str = ""
    email: str = ""
    balance: Decimal = Decimal()
    """Credit if positive."""
    plan: str | None = None
    """Its key in `OldSystem.plans`. A customer who never had service has none, and no login."""
    logins: list[str] = []
    """The names that its login may have, the likeliest first."""
    password: str | None = Field(None, repr=False)
    paid_until: datetime | None = None
    lapsed: bool = False
    """The earlier system has ended its service for want of payment."""
    parked: bool = False
    """It has lapsed onto a plan for the unpaid, and may still log in."""
    disabled: bool = False
    address: str | None = None
    router: str | None = None
    on_radius: bool = True
    """Otherwise its login is a secret on its router."""


class OldRouter(BaseModel):
    name: str
    address: str
    port: int | None = None
    user: str | None = None
    """For its API. A router that asks RADIUS has none."""
    secret: str = Field(repr=False)


class OldSystem(BaseModel):
    source: Source
    plans: dict[str, OldPlan] = {}
    subscribers: list[OldSubscriber] = []
    routers: list[OldRouter] = []
    left_out: list[Remark] = []
    notes: list[Remark] = []

    def leave_out(self, subject: str, why: str) -> None:
        self.left_out.append(Remark(subject=subject, text=why))

    def note(self, subject: str, text: str) -> None:
        self.notes.append(Remark(subject=subject, text=text))


class Found(NamedTuple):
    """A login as the network has it now."""

    login: str
    """In the network's own spelling."""
    is_accepted: bool
    """Whether it would get in with the password that the network has."""
    password: str | None = None
    is_hashed: bool = False
    rate_limit: str | None = None
    pool: str | None = None
    address: str | None = None
