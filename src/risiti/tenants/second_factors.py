"""A member's second factor: an authenticator app (TOTP, RFC 6238), and recovery codes for when the phone is lost."""

import hmac
import secrets
from datetime import datetime, timedelta

import pyotp
from pydantic import Field

from risiti.common.fields import View
from risiti.errors import Conflict, Forbidden, Invalid, Unauthorized
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Row, Sql
from risiti.outbox.events import Event, publish
from risiti.tenants import sessions, staff, throttle
from risiti.tenants.keys import Caller
from risiti.tenants.sessions import Session
from risiti.tenants.staff import Invitation, Link, Member, digest
from risiti.tenants.vault import LOST, IsLost, Vault

RECENT = timedelta(minutes=10)  # Long enough for a few payouts, and too short for a desk left over lunch.
# Whoever has stolen a password can set up the account's first app. This gives the owners time to hear of it.
WAIT = timedelta(hours=24)

# Three codes in a million are right at any moment, so the daily limit is what makes guessing hopeless.
GUESSES = throttle.Rule("codes", 5, timedelta(minutes=15)), throttle.Rule("codes in a day", 15, timedelta(days=1))
# Counted apart, so that a thief's guesses at the app's codes do not also shut the way back.
RECOVERY_GUESSES = (throttle.Rule("recovery codes", 10, timedelta(minutes=15)),)

_STEP_SECONDS, _DIGITS = 30, 6
_RECOVERY_CODES = 10
_RECOVERY_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None looks like another. 16 make 79 bits, so SHA-256 will do.
_TOLD_AFTER_WRONG_CODES = 5
_WRONG = "is wrong, or has been used. Wait for the app's next code, and check that your phone's clock is right."


class Factor(View):
    id: str
    secret_lost: IsLost
    recovery_codes_left: int = Field(validation_alias="codes_left")
    waits_until: datetime | None
    created_at: datetime


def new_secret() -> str:
    return pyotp.random_base32()


def app_url(session: Session, secret: str) -> str:
    """What the QR code holds. A colon would end the issuer's name early."""
    tenant = session.caller.tenant
    issuer = f"{tenant.name[:30]}{'' if tenant.live else ' (test)'}".replace(":", " ")
    return pyotp.TOTP(secret).provisioning_uri(name=session.member.email, issuer_name=issuer)


async def every(db: Sql, tenant_id: str) -> dict[str, Factor]:
    """By the id of its member."""
    query = "SELECT *, cardinality(recovery_digests) AS codes_left FROM second_factors WHERE tenant_id = $1"
    return {row["id"]: Factor.model_validate(dict(row)) for row in await db.fetch(query, tenant_id)}


async def set_up(
    db: Database, vault: Vault, session: Session, secret: str, code: str, password: str, now: datetime
) -> list[str]:
    """Replaces any earlier app, and signs the member's other browsers out. Returns the recovery codes."""
    if (step := _step_of(secret, _plain(code), now)) is None:
        raise Invalid("code", "is not the one that the app shows now. Check that your phone's clock is right.")
    await sessions.require_password(db, session, password, now)
    codes, waits_until = _new_recovery_codes(), None if session.by_link else now + WAIT
    async with db.transaction() as tx:
        old = await _locked_for_change(tx, session, now)
        await tx.execute(
            """INSERT INTO second_factors (tenant_id, id, sealed, last_step, recovery_digests, waits_until, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7)
               ON CONFLICT (tenant_id, id) DO UPDATE
               SET sealed = $3, last_step = $4, recovery_digests = $5, created_at = $7""",
            *(*session.key, vault.seal(secret.encode(), session.member.id), step, _digests(codes), waits_until, now),
        )
        await sessions.end_others(tx, session)
        await sessions.note_code(tx, session, now + RECENT)
        await _announce(tx, session.caller.actor, session.member, "replaced" if old else "set up", now)
    return codes


async def check(db: Database, vault: Vault, session: Session, typed: str, now: datetime) -> None:
    """Takes the app's code or a recovery code, and uses it up. The session then has a recent code."""
    code, actor, member = _plain(typed), session.caller.actor, session.member
    is_recovery = len(code) > 2 * _DIGITS
    rules = RECOVERY_GUESSES if is_recovery else GUESSES
    counters = [rule.of(*session.key, str(session.factor_since)) for rule in rules]
    await throttle.take(db, now, *counters)
    async with db.transaction() as tx:
        factor, is_recent = await _locked(tx, session, now)
        if factor is None:
            raise Conflict("You have no authenticator app set up.")
        # A double tap sends one code twice, and the second must not be called wrong.
        if is_recent:
            is_right = True
        elif is_recovery:
            if is_right := await _use_recovery_code(tx, session, code):
                await _announce(tx, actor, member, "used a recovery code for", now)
        else:
            is_right = await _use_code(tx, vault, session, factor, code, now)
        if is_right and not is_recent:
            await sessions.note_code(tx, session, now + RECENT)
            await audit.write(tx, actor, now, member.id, "code_accepted")
        wrong_codes = 0 if is_right else factor["wrong_codes"] + 1
        await tx.execute(
            "UPDATE second_factors SET wrong_codes = $3, waits_until = $4 WHERE tenant_id = $1 AND id = $2",
            *(*session.key, wrong_codes, None if is_right and session.by_link else factor["waits_until"]),
        )
        if wrong_codes == _TOLD_AFTER_WRONG_CODES:
            await _announce(tx, actor, member, "kept typing wrong codes for", now)
    if not is_right:
        raise Invalid("code", "is not one of your unused recovery codes." if is_recovery else _WRONG)
    await throttle.give_back(db, *counters)


