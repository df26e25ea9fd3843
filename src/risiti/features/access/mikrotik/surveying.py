"""What the routers' secrets really give, and the changes that would put them right."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from risiti.engine import Engine
from risiti.features.access import kept, speeds
from risiti.features.access import store as logins
from risiti.features.access.actual import Actual, Change, Survey, Wanted
from risiti.features.access.backend import IsWanted
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import ppp, routers, rules, store
from risiti.features.access.mikrotik.api import Connection, Record, Trap
from risiti.features.access.mikrotik.rules import Secret
from risiti.features.access.model import GARDEN_LIST, Entitlement
from risiti.infra.db import Row


@dataclass(frozen=True, slots=True)
class _Contents:
    row: Row
    secrets: dict[str, Secret]
    profiles: dict[str, Record]

    def actual(self, login: str) -> Actual:
        secret = self.secrets[login]
        return rules.actual(login, secret, self.profiles.get(secret.profile, {}))


async def _read(engine: Engine, enabled: Sequence[Row]) -> tuple[list[_Contents], list[Row]]:
    """What each router holds, and the routers that did not say. It is an outage only if none did."""

    async def read(row: Row) -> _Contents | Unreachable:
        try:
            async with routers.opened(engine, row) as router:
                return _Contents(row, await ppp.all_secrets(router), await ppp.profiles(router))
        except Trap as trap:
            return Unreachable(f"{row['name']} does not list its secrets: {trap}.")
        except Unreachable as error:
            return error

    results = await asyncio.gather(*map(read, enabled))
    errors = [each for each in results if isinstance(each, Unreachable)]
    if len(errors) == len(results):
        raise errors[0]
    silent = [row for row, result in zip(enabled, results, strict=True) if result in errors]
    return [each for each in results if isinstance(each, _Contents)], silent


async def survey(engine: Engine, tenant_id: str, enabled: Sequence[Row], asked: Collection[str]) -> Survey:
    contents, silent = await _read(engine, enabled)
    missing = [login for login in asked if not any(login in each.secrets for each in contents)]
    found = {} if silent else await _of_missing(engine, tenant_id, enabled, missing)
    for login in {login for each in contents for login in each.secrets if _is_text(login)}:
        copies = [each.actual(login) for each in contents if login in each.secrets]
        if len(set(copies)) > 1:
            entitlement = await logins.entitlement_of(engine.db, tenant_id, login)
            copies.sort(key=lambda copy: _is_right(copy, entitlement))
        found[login] = copies[0]
    names = ", ".join(row["name"] for row in silent)
    return Survey(found, blind_spot=f"The secrets on {names} could not be read. Run its check." if silent else None)


async def _of_missing(
    engine: Engine, tenant_id: str, enabled: Sequence[Row], missing: Collection[str]
) -> dict[str, Actual]:
    """A secret that Risiti can create again is only shut out."""
    known, found = await kept.read(engine, tenant_id, missing), {}
    for login in set(missing) - await store.on_disabled_routers(engine.db, tenant_id, missing):
        has_home = login in known and any(rules.belongs_on(row, known[login].router, len(enabled)) for row in enabled)
        found[login] = Actual(login, False, None if has_home else "no_password")
    return found


def _is_text(name: str) -> bool:
    """A name with bytes that are not UTF-8 cannot be stored, and is no subscription's login."""
    return name.isprintable()


def _is_right(copy: Actual, entitlement: Entitlement) -> bool:
    """Of a secret that is on several routers, the survey shows a copy that is wrong."""
    is_served = copy.accepted and GARDEN_LIST not in copy.address_lists
    if not entitlement.may_log_in:
        return not is_served
    has_speed = not entitlement.rate_limit or speeds.gives(copy.rate_limit, entitlement.rate_limit)
    return is_served and has_speed and entitlement.profile in (None, copy.profile)


async def plan_repair(
    engine: Engine, tenant_id: str, enabled: Sequence[Row], wanted: Mapping[str, Wanted]
) -> list[Change]:
    (contents, _), known, changes = await _read(engine, enabled), await kept.read(engine, tenant_id, wanted), []
    for login, entitlement in ((login, each.entitlement) for login, each in wanted.items()):
        for each in contents:
            id, name = each.row["id"], each.row["name"]
            if secret := each.secrets.get(login):
                new = rules.wanted(secret, entitlement, each.profiles)
                if new != secret and not rules.is_left_alone(entitlement, secret, None):
                    what = (
                        "Disable the secret" if new.is_disabled else f"Enable the secret, with profile {new.profile},"
                    )
                    changes.append(Change(login, id, _values(secret), _values(new), f"{what} on {name}"))
            elif login in known and rules.is_created(entitlement, known[login].router, each.row, len(enabled)):
                new = rules.wanted(rules.NEW_SECRET, entitlement, each.profiles)
                values = _values(new) | {"password": known[login].password, "address": known[login].address}
                changes.append(Change(login, id, None, values, f"Create the secret again on {name}"))
    return changes


def _values(secret: Secret) -> dict[str, Any]:
    return {"disabled": secret.is_disabled, "profile": secret.profile}


async def apply(
    engine: Engine, tenant_id: str, enabled: Mapping[str, Row], changes: Sequence[Change], is_wanted: IsWanted | None
) -> set[str]:
    by_router, changed = defaultdict(list), set()
    for change in changes:
        if change.table in enabled:
            by_router[change.table].append(change)
    for id, its_own in by_router.items():
        try:
            async with routers.opened(engine, enabled[id]) as router:
                for change in its_own:
                    is_due = not is_wanted or await is_wanted(change.login)
                    if is_due and await _make(engine, tenant_id, router, change):
                        changed.add(change.login)
        except Trap as trap:
            raise Unreachable(f"{enabled[id]['name']} refused a change: {trap}.") from None
    return changed


async def _make(engine: Engine, tenant_id: str, router: Connection, change: Change) -> bool:
    secret, before, after = await ppp.secret(router, change.login), change.before, change.after
    if bool(secret) != bool(before) or (secret and before and not _values(secret).items() <= before.items()):
        return False
    if not after:
        if secret:
            await ppp.remove_secret(router, secret)
        return True
    secret = secret or await ppp.add_secret(router, change.login, after["password"], after["address"])
    if after["profile"] != secret.profile:
        async with engine.db.transaction() as tx:  # So that the login's next write ends the sessions that have it.
            await logins.lock(tx, tenant_id, change.login)
            await store.note_profile(tx, tenant_id, change.login, change.table, secret.profile)
        await ppp.provide(router, after["profile"], await ppp.profiles(router))
    await ppp.save_secret(router, secret, replace(secret, is_disabled=after["disabled"], profile=after["profile"]))
    return True
