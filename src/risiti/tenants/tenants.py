"""A tenant is one business, in test or live mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, model_validator

from risiti.common import countries, phones
from risiti.common.fields import Form, Name, Note
from risiti.common.ids import new_id
from risiti.errors import Forbidden, Invalid, NotFound
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Sql, columns
from risiti.infra.settings import IpRange, Settings

_RETRIES_COME_FOR = timedelta(days=7)  # As long as a stored reply is kept for them.


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("is not a time zone such as Africa/Lagos")
    return name


def _country(code: str) -> str:
    if not phones.is_country(code.upper()):
        raise ValueError("is not a country code such as NG")
    return code.upper()


TimeZone = Annotated[str, AfterValidator(_zone)]


class NewTenant(Form):
    name: Name
    mode: Literal["test", "live"] = "test"
    time_zone: TimeZone = "Africa/Nairobi"
    country: Annotated[str, AfterValidator(_country)] = "KE"

    @model_validator(mode="after")
    def _one_follows_the_other(self) -> Self:
        """Derives the country from the time zone, or the reverse, when only one of them is given."""
        if "country" not in self.model_fields_set:
            self.country = countries.of_zone(self.time_zone) or self.country
        elif "time_zone" not in self.model_fields_set:
            zones = countries.zones_of(self.country)
            if len(zones) != 1:
                raise Invalid("time_zone", f"is needed, since {self.country} does not have just one.")
            self.time_zone = zones[0]
        return self


class Suspension(Form):
    suspended: bool
    reason: Note | None = None


class RateLimit(Form):
    requests_per_minute: int | None = Field(None, ge=1, le=1_000_000)


@dataclass(frozen=True, slots=True)
class Tenant:
    id: str
    name: str
    mode: Literal["test", "live"]
    time_zone: str
    country: str
    allow_networks: Sequence[IpRange]
    suspended: bool = False
    requests_per_minute: int | None = None
    held_since: datetime | None = None
    lost_since: datetime | None = None
    lost_until: datetime | None = None
    """The time from a backup (`lost_since`) to its restore. The books have no trace of requests in that time."""

    @property
    def live(self) -> bool:
        return self.mode == "live"

    @property
    def may_send(self) -> bool:
        """Whether money may leave: not while it is suspended, or held after a restore."""
        return not (self.suspended or self.held_since)

    def is_newly_restored(self, now: datetime) -> bool:
        """Whether a request that looks new is likely to be the retry of one that the backup never saw."""
        return bool(self.held_since or (self.lost_until and now < self.lost_until + _RETRIES_COME_FOR))

    def require_active(self) -> None:
        if self.suspended:
            raise Forbidden("This business is suspended. Ask whoever runs this server.", code="tenant-suspended")

    def may_reach(self, settings: Settings) -> tuple[IpRange, ...]:
        """The non-public ranges that the address guard lets through."""
        return (*settings.allow_networks, *self.allow_networks)


async def create(tx: Sql, form: NewTenant, now: datetime) -> Tenant:
    tenant = Tenant(new_id("ten"), form.name, form.mode, form.time_zone, form.country, ())
    await tx.execute(
        "INSERT INTO tenants (id, name, mode, time_zone, country, created_at) VALUES ($1, $2, $3, $4, $5, $6)",
        *(tenant.id, tenant.name, tenant.mode, tenant.time_zone, tenant.country, now),
    )
    return tenant


async def get(db: Sql, id: str) -> Tenant:
    row = await db.fetchrow(f"SELECT {columns(Tenant)} FROM tenants WHERE id = $1", id)
    if row is None:
        raise NotFound("tenant", id)
    return Tenant(**row)


async def every(db: Sql) -> list[Tenant]:
    return [Tenant(**row) for row in await db.fetch(f"SELECT {columns(Tenant)} FROM tenants ORDER BY id")]


async def allow(db: Database, actor: Actor, networks: Sequence[IpRange], now: datetime) -> Tenant:
    """For the operator alone: a tenant must not widen its own reach."""
    async with db.transaction() as tx:
        await tx.execute("UPDATE tenants SET allow_networks = $2 WHERE id = $1", actor.tenant_id, networks)
        await audit.write(tx, actor, now, actor.tenant_id, "networks_allowed", ", ".join(map(str, networks)))
        return await get(tx, actor.tenant_id)


async def set_suspended(db: Database, actor: Actor, form: Suspension, now: datetime) -> Tenant:
    async with db.transaction() as tx:
        suspended = form.suspended
        if await tx.fetchval(
            "UPDATE tenants SET suspended = $2 WHERE id = $1 AND suspended <> $2 RETURNING true",
            actor.tenant_id,
            suspended,
        ):
            await audit.write(tx, actor, now, actor.tenant_id, "suspended" if suspended else "resumed", form.reason)
        return await get(tx, actor.tenant_id)


async def limit_rate(db: Database, actor: Actor, form: RateLimit, now: datetime) -> Tenant:
    async with db.transaction() as tx:
        most = form.requests_per_minute
        await tx.execute("UPDATE tenants SET requests_per_minute = $2 WHERE id = $1", actor.tenant_id, most)
        await audit.write(tx, actor, now, actor.tenant_id, "rate_limited", f"{most} a minute" if most else "no limit")
        return await get(tx, actor.tenant_id)
