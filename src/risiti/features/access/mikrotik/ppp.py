"""Every command that we run on a router."""

import secrets
from dataclasses import replace

from risiti.features.access.mikrotik import rules
from risiti.features.access.mikrotik.api import Connection, Record, Trap
from risiti.features.access.mikrotik.rules import Secret
from risiti.features.access.model import GARDEN_LIST, Session

_SECRET = ".id,name,disabled,profile"
_PROFILE = ".id,name,rate-limit,address-list"


async def secret(router: Connection, login: str) -> Secret | None:
    found = await router.find("/ppp/secret", _SECRET, {"name": login})
    return _secret(found[0]) if found else None


async def all_secrets(router: Connection) -> dict[str, Secret]:
    return {each.get("name", ""): _secret(each) for each in await router.find("/ppp/secret", _SECRET)}


def _secret(record: Record) -> Secret:
    return Secret(record.get(".id", ""), record.get("disabled") in ("true", "yes"), record.get("profile", "default"))


async def add_secret(router: Connection, login: str, password: str, address: str | None = None) -> Secret:
    values = {"name": login, "password": password, "service": "pppoe", "disabled": "yes"}
    done = await router.run("/ppp/secret/add", values | ({"remote-address": address} if address else {}))
    return replace(rules.NEW_SECRET, id=done.get("ret", ""))


async def remove_secret(router: Connection, secret: Secret) -> None:
    await router.run("/ppp/secret/remove", {".id": secret.id})


async def save_secret(router: Connection, old: Secret, new: Secret) -> None:
    """One command, so that no login falls between being enabled and getting its profile."""
    values = {".id": new.id, "disabled": "yes" if new.is_disabled else "no"}
    await router.run("/ppp/secret/set", values | ({"profile": new.profile} if new.profile != old.profile else {}))


async def set_password(router: Connection, secret: Secret, password: str) -> None:
    await router.run("/ppp/secret/set", {".id": secret.id, "password": password})


async def addresses(router: Connection) -> dict[str, str | None]:
    """Each secret's fixed address."""
    found = await router.find("/ppp/secret", "name,remote-address")
    return {each.get("name", ""): each.get("remote-address") or None for each in found}


async def set_address(router: Connection, secret: Secret, address: str | None) -> None:
    if address:
        await router.run("/ppp/secret/set", {".id": secret.id, "remote-address": address})
    else:
        await router.run("/ppp/secret/unset", {".id": secret.id, "value-name": "remote-address"})


async def profiles(router: Connection) -> dict[str, Record]:
    return {each.get("name", ""): each for each in await router.find("/ppp/profile", _PROFILE)}


async def provide(router: Connection, profile: str, there: dict[str, Record]) -> dict[str, Record]:
    """Makes a copy of ours, or mends it. Takes the router's profiles, and gives them as they are afterwards."""
    settings, found = rules.settings_of(profile), there.get(profile, {})
    if settings.items() <= found.items():
        return there
    if found:
        await router.run("/ppp/profile/set", {".id": found.get(".id", ""), **settings})
        return await profiles(router)
    original = there.get(rules.original_of(profile), {}).get(".id", "")
    try:
        await router.run("/ppp/profile/add", {"name": profile, "copy-from": original, **settings})
    except Trap:
        if profile not in await profiles(router):  # Otherwise another login's job has just made it.
            raise
    return await profiles(router)


async def sessions(router: Connection, router_id: str, login: str) -> list[Session]:
    """A router uses an item's id again after a restart, so the key has the session's own id too."""
    found = await router.find("/ppp/active", ".id,session-id", {"name": login})
    ids = [(each.get(".id", ""), each.get("session-id", "")) for each in found]
    return [Session(f"{router_id} {item} {id}", id or item, router_id, None, None) for item, id in ids]


def router_of(key: int | str) -> str:
    return str(key).split(" ")[0]


async def end(router: Connection, session: Session) -> bool:
    """False if it had ended."""
    try:
        await router.run("/ppp/active/remove", {".id": str(session.key).split(" ")[1]})
    except Trap as trap:
        if not str(trap).startswith("no such item"):
            raise
        return False
    return True


async def count_sessions(router: Connection) -> int:
    return len(await router.find("/ppp/active", ".id"))


async def version(router: Connection) -> str:
    return "".join(each.get("version", "") for each in await router.find("/system/resource", "version"))


async def walls_the_garden(router: Connection) -> bool:
    found = await router.find("/ip/firewall/filter", "disabled", {"src-address-list": GARDEN_LIST})
    return any(each.get("disabled") not in ("true", "yes") for each in found)


async def try_out(router: Connection) -> None:
    """Adds a disabled secret and removes it, to show a missing right."""
    name = f"risiti-check-{secrets.token_hex(4)}"
    await remove_secret(router, await add_secret(router, name, secrets.token_hex(16)))
