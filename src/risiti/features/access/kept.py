"""What an earlier system knew of each login. Such systems shut a user out by scrambling or deleting the password."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from risiti.common.ids import derived_token
from risiti.engine import Engine
from risiti.infra.db import Sql, insert_all
from risiti.tenants.vault import LOST, Vault


@dataclass(frozen=True, slots=True)
class Kept:
    password: str = field(repr=False)
    address: str | None = None
    """Its fixed address."""
    router: str | None = None
    """The name of the router that it dials."""


@dataclass(frozen=True, slots=True)
class _Row:
    tenant_id: str
    id: str
    login: str
    sealed: bytes
    address: str | None
    router: str | None


def _id(tenant_id: str, login: str) -> str:
    """Known without a look-up, since the password is sealed for it."""
    return f"kpt_{derived_token(tenant_id, login)}"


async def save(tx: Sql, vault: Vault, tenant_id: str, logins: Mapping[str, Kept]) -> None:
    rows = []
    for login, kept in logins.items():
        id = _id(tenant_id, login)
        rows.append(_Row(tenant_id, id, login, vault.seal(kept.password.encode(), id), kept.address, kept.router))
    replacing = """ON CONFLICT (tenant_id, id) DO UPDATE
                   SET (sealed, address, router) = (excluded.sealed, excluded.address, excluded.router)"""
    await insert_all(tx, "kept_logins", rows, replacing)


async def read(engine: Engine, tenant_id: str, logins: Collection[str]) -> dict[str, Kept]:
    """Those of the logins that have a kept password."""
    rows = await engine.db.fetch(
        "SELECT * FROM kept_logins WHERE tenant_id = $1 AND login = ANY ($2) AND sealed <> $3",
        *(tenant_id, list(logins), LOST),
    )
    return {
        row["login"]: Kept(engine.vault.unseal(row["sealed"], row["id"]).decode(), row["address"], row["router"])
        for row in rows
    }


async def change_password(engine: Engine, tenant_id: str, login: str, password: str) -> None:
    """A stale copy would be put back by the next repair. A login that has no copy gets none."""
    id = _id(tenant_id, login)
    await engine.db.execute(
        "UPDATE kept_logins SET sealed = $3 WHERE tenant_id = $1 AND id = $2",
        *(tenant_id, id, engine.vault.seal(password.encode(), id)),
    )
