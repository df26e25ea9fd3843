"""The one interface of SMS gateways and mail servers. A gateway's fields are its credentials."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from risiti.common.fields import Form
from risiti.common.text import storable
from risiti.infra.net.http import Clients
from risiti.infra.settings import IpRange

Medium = Literal["sms", "email"]
# After `unknown` the message may have gone. After the other four it surely has not.
FailureClass = Literal["recipient", "credit", "config", "outage", "unknown"]
Result = Literal["sent", FailureClass]

_DETAIL_LENGTH = 200


def _printable(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII characters")
    return SecretStr(text)


Secret = Annotated[SecretStr, Field(max_length=500), AfterValidator(_printable)]
Host = Annotated[str, StringConstraints(strip_whitespace=True, max_length=253, pattern=r"^[A-Za-z0-9.-]+$")]


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Result
    detail: str | None = None
    """The gateway's id for what it accepted, or its reason for refusing."""

    @property
    def healthy(self) -> bool:
        """A refusal of one number shows that the gateway works."""
        return self.result in ("sent", "recipient")


@dataclass(frozen=True, slots=True)
class Letter:
    id: str
    to: str
    subject: str
    text: str
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Reach:
    """How, and how far, one channel may call out."""

    http: Clients
    allowed: tuple[IpRange, ...]
    timeout_seconds: float
    base_url: str | None


class Gateway(Form):
    medium: ClassVar[Medium]

    @property
    def own_host(self) -> str | None:
        """The host, if the tenant chose it."""
        return getattr(self, "host", None) if "host" in self.model_fields_set else None

    @property
    def secrets(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self if isinstance(value, SecretStr)}

    @property
    def shown(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(self.secrets), exclude_none=True)

    async def send(self, letter: Letter, reach: Reach) -> Outcome:
        """The detail is fit to store and show, even if the gateway's reply quoted our request."""
        outcome = await self._send(letter, reach)
        detail = outcome.detail or ""
        for secret in self.secrets.values():
            detail = detail.replace(secret, "[secret]")
        return replace(outcome, detail=storable(detail, _DETAIL_LENGTH) or None)

    @abstractmethod
    async def _send(self, letter: Letter, reach: Reach) -> Outcome: ...
