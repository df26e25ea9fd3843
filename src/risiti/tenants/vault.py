"""Secrets at rest: AES-256-GCM under a key derived from `RISITI_SECRET_KEY`.

The database keeps a check, sealed by it, of each key that may have sealed a row. A process that lacks one of those
keys refuses to start, until `risiti secret-key reset` has set aside what it cannot open.
"""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import AliasChoices, BeforeValidator, Field

from risiti.errors import SecretLost, SetupError
from risiti.infra.db import Sql
from risiti.infra.settings import Settings
from risiti.tenants.private import private_file

_FORMAT = b"\x01"
_NONCE_BYTES = 12
_CHECK = "installation"

LOST = b""
"""Stands in a `sealed` column whose key was lost, until the owner enters the secret again."""

IsLost = Annotated[
    bool,
    BeforeValidator(lambda sealed: sealed == LOST if isinstance(sealed, bytes) else sealed),
    Field(
        validation_alias=AliasChoices("sealed", "secret_lost"),
        description="Its secrets were lost with the server's secret key. Its work waits until they are set again.",
    ),
]

_IF_LOST = {
    "database": "If the key is lost for good, `risiti secret-key reset` keeps the books without the credentials.",
    "backup": "If the key is lost for good, add --without-key, which restores the books without the credentials.",
}


class Vault:
    def __init__(self, secret_key: str, *spare_keys: str) -> None:
        """A spare key is used to decrypt, and never to encrypt."""
        self._ciphers = [AESGCM(_derive(key, b"risiti vault")) for key in (secret_key, *spare_keys)]
        self.key_name = _derive(secret_key, b"risiti key name")[:4].hex()
        """Identifies the key that encrypts. It is not secret."""

    @classmethod
    def at_hand(cls, settings: Settings) -> Self:
        """The operator's keys, or a new one in the data folder if there are none."""
        if not (settings.secret_key or _read(key_file(settings))):
            with suppress(FileExistsError):  # Processes that start together agree on the first one's key.
                _write(key_file(settings), [secrets.token_hex(32)], replace=False)
        return cls.passing([], settings, "database")

    @classmethod
    def in_file(cls, settings: Settings) -> Self | None:
        keys = _read(key_file(settings))
        return cls(*keys) if keys else None

    @classmethod
    def passing(cls, checks: Sequence[bytes], settings: Settings, what: Literal["database", "backup"]) -> Self:
        """The operator's keys, if they open all that `what` holds."""
        file = key_file(settings)
        if settings.secret_key:
            keys, source = [settings.secret_key.get_secret_value()], "RISITI_SECRET_KEY"
        elif keys := _read(file):
            source = f"{file}, read as RISITI_SECRET_KEY is unset,"
        elif not checks:
            raise SetupError(f"{file} is empty. Delete it, or put the secret key in it.")
        else:
            raise SetupError(
                f"The secret key that this {what} was set up with is missing. "
                f"Set RISITI_SECRET_KEY to it, or put it back in {file}. " + _IF_LOST[what]
            )
        if settings.spare_secret_key:
            keys.append(settings.spare_secret_key.get_secret_value())
        vault = cls(*keys)
        if vault.passes(checks):
            return vault
        if any(vault.passes([check]) for check in checks):
            problem = f"This {what} is midway between two secret keys. Set RISITI_SPARE_SECRET_KEY to the other."
        else:
            problem = f"{source} is not the secret key that this {what} was set up with."
        raise SetupError(f"{problem} {_IF_LOST[what]}")

    @classmethod
    async def open(cls, db: Sql, settings: Settings) -> Self:
        await require_not_moved(db)
        if not await key_checks(db):
            check = cls.at_hand(settings).new_check()
            await db.execute("INSERT INTO installation (key_check) VALUES ($1) ON CONFLICT DO NOTHING", check)
        checks = await key_checks(db)
        vault = cls.passing(checks, settings, "database")
        if not any(vault.is_current(check, _CHECK) for check in checks):
            await db.execute("UPDATE installation SET other_checks = other_checks || $1::bytea", vault.new_check())
        return vault

    def seal(self, secret: bytes, owner_id: str) -> bytes:
        """Encrypts a secret. It decrypts only with the same `owner_id`, so it is useless if copied to another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._ciphers[0].encrypt(nonce, secret, owner_id.encode())

    def unseal(self, sealed: bytes, owner_id: str) -> bytes:
        if sealed == LOST:
            raise SecretLost(owner_id)
        for cipher in self._ciphers:
            if (secret := _open(cipher, sealed, owner_id)) is not None:
                return secret
        raise InvalidTag

    def resealed(self, sealed: bytes, owner_id: str) -> bytes | None:
        """None if no key opens it."""
        try:
            return self.seal(self.unseal(sealed, owner_id), owner_id)
        except InvalidTag:
            return None

    def passes(self, checks: Sequence[bytes]) -> bool:
        return all(self.resealed(check, _CHECK) for check in checks)

    def is_current(self, sealed: bytes, owner_id: str) -> bool:
        """Whether it opens without a spare key."""
        return _open(self._ciphers[0], sealed, owner_id) is not None

    def new_check(self) -> bytes:
        return self.seal(b"", _CHECK)


async def require_not_moved(db: Sql) -> None:
    if await db.fetchval("SELECT moved_at FROM installation"):
        raise SetupError("This database has been moved. Use the new one or, if that never ran, `risiti reopen`.")


async def key_checks(db: Sql) -> list[bytes]:
    return await db.fetchval("SELECT key_check || other_checks FROM installation") or []


async def forget_other_keys(db: Sql, vault: Vault) -> None:
    """From now on the vault's first key alone opens the database. Call it once every value is sealed with that key."""
    await db.execute("UPDATE installation SET key_check = $1, other_checks = '{}'", vault.new_check())


def key_file(settings: Settings) -> Path:
    """One key a line. The first encrypts, and the others only decrypt."""
    return settings.data_dir / "secret_key"


def add_key(file: Path) -> None:
    """The earlier keys stay, for the backups that were made under them."""
    _write(file, [secrets.token_hex(32), *_read(file)], replace=True)


def _derive(key: str, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=purpose).derive(key.encode())


def _open(cipher: AESGCM, sealed: bytes, owner_id: str) -> bytes | None:
    try:
        return cipher.decrypt(sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :], owner_id.encode())
    except InvalidTag:
        return None


def _read(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text().splitlines() if line.strip()] if file.exists() else []


def _write(file: Path, keys: list[str], *, replace: bool) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with private_file(file, replace=replace) as draft:
        draft.write("".join(f"{key}\n" for key in keys).encode())
