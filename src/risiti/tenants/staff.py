"""The people who use the console. A password is only ever set through a one-time link."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

from risiti.common.fields import Email, Form, View
from risiti.common.ids import new_id
from risiti.errors import Conflict, Forbidden, Invalid
from risiti.infra import audit
from risiti.infra.db import Database, Sql, lock_id, one
from risiti.tenants.keys import Caller

Role = Literal["viewer", "clerk", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)  # Each may do all that the one before it may.

LINK_LASTS = timedelta(days=3)  # An invitation sent on Friday still works on Monday.


class Invitation(Form):
    email: Annotated[Email, AfterValidator(str.lower)]
    role: Role | None = None
    """Unset, a member keeps their role, a tenant's first member is its owner, and any other is a clerk."""


class MemberChange(Form):
    role: Role | None = None
    enabled: bool | None = None


class Member(View):
    id: str
    email: str
    role: Role
    enabled: bool
    link_until: datetime | None
    signed_in_at: datetime | None
    created_at: datetime

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


@dataclass(frozen=True, slots=True)
class Link:
    member: Member
    token: str

    def url(self, public_url: str) -> str:
        return f"{public_url}/console/welcome/{self.token}"


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


async def invite(db: Database, caller: Caller, form: Invitation, now: datetime, *, only_new: bool = False) -> Link:
    """Also recovers an account. Earlier links stop working, and the old password works until this one is used."""
    token = secrets.token_hex(24)
    async with db.transaction() as tx:
        members = await _locked(tx, caller)
        known = next((each for each in members if each.email == form.email), None)
        if known and only_new:
            raise Invalid("email", "belongs to a member of staff already. Open them in the list to change anything.")
        role = form.role or (known.role if known else "clerk" if members else "owner")
        id = known.id if known else new_id("stf")
        _keep_an_owner(members, id, role == "owner")
        await tx.execute(
            """INSERT INTO staff (tenant_id, id, email, role, enabled, link_digest, link_until, created_at)
               VALUES ($1, $2, $3, $4, true, $5, $6, $7)
               ON CONFLICT (tenant_id, id) DO UPDATE
               SET role = $4, enabled = true, link_digest = $5, link_until = $6""",
            *(caller.tenant.id, id, form.email, role, digest(token), now + LINK_LASTS, now),
        )
        await audit.write(tx, caller.actor, now, id, "link_issued", role)
        return Link(await get(tx, caller.tenant.id, id), token)


async def change(db: Database, caller: Caller, id: str, form: MemberChange, now: datetime) -> Member:
    """A disabled member is signed out, and loses their password and link."""
    async with db.transaction() as tx:
        members = await _locked(tx, caller)
        new = (await get(tx, caller.tenant.id, id)).model_copy(update=form.model_dump(exclude_none=True))
        _keep_an_owner(members, id, new.enabled and new.role == "owner")
        key = caller.tenant.id, id
        await tx.execute(
            "UPDATE staff SET role = $3, enabled = $4 WHERE tenant_id = $1 AND id = $2", *key, new.role, new.enabled
        )
        if not new.enabled:
            await set_password(tx, *key, None)
        await audit.write(tx, caller.actor, now, id, "changed", form.model_dump_json(exclude_none=True))
        return await get(tx, *key)


async def set_password(tx: Sql, tenant_id: str, id: str, password_hash: str | None) -> None:
    """Uses the link up, and signs every browser out."""
    await tx.execute(
        "UPDATE staff SET password_hash = $3, link_digest = NULL, link_until = NULL WHERE tenant_id = $1 AND id = $2",
        *(tenant_id, id, password_hash),
    )
    await tx.execute("DELETE FROM sessions WHERE tenant_id = $1 AND staff_id = $2", tenant_id, id)


async def _locked(tx: Sql, caller: Caller) -> list[Member]:
    if not caller.owner:
        raise Forbidden("Only an owner manages staff.")
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(caller.tenant.id, "staff"))
    return await every(tx, caller.tenant.id)


def _keep_an_owner(members: list[Member], id: str, stays_owner: bool) -> None:
    if not stays_owner and [each.id for each in members if each.enabled and each.role == "owner"] == [id]:
        raise Conflict("That is the only owner. Make someone else an owner first.")


async def get(db: Sql, tenant_id: str, id: str) -> Member:
    return Member.model_validate(await one(db, "member of staff", "staff", tenant_id, id))


async def every(db: Sql, tenant_id: str) -> list[Member]:
    rows = await db.fetch("SELECT * FROM staff WHERE tenant_id = $1 ORDER BY id", tenant_id)
    return [Member.model_validate(dict(row)) for row in rows]