async def replace_recovery_codes(db: Database, session: Session, now: datetime) -> list[str]:
    codes = _new_recovery_codes()
    async with db.transaction() as tx:
        if not await _locked_for_change(tx, session, now):
            raise Conflict("Set up an authenticator app first.")
        await tx.execute(
            "UPDATE second_factors SET recovery_digests = $3 WHERE tenant_id = $1 AND id = $2",
            *(*session.key, _digests(codes)),
        )
        await _announce(tx, session.caller.actor, session.member, "made new recovery codes for", now)
    return codes


async def turn_off(db: Database, session: Session, now: datetime) -> None:
    if session.must_have_factor:
        raise Forbidden("An owner of a live business cannot turn this off. You can move it to another phone.")
    async with db.transaction() as tx:
        if await _locked_for_change(tx, session, now):
            await forget(tx, *session.key)
            await _announce(tx, session.caller.actor, session.member, "turned off", now)


async def reset(db: Database, caller: Caller, member: Member, now: datetime) -> Link:
    """For someone with neither phone nor recovery codes. The password goes too, or it alone could set up a new app."""
    if not caller.owner:
        raise Forbidden("Only an owner manages staff.")
    if member.email == caller.actor.name:
        raise Conflict("To change your own, open Two-step sign-in from the menu.")
    if not member.enabled:
        raise Conflict(f"{member.email} is disabled. Enable them first.")
    async with db.transaction() as tx:
        await staff.set_password(tx, caller.tenant.id, member.id, None)
        if not await forget(tx, caller.tenant.id, member.id):
            raise Conflict(f"{member.email} has no authenticator app set up. A password link is all that they need.")
        await _announce(tx, caller.actor, member, "reset", now)
    return await staff.invite(db, caller, Invitation(email=member.email), now)


async def forget(tx: Sql, tenant_id: str, id: str) -> bool:
    query = "DELETE FROM second_factors WHERE tenant_id = $1 AND id = $2 RETURNING true"
    return bool(await tx.fetchval(query, tenant_id, id))


async def _locked(tx: Sql, session: Session, now: datetime) -> tuple[Row | None, bool]:
    """The member's factor, and whether the session has a recent code. Either may have changed since it was resumed."""
    await tx.execute("SELECT FROM staff WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE", *session.key)
    current = await tx.fetchrow(
        "SELECT code_until FROM sessions WHERE tenant_id = $1 AND staff_id = $2 AND digest = $3",
        *(*session.key, session.digest),
    )
    if current is None:
        raise Unauthorized("You have been signed out. Sign in again.")
    factor = await tx.fetchrow("SELECT * FROM second_factors WHERE tenant_id = $1 AND id = $2", *session.key)
    return factor, (current["code_until"] or now) > now


async def _locked_for_change(tx: Sql, session: Session, now: datetime) -> Row | None:
    factor, is_recent = await _locked(tx, session, now)
    if factor and not is_recent:
        raise Forbidden("That needs a recent code from your authenticator app.")
    return factor


async def _use_code(tx: Sql, vault: Vault, session: Session, factor: Row, code: str, now: datetime) -> bool:
    if factor["sealed"] == LOST:
        raise Invalid("code", "cannot be checked, as this server lost its key. Use a recovery code instead.")
    step = _step_of(vault.unseal(factor["sealed"], factor["id"]).decode(), code, now)
    if step is None or step <= factor["last_step"]:
        return False
    await tx.execute("UPDATE second_factors SET last_step = $3 WHERE tenant_id = $1 AND id = $2", *session.key, step)
    return True


async def _use_recovery_code(tx: Sql, session: Session, code: str) -> bool:
    query = """UPDATE second_factors SET recovery_digests = array_remove(recovery_digests, $3)
               WHERE tenant_id = $1 AND id = $2 AND $3 = ANY (recovery_digests) RETURNING true"""
    return bool(await tx.fetchval(query, *session.key, digest(code)))


def _step_of(secret: str, code: str, now: datetime) -> int | None:
    """The half minute whose code this is. One either way is allowed, for slow typing and a phone's clock."""
    app, current = pyotp.HOTP(secret), int(now.timestamp()) // _STEP_SECONDS
    steps = current + 1, current, current - 1
    return next((step for step in steps if hmac.compare_digest(digest(app.at(step)), digest(code))), None)


def _plain(typed: str) -> str:
    return "".join(typed.replace("-", " ").lower().split())


def _new_recovery_codes() -> list[str]:
    def group() -> str:
        return "".join(secrets.choice(_RECOVERY_LETTERS) for _ in range(4))

    return ["-".join(group() for _ in range(4)) for _ in range(_RECOVERY_CODES)]


def _digests(codes: list[str]) -> list[bytes]:
    return [digest(_plain(each)) for each in codes]


async def _announce(tx: Sql, actor: Actor, member: Member, did: str, now: datetime) -> None:
    """`did` fits "Someone ... the two-step sign-in of a member"."""
    await audit.write(tx, actor, now, member.id, "second_factor_changed", did)
    data = {"id": member.id, "email": member.email, "by": actor.name, "did": did}
    await publish(tx, [Event(actor.tenant_id, "second_factor.changed", member.id, data, now)])
