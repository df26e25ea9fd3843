"""Secrets at rest: AES-256-GCM under a key derived from `RISITI_SECRET_KEY`."""

import os
import secrets
import tempfile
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

_FORMAT = b"\x01"
_NONCE_BYTES = 12


class Vault:
    def __init__(self, secret_key: str) -> None:
        self._cipher = AESGCM(HKDF(SHA256(), 32, salt=None, info=b"risiti vault").derive(secret_key.encode()))

    @classmethod
    async def open(cls, db: Sql, settings: Settings) -> Self:
        """Refuses a key other than the one that sealed this database."""
        file = settings.data_dir / "secret_key"
        check = await db.fetchval("SELECT key_check FROM installation")
        if settings.secret_key:
            vault = cls(settings.secret_key.get_secret_value())
        elif check and not file.exists():
            raise SetupError(f"This database has a secret key already. Set RISITI_SECRET_KEY to it, or restore {file}.")
        else:
            vault = cls(_read_or_make(file))
        if check is None:
            check = await db.fetchval(
                """INSERT INTO installation (key_check) VALUES ($1)
                   ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING key_check""",
                vault.seal(b"", "installation"),
            )
        try:
            vault.unseal(check, "installation")
        except InvalidTag:
            source = "RISITI_SECRET_KEY" if settings.secret_key else f"{file}, read as RISITI_SECRET_KEY is unset,"
            raise SetupError(f"{source} is not the secret key that this database was set up with.") from None
        return vault

    def seal(self, secret: bytes, owner_id: str) -> bytes:
        """It opens only for the same owner, so a sealed value is no use in another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, secret, owner_id.encode())

    def unseal(self, sealed: bytes, owner_id: str) -> bytes:
        nonce, text = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        return self._cipher.decrypt(nonce, text, owner_id.encode())


def _read_or_make(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Written aside (mode 0600) and linked, so that processes starting together agree on one whole key.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    return file.read_text().strip()
