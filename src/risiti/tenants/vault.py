"""Secrets at rest: AES-256-GCM under a key derived from `RISITI_SECRET_KEY`.

The database keeps a check, sealed by it, of each key that may have sealed a row. A process that lacks one of those
keys refuses to start.
"""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from risiti.db import Sql
from risiti.errors import SetupError
from risiti.settings import Settings
from risiti.tenants.private import private_file

_FORMAT = b"\x01"
_NONCE_BYTES = 12
_CHECK = "installation"


class Vault:
    def __init__(self, secret_key: str, *spare_keys: str) -> None:
        """A spare key opens, and never seals."""
        self._ciphers = [
            AESGCM(HKDF(SHA256(), 32, salt=None, info=b"risiti vault").derive(key.encode()))
            for key in (secret_key, *spare_keys)
        ]

    @classmethod
    def passing(cls, checks: Iterable[bytes], settings: Settings, what: str) -> Self:
        """The operator's keys, if they open all that `what` holds."""
        file = key_file(settings)
        if settings.secret_key:
            keys, source = [settings.secret_key.get_secret_value()], "RISITI_SECRET_KEY"
        elif file.exists() and (keys := _read(file)):
            source = f"{file}, read as RISITI_SECRET_KEY is unset,"
        else:
            raise SetupError(f"This {what} has a secret key already. Set RISITI_SECRET_KEY to it, or restore {file}.")
        if settings.spare_secret_key:
            keys.append(settings.spare_secret_key.get_secret_value())
        vault = cls(*keys)
        opened = [any(_open(each, check, _CHECK) is not None for each in vault._ciphers) for check in checks]
        if opened and not any(opened):
            raise SetupError(f"{source} is not the secret key that this {what} was set up with.")
        if not all(opened):
            raise SetupError(
                f"This {what} is midway between two secret keys. Set RISITI_SPARE_SECRET_KEY to the other."
            )
        return vault

    @classmethod
    async def open(cls, db: Sql, settings: Settings) -> Self:
        if await db.fetchval("SELECT moved_at FROM installation"):
            raise SetupError("This database has been moved. Use the new one or, if that never ran, `risiti reopen`.")
        if not await key_checks(db):
            if not (settings.secret_key or key_file(settings).exists()):
                with suppress(FileExistsError):  # Processes that start together agree on the first one's key.
                    _write(key_file(settings), [secrets.token_hex(32)], replace=False)
            check = cls.passing([], settings, "database").new_check()
            await db.execute("INSERT INTO installation (key_check) VALUES ($1) ON CONFLICT DO NOTHING", check)
        checks = await key_checks(db)
        vault = cls.passing(checks, settings, "database")
        if not any(vault.is_current(check, _CHECK) for check in checks):
            await db.execute("UPDATE installation SET other_checks = other_checks || $1::bytea", vault.new_check())
        return vault

    def seal(self, secret: bytes, owner_id: str) -> bytes:
        """It opens only for the same owner, so a sealed value is no use in another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._ciphers[0].encrypt(nonce, secret, owner_id.encode())

    def unseal(self, sealed: bytes, owner_id: str) -> bytes:
        for cipher in self._ciphers:
            if (secret := _open(cipher, sealed, owner_id)) is not None:
                return secret
        raise InvalidTag

    def is_current(self, sealed: bytes, owner_id: str) -> bool:
        """Whether it opens without a spare key."""
        return _open(self._ciphers[0], sealed, owner_id) is not None

    def new_check(self) -> bytes:
        return self.seal(b"", _CHECK)


async def key_checks(db: Sql) -> list[bytes]:
    return await db.fetchval("SELECT key_check || other_checks FROM installation") or []


def key_file(settings: Settings) -> Path:
    """One key a line. The first seals, and the others are spares."""
    return settings.data_dir / "secret_key"


def add_key(file: Path) -> None:
    """The earlier keys stay, for the backups that were made under them."""
    _write(file, [secrets.token_hex(32), *_read(file)], replace=True)


def _open(cipher: AESGCM, sealed: bytes, owner_id: str) -> bytes | None:
    try:
        return cipher.decrypt(sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :], owner_id.encode())
    except InvalidTag:
        return None


def _read(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text().splitlines() if line.strip()]


def _write(file: Path, keys: list[str], *, replace: bool) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with private_file(file, replace=replace) as draft:
        draft.write("".join(f"{key}\n" for key in keys).encode())
