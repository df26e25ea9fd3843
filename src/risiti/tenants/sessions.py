"""Signing in and out. Only a hash of a session's token is stored."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from risiti.errors import Invalid, NotFound, Refusal
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Row, Sql
from risiti.tenants import staff, tenants, throttle
from risiti.tenants.keys import Caller
from risiti.tenants.staff import Member, digest
from risiti.tenants.tenants import Tenant

LASTS = timedelta(hours=12)  # One working day.
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 200

BY_ACCOUNT = throttle.Rule("sign-in by account", 10, timedelta(minutes=15))
BY_ADDRESS = throttle.Rule("sign-in by address", 30, timedelta(minutes=15))

_MOST_ACCOUNTS = 10  # Tried per email, oldest first, so that a new account cannot lock an old one out.
_ARGON2 = PasswordHasher()
# One hash at a time, since each takes 64 MiB, and webhooks need the other cores.
_HASHING = ThreadPoolExecutor(1, "argon2")


class LinkSpent(Refusal):
    status = 410
    code = "link-spent"

    def __init__(self) -> None:
        super().__init__("This link has been used, or is too old. Sign in, or ask the owner for a new link.")


@dataclass(frozen=True, slots=True)
class Session:
    member: Member
    caller: Caller
    others: list[Tenant]
    """The other tenants that the same password opened."""
    digest: bytes
    by_link: bool
    """It was opened by a one-time link, which someone who has only stolen a password cannot get."""
    code_until: datetime | None
    """Until when the last code that it gave for this tenant is recent."""
    factor_since: datetime | None
    factor_waits_until: datetime | None

    @property
    def key(self) -> tuple[str, str]:
        return self.caller.tenant.id, self.member.id

    @property
    def must_have_factor(self) -> bool:
        return self.caller.tenant.live and self.caller.owner

    @property
    def owes_code(self) -> bool:
        """The password was right, but the sign-in is not finished."""
        return self.factor_since is not None and self.code_until is None


@cache
def _nobodys_hash() -> str:
    return _ARGON2.hash(secrets.token_hex())


def _matches(password_hash: str | None, password: str) -> bool:
    try:
        return _ARGON2.verify(password_hash or _nobodys_hash(), password)
    except VerificationError:
        return False


async def sign_in(db: Database, email: str, password: str, address: str | None, now: datetime) -> str:
    """The token of a new session."""
    email = email.strip().lower()
    counters = BY_ACCOUNT.of(email), BY_ADDRESS.of(throttle.network_of(address))
    await throttle.take(db, now, *counters)
    accounts = await db.fetch(
        f"SELECT * FROM staff WHERE email = $1 AND password_hash IS NOT NULL ORDER BY id LIMIT {_MOST_ACCOUNTS}", email
    )
    # An unknown address costs a hash too, so that the time taken does not give it away.
    hashes = [each["password_hash"] for each in accounts] or [None]
    loop = asyncio.get_running_loop()
    proven = [each for each in hashes if await loop.run_in_executor(_HASHING, _matches, each, password)]
    async with db.transaction() as tx:
        # Read again under a lock, as a password may have been replaced meanwhile.
        opened = await tx.fetch(
            "SELECT * FROM staff WHERE email = $1 AND password_hash = ANY ($2) ORDER BY id FOR NO KEY UPDATE",
            *(email, proven),
        )
        if not opened:
            raise Refusal("That email and password do not match.", code="wrong-password")
        token = await _start(tx, list(opened), address, now)
    # Otherwise an owner could invite a stranger's address, give it each guess as its password, and guess for free.
    if len(proven) == len(accounts):
        await throttle.give_back(db, *counters)
    return token


async def require_password(db: Database, session: Session, password: str, now: datetime) -> None:
    counter = BY_ACCOUNT.of(session.member.email)
    await throttle.take(db, now, counter)
    stored = await db.fetchval("SELECT password_hash FROM staff WHERE tenant_id = $1 AND id = $2", *session.key)
    if not await asyncio.get_running_loop().run_in_executor(_HASHING, _matches, stored, password):
        raise Invalid("password", "is wrong.")
    await throttle.give_back(db, counter)


async def invited(db: Sql, link: str, now: datetime) -> tuple[Member, Tenant]:
    """Whose link this is. It does not use the link up, since chat apps open a link to preview it."""
    row = await _holder_of(db, link, now)
    return Member.model_validate(dict(row)), await tenants.get(db, row["tenant_id"])


async def accept(db: Database, link: str, password: str, address: str | None, now: datetime) -> str:
    """Sets the password, which uses the link up, and returns the token of a new session."""
    await _holder_of(db, link, now)
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Invalid("password", f"must have {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    password_hash = await asyncio.get_running_loop().run_in_executor(_HASHING, _ARGON2.hash, password)
    async with db.transaction() as tx:
        row = await _holder_of(tx, link, now, "FOR NO KEY UPDATE")
        await staff.set_password(tx, row["tenant_id"], row["id"], password_hash)
        await audit.write(tx, Actor(row["tenant_id"], row["email"], address), now, row["id"], "password_set")
        return await _start(tx, [row], address, now, by_link=True)


async def _holder_of(db: Sql, link: str, now: datetime, lock: str = "") -> Row:
    row = await db.fetchrow(f"SELECT * FROM staff WHERE link_digest = $1 AND link_until > $2 {lock}", digest(link), now)
    if row is None:
        raise LinkSpent
    return row


async def _start(tx: Sql, accounts: list[Row], address: str | None, now: datetime, *, by_link: bool = False) -> str:
    businesses = [await tenants.get(tx, row["tenant_id"]) for row in accounts]
    if all(each.suspended for each in businesses):
        businesses[0].require_active()
    token = secrets.token_hex(32)
    for row in accounts:
        key = row["tenant_id"], row["id"]
        await tx.execute("DELETE FROM sessions WHERE tenant_id = $1 AND staff_id = $2 AND expires_at <= $3", *key, now)
        await tx.execute(
            """INSERT INTO sessions (tenant_id, staff_id, digest, chosen_at, expires_at, by_link)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            *(*key, digest(token), now, now + LASTS, by_link),
        )
        await tx.execute("UPDATE staff SET signed_in_at = $3 WHERE tenant_id = $1 AND id = $2", *key, now)
        await audit.write(tx, Actor(row["tenant_id"], row["email"], address), now, row["id"], "signed_in")
    return token


