"""Which PPP secret and profile give a login its entitlement, and which sessions must then end. These rules are pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from risiti.features.access import rules, speeds
from risiti.features.access.actual import Actual
from risiti.features.access.model import GARDEN_LIST, Entitlement, Reason, Session

# A secret has no speed of its own, so Risiti copies its profile to give it one. The copy's name leads back.
_COPY = re.compile(r"(?P<original>.*) \(Risiti: (?P<unpaid>unpaid)? ?(?P<speed>[^()]*)\)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Secret:
    id: str
    is_disabled: bool
    profile: str


@dataclass(frozen=True, slots=True)
class Seen:
    """Our record of a login on one router. The migration explains each field."""

    tenant_id: str
    login: str
    router_id: str
    is_there: bool
    is_shut: bool
    is_behind: bool
    profile: str | None
    before_garden: list[str] | None


NEW_SECRET = Secret("", is_disabled=True, profile="default")
"""As it is created. A write then gives it its entitlement."""


def original_of(profile: str) -> str:
    return copy["original"] if (copy := _COPY.fullmatch(profile)) else profile


def is_garden(profile: str) -> bool:
    return bool((copy := _COPY.fullmatch(profile)) and copy["unpaid"])


def settings_of(profile: str) -> dict[str, str]:
    """What a copy of ours has in place of its original's. Nothing, for a profile of the owner's."""
    if not (copy := _COPY.fullmatch(profile)):
        return {}
    settings = {"address-list": copy["unpaid"] and GARDEN_LIST, "rate-limit": copy["speed"]}
    return {name: value for name, value in settings.items() if value}


def wanted(secret: Secret, entitlement: Entitlement, profiles: Mapping[str, Mapping[str, str]]) -> Secret:
    """`profiles` are the router's, by name."""
    if entitlement.next_login == "refuse":
        return replace(secret, is_disabled=True)
    # An original may have been deleted or renamed since we copied it.
    choices = entitlement.profile if entitlement.may_log_in else None, original_of(secret.profile)
    original, speed = next((each for each in choices if each in profiles), None) or "default", entitlement.rate_limit
    differences = ["unpaid"] if entitlement.in_garden else []
    if speed and not speeds.gives(profiles.get(original, {}).get("rate-limit"), speed):
        differences.append(speed)
    profile = f"{original} (Risiti: {' '.join(differences)})" if differences else original
    return replace(secret, is_disabled=False, profile=profile)


def actual(login: str, secret: Secret, profile: Mapping[str, str]) -> Actual:
    lists, speed = tuple(filter(None, profile.get("address-list", "").split(","))), profile.get("rate-limit") or None
    return Actual(login, not secret.is_disabled, None, speed, lists, profile=original_of(secret.profile))


def is_created(entitlement: Entitlement, home: str | None, router: Mapping[str, str], routers: int) -> bool:
    return entitlement.next_login in ("accept", "garden") and belongs_on(router, home, routers)


def belongs_on(router: Mapping[str, str], home: str | None, routers: int) -> bool:
    """For a missing secret. `home` is the router that an earlier system named."""
    return home.casefold() in (router["name"].casefold(), router["address"].casefold()) if home else routers == 1


def is_left_alone(entitlement: Entitlement, secret: Secret | None, old: Seen | None) -> bool:
    """While cut-offs are off, someone who has not paid stays as an earlier system left them."""
    was_shut_by_us = bool(old and old.is_shut) or bool(secret and is_garden(secret.profile))
    return entitlement.next_login == "release" and not (secret and was_shut_by_us)


def session_changes(
    entitlement: Entitlement, old: Seen | None, was: str | None, now: str | None, sessions: Sequence[Session]
) -> list[tuple[Session, Reason]]:
    """`was` and `now` are the secret's profile before and after the write. A session keeps the one it began with."""
    if not entitlement.may_log_in:
        return [(session, "cut_off") for session in sessions]
    if not (was and now):
        return []
    before_garden = old.before_garden if old else None
    was_walled = before_garden is not None or is_garden(was)
    if old and old.profile and not is_garden(old.profile):
        is_new = old.profile != now or (was != now and not is_garden(was))
    else:  # The first write disturbs nobody for a speed, but another profile may be an earlier system's garden.
        is_new = original_of(was) != original_of(now)
    changes: list[tuple[Session, Reason]] = []
    for session in sessions:
        if was_walled and str(session.key) not in (before_garden or ()):
            changes.append((session, "left_garden"))
        elif is_new:
            changes.append((session, "speed"))
    return changes


def seen(
    tenant_id: str,
    login: str,
    router_id: str,
    old: Seen | None,
    entitlement: Entitlement,
    profile: str | None,
    sessions: Sequence[Session],
) -> Seen:
    """The record after a write that left the secret with `profile`. That is None if there is no secret."""
    is_shut = not entitlement.may_log_in
    paid_for = old.profile if old and profile and is_garden(profile) else profile
    before_garden = rules.before_garden(old.before_garden if old else None, entitlement, sessions)
    return Seen(tenant_id, login, router_id, profile is not None, is_shut, False, paid_for, before_garden)


def is_there(seen: Sequence[Seen], routers: int, entitlement: Entitlement) -> bool | None:
    """Whether the enabled routers have the secret, as it should now be. None while that depends on one of them.

    A router that did not have the secret is not waited for, once another has.
    """
    if holders := [each for each in seen if each.is_there]:
        return None if any(each.is_behind or each.is_shut == entitlement.may_log_in for each in holders) else True
    return False if sum(not each.is_behind for each in seen) == routers else None
