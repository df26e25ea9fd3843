"""The rules for cutting off and restoring. They are pure, and the same for every backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from risiti.features.access.actual import Actual
from risiti.features.access.model import Entitlement, Reason, Router, Session, Written


@dataclass(frozen=True, slots=True)
class SessionChange:
    router_id: str
    session: Session
    reason: Reason


def record(
    tenant_id: str,
    login: str,
    subscription_id: str,
    old: Written | None,
    entitlement: Entitlement,
    now: datetime,
    sessions: Sequence[Session] = (),
) -> Written:
    """The login's record, once the entitlement has been written."""
    expiration = entitlement.expiration
    new = Written(tenant_id, login, subscription_id, None, expiration, entitlement.rate_limit, timer=expiration)
    if not entitlement.may_log_in:
        before = before_garden(old.before_garden if old else None, entitlement, sessions)
        return replace(new, shut_at=(old.shut_at if old else None) or now, before_garden=before)
    if old and old.timer and not reason_for(old, entitlement):  # No session is told, so each keeps its timer.
        new = replace(new, timer=min(old.timer, new.timer or old.timer))
    return replace(new, awaited=old.awaited if old else [])


def before_garden(old: list[str] | None, entitlement: Entitlement, sessions: Sequence[Session]) -> list[str] | None:
    """The sessions that are known not to be in the walled garden. Routers' clocks are too often wrong to go by time."""
    if entitlement.may_log_in:
        return None
    return [str(session.key) for session in sessions] if old is None and entitlement.in_garden else old


def reason_for(old: Written | None, entitlement: Entitlement) -> Reason | None:
    """Why open sessions have to change, if they do. The first write of a login that may log in disturbs none."""
    if not entitlement.may_log_in:
        return "cut_off"
    if old is None:
        return None
    if entitlement.rate_limit != old.rate_limit:
        return "speed"
    if old.shut_at:
        return "restored"
    return "renewed" if entitlement.until and old.timer and old.timer < entitlement.until else None


def session_changes(
    old: Written | None, entitlement: Entitlement, sessions: Sequence[Session], routers: Mapping[str, Router]
) -> list[SessionChange]:
    """`routers` are by NAS address. A session on any other router cannot be reached."""
    if not (reason := reason_for(old, entitlement)):
        return []
    changes = []
    for session in sessions:
        if not (router := routers.get(session.nas_address)):
            continue
        if entitlement.may_log_in and _is_in_garden(session, old):
            changes.append(SessionChange(router.id, session, "left_garden"))
        elif reason in ("cut_off", "speed") or router.updates_sessions or _opened_while_shut(session, old):
            changes.append(SessionChange(router.id, session, reason))
    return changes


def _is_in_garden(session: Session, old: Written | None) -> bool:
    return bool(old and old.before_garden is not None and str(session.key) not in old.before_garden)


def _opened_while_shut(session: Session, old: Written | None) -> bool:
    """Such a session is in a walled garden of the owner's own making, and must log in again to leave it."""
    return bool(old and old.shut_at and session.started_at and session.started_at >= old.shut_at)


def kept_waiting_since(old: Written | None, entitlement: Entitlement) -> datetime | None:
    """The time of a late renewal, if the login has been shut ever since. The subscription is owed that wait.

    It is owed even if the time that it bought has run out meanwhile.
    """
    renewed_at = entitlement.late_since
    if not (old and old.shut_at and renewed_at and old.subscription_id == entitlement.subscription_id):
        return None
    return renewed_at if old.shut_at <= renewed_at else None


def timed_out_at(old: Written | None, entitlement: Entitlement, now: datetime) -> datetime | None:
    """When the network shut the login by its own expiry, if a later end could not be written in time to stop that."""
    if not (old and old.expiration and old.expiration < now and old.subscription_id == entitlement.subscription_id):
        return None
    was_renewed = entitlement.paid or (entitlement.until and entitlement.until > old.expiration)
    return old.expiration if was_renewed and not old.shut_at else None


def is_shut(written: Written, now: datetime) -> bool:
    """Whether what Risiti last wrote refuses the login."""
    return bool(written.shut_at or (written.expiration and written.expiration < now))


def refused_since(
    old: Written | None, entitlement: Entitlement, actual: Actual | None, now: datetime
) -> datetime | None:
    """Since when the login has been refused although it was paid for. It stays set if that time runs out meanwhile."""
    so_far = old.refused_at if old and old.subscription_id == entitlement.subscription_id else None
    if actual is None:
        return so_far
    if not (actual.obstacle or (entitlement.paid and not actual.accepted)):
        return None
    waited_from = kept_waiting_since(old, entitlement) or timed_out_at(old, entitlement, now)
    return so_far or waited_from or (now if entitlement.paid else None)


def is_overtaken(reason: Reason, entitlement: Entitlement) -> bool:
    """Whether a payment has come since a cut-off was queued, or a cut-off since any other change was."""
    return entitlement.may_log_in == (reason == "cut_off")


def is_outdated(sending: Entitlement, latest: Entitlement) -> bool:
    """Whether a request must not be sent again. An end that has only moved is within the margin, or has its own job."""
    return (latest.may_log_in, latest.rate_limit) != (sending.may_log_in, sending.rate_limit)


def request_for(reason: Reason, entitlement: Entitlement, router: Router) -> Literal["update", "end"] | None:
    """What to ask of the router first, if anything."""
    # An update can set a speed, but cannot hand the speed back to the router's own profile, or leave an address list.
    drops_speed = reason == "speed" and not entitlement.rate_limit
    if router.updates_sessions and reason not in ("cut_off", "left_garden") and not drops_speed:
        return "update" if entitlement.rate_limit or entitlement.expiration else None
    return "end" if may_disconnect(reason) else None


def may_disconnect(reason: Reason) -> bool:
    """Someone who renews early is online already, and is not thrown off for it."""
    return reason != "renewed"