async def resume(db: Sql, token: str, address: str | None, now: datetime) -> Session | None:
    rows = await db.fetch(
        """SELECT staff.*, by_link, code_until, factor.created_at AS factor_since, factor.waits_until
           FROM sessions JOIN staff ON (staff.tenant_id, id) = (sessions.tenant_id, staff_id)
           LEFT JOIN second_factors AS factor ON (factor.tenant_id, factor.id) = (staff.tenant_id, staff.id)
           WHERE digest = $1 AND expires_at > $2 AND enabled
             AND staff.tenant_id IN (SELECT id FROM tenants WHERE NOT suspended)
           ORDER BY chosen_at DESC, staff.id""",
        *(digest(token), now),
    )
    if not rows:
        return None
    tenant, *others = [await tenants.get(db, row["tenant_id"]) for row in rows]
    member = Member.model_validate(dict(rows[0]))
    owner = member.may("owner")
    caller = Caller(tenant, Actor(tenant.id, member.email, address), payouts=owner, manage=owner, owner=owner)
    proofs = (rows[0][name] for name in ("by_link", "code_until", "factor_since", "waits_until"))
    return Session(member, caller, others, digest(token), *proofs)


async def note_code(tx: Sql, session: Session, recent_until: datetime) -> None:
    await tx.execute(
        "UPDATE sessions SET code_until = $4 WHERE tenant_id = $1 AND staff_id = $2 AND digest = $3",
        *(*session.key, session.digest, recent_until),
    )


async def end_others(tx: Sql, session: Session) -> None:
    await tx.execute(
        "DELETE FROM sessions WHERE tenant_id = $1 AND staff_id = $2 AND digest <> $3", *session.key, session.digest
    )


async def choose(db: Sql, token: str, tenant_id: str, now: datetime) -> None:
    if not await db.fetchval(
        "UPDATE sessions SET chosen_at = $3 WHERE digest = $1 AND tenant_id = $2 RETURNING true",
        *(digest(token), tenant_id, now),
    ):
        raise NotFound("business", tenant_id)


async def end(db: Sql, token: str) -> None:
    await db.execute("DELETE FROM sessions WHERE digest = $1", digest(token))
