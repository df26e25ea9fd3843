"""A connection in use: its rail, and the secret URLs that its provider sends webhooks to."""

import hashlib
import hmac
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from risiti.rails.rail import Rail, require_equal
from risiti.tenants.tenants import Tenant


class Urls:
    """Each secret is derived, so a URL is checked without a look-up, and one attempt's URL opens no other."""

    def __init__(
        self, public_url: str, connection_id: str, root_secret: bytes, digests: Collection[bytes] = ()
    ) -> None:
        """`digests` are hashes of earlier URL secrets. Their root secret was lost, but the provider still uses them."""
        self._digests = digests
        self._public_url = public_url
        self._connection_id = connection_id
        self._root_secret = root_secret
        self._own = self._secret("connection")
        self.digest = _digest(self._own)

    def _secret(self, purpose: str) -> str:
        return hmac.digest(self._root_secret, purpose.encode(errors="replace"), "sha256")[:16].hex()

    def callback(self, topic: str, attempt_id: str | None = None) -> str:
        base = f"{self._public_url}/hooks/{self._connection_id}"
        if attempt_id is None:
            return f"{base}/{self._own}/{topic}"
        return f"{base}/{self._secret(f'attempt {attempt_id}')}/{topic}/{attempt_id}"

    def check_callback(self, secret: str, attempt_id: str | None) -> None:
        if attempt_id is None and _digest(secret) in self._digests:
            return
        require_equal(secret, self._own if attempt_id is None else self._secret(f"attempt {attempt_id}"), "URL")

    def payer_return(self, payment_id: str) -> str:
        """The payer sees this one, so it shares no secret with the callbacks."""
        return f"{self._public_url}/return/{self._connection_id}/{self._secret(f'return {payment_id}')}/{payment_id}"

    def check_return(self, secret: str, payment_id: str) -> None:
        require_equal(secret, self._secret(f"return {payment_id}"), "URL")


def _digest(secret: str) -> bytes:
    # A secret has 128 random bits, so its hash is safe to store in the clear.
    return hashlib.sha256(secret.encode()).digest()


@dataclass(frozen=True, slots=True)
class Connection:
    tenant: Tenant
    id: str
    provider: str
    name: str
    books_from: datetime | None
    shared: bool
    enabled: bool
    created_at: datetime
    urls: Urls
    rail: Rail[Any]
    open_trial: str | None = None

    @property
    def country(self) -> str:
        """Where a local phone number is read, if the currency is that country's."""
        return self.rail.country or self.tenant.country

    @property
    def queries_per_minute(self) -> float:
        """The provider's limit, or the operator's for a connection that calls another address."""
        context = self.rail.context
        return context.settings.base_url_queries_per_minute if context.base_url else self.rail.queries_per_minute
