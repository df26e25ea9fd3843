"""Where what a login would really get differs from its subscription: the rule, and the stored list."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field

from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.common.text import storable
from risiti.features.access import speeds
from risiti.features.access.actual import WHY, Actual
from risiti.features.access.model import GARDEN_LIST, Entitlement
from risiti.infra.db import Page, Paging, Row, Sql, page
from risiti.tenants import evidence

Kind = Literal["paid_but_refused", "no_password", "unpaid_but_accepted", "wrong_speed", "other_password", "not_billed"]
_DETAIL_LENGTH = 400


class Found(NamedTuple):
    kind: Kind
    detail: str
    subscription_id: str | None = None


class LoginFinding(View):
    id: str
    login: str
    subscription: str | None = Field(validation_alias="subscription_id")
    kind: Kind
    detail: str
    created_at: datetime


def compare(entitlement: Entitlement | None, actual: Actual) -> Found | None:
    """The worst thing that is wrong with a login. It has no entitlement if no subscription ever had it."""
    if entitlement is None:
        return Found("not_billed", "It can log in, and no subscription has it.") if actual.accepted else None
    found = _of_paid(entitlement, actual) if entitlement.paid else _of_unpaid(entitlement, actual)
    if not found and actual.has_other_password and entitlement.subscription_id:
        detail = "Its password is not the one that Risiti has. If the new one is right, set it through Risiti too."
        found = Found("other_password", detail)
    return found._replace(subscription_id=entitlement.subscription_id) if found else None


def _of_paid(entitlement: Entitlement, actual: Actual) -> Found | None:
    if not actual.accepted:
        kind: Kind = "no_password" if actual.obstacle == "no_password" else "paid_but_refused"
        return Found(kind, f"It is refused, because {why_refused(actual)}.")
    if GARDEN_LIST in actual.address_lists:
        return Found("paid_but_refused", "It is still in the walled garden.")
    if entitlement.rate_limit and not speeds.gives(actual.rate_limit, entitlement.rate_limit):
        gets = actual.rate_limit or "no speed limit"
        return Found("wrong_speed", f"It gets {gets}, and its plan has {entitlement.rate_limit}.")
    if entitlement.profile and actual.profile not in (None, entitlement.profile):
        return Found("wrong_speed", f"It has the profile {actual.profile}, and its plan names {entitlement.profile}.")
    return None


def _of_unpaid(entitlement: Entitlement, actual: Actual) -> Found | None:
    if not actual.accepted:
        if entitlement.subscription_id and actual.obstacle in ("no_password", "scrambled"):
            return Found("no_password", f"Paying would not let it in, because {why_refused(actual)}.")
        return None
    if actual.is_shared:
        detail = "Another subscription has the same login in another letter case, and keeps it open."
        return Found("unpaid_but_accepted", detail) if entitlement.subscription_id else None
    if entitlement.next_login == "release":
        return Found("unpaid_but_accepted", "It can log in, because cut-offs are not on.")
    if entitlement.may_log_in or (entitlement.in_garden and GARDEN_LIST in actual.address_lists):
        return None
    return Found("unpaid_but_accepted", "It should be cut off, and can log in.")


def why_refused(actual: Actual) -> str:
    return WHY[actual.obstacle] if actual.obstacle else "it is still shut out"


async def stored(db: Sql, tenant_id: str) -> dict[str, Found]:
    rows = await db.fetch("SELECT * FROM login_findings WHERE tenant_id = $1", tenant_id)
    return {row["login"]: Found(row["kind"], row["detail"], row["subscription_id"]) for row in rows}


async def save(tx: Sql, tenant_id: str, found: Mapping[str, Found | None], now: datetime) -> None:
    """A finding that stays of the same kind keeps its date."""
    await forget(tx, tenant_id, [login for login, each in found.items() if each is None])
    rows = [
        (new_id("fnd"), login, each.subscription_id, each.kind, storable(each.detail, _DETAIL_LENGTH))
        for login, each in sorted(found.items())
        if each
    ]
    if rows:
        await tx.execute(
            """INSERT INTO login_findings AS old (tenant_id, created_at, id, login, subscription_id, kind, detail)
               SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[], $6::text[], $7::text[])
               ON CONFLICT (tenant_id, login) DO UPDATE
               SET (subscription_id, kind, detail) = (excluded.subscription_id, excluded.kind, excluded.detail),
                   created_at = CASE WHEN old.kind = excluded.kind THEN old.created_at ELSE $2 END""",
            *(tenant_id, now, *zip(*rows, strict=True)),
        )


async def forget(tx: Sql, tenant_id: str, logins: Collection[str]) -> None:
    if logins:
        query = "DELETE FROM login_findings WHERE tenant_id = $1 AND login = ANY ($2)"
        await tx.execute(query, tenant_id, list(logins))


async def forget_all(tx: Sql, tenant_id: str) -> None:
    await tx.execute("DELETE FROM login_findings WHERE tenant_id = $1", tenant_id)
    await evidence.forget(tx, tenant_id, _subject(tenant_id), "check")


def _subject(tenant_id: str) -> str:
    return f"logins of {tenant_id}"


async def note_audit(tx: Sql, tenant_id: str, blind_spot: str | None, now: datetime) -> None:
    await evidence.checked(tx, tenant_id, _subject(tenant_id), now, [blind_spot] if blind_spot else [])


async def last_audit(db: Sql, tenant_id: str) -> Row | None:
    """`at` is when one last saw everything. `blind_spot` is what the latest could not see, and `since` for how long."""
    return await db.fetchrow(
        """SELECT worked_at AS at, reason AS blind_spot, failing_since AS since FROM evidence
           WHERE (tenant_id, subject_id, topic) = ($1, $2, 'check')""",
        *(tenant_id, _subject(tenant_id)),
    )


async def counts(db: Sql, tenant_id: str) -> dict[str, int]:
    rows = await db.fetch("SELECT kind, count(*) FROM login_findings WHERE tenant_id = $1 GROUP BY 1", tenant_id)
    return {row["kind"]: row["count"] for row in rows}


async def find(db: Sql, tenant_id: str, paging: Paging, kind: Kind | None = None) -> Page[LoginFinding]:
    return await page(db, LoginFinding.model_validate, "login_findings", tenant_id, paging, {"kind = ?": kind})
