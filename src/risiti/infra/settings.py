"""What the operator sets, from `RISITI_*` environment variables."""

import re
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from risiti.common.fields import problem_of
from risiti.errors import SetupError

IpRange = IPv4Network | IPv6Network


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


IpRanges = Annotated[tuple[IpRange, ...], NoDecode, BeforeValidator(_split)]


def _base_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s?#]+", url):
        raise ValueError("must be a URL that starts with https:// or http://, with no spaces and no query")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]

_SAFARICOM = tuple(
    IPv4Network(f"196.201.{block}.{host}")
    for block, hosts in {214: (200, 206, 207, 208), 213: (44, 114), 212: (69, 74, 127, 129, 136, 138)}.items()
    for host in hosts
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RISITI_", env_ignore_empty=True, frozen=True)

    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Path("~/.local/share/risiti")
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    database_pool: int = Field(10, ge=2)
    public_url: BaseUrl = "http://127.0.0.1:8000"
    secret_key: SecretStr | None = Field(None, min_length=16)
    spare_secret_key: SecretStr | None = Field(None, min_length=16)
    metrics_token: SecretStr | None = Field(None, min_length=16)
    keep_jobs_days: int = Field(30, ge=1, le=36500)
    allow_networks: IpRanges = ()
    trusted_proxies: IpRanges = ()
    safaricom_networks: IpRanges = _SAFARICOM
    provider_timeout_seconds: float = Field(20, gt=0)
    # How long the jobs of a dead worker wait. A living worker renews its leases.
    lease_seconds: float = Field(10, gt=0)
    # A connection with a base_url does not call its provider, so the provider's limit does not apply. This one does.
    base_url_queries_per_minute: float = Field(6000, gt=0)
    breaker_failures: int = Field(5, ge=1)
    breaker_seconds: float = Field(60, gt=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def scratch(cls, **values: Any) -> Self:
        """Blind to the environment, for commands that must never touch real data."""
        return cls(**({name: field.default for name, field in cls.model_fields.items()} | values))

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        try:
            return cls(**overrides)
        except ValidationError as error:
            first = error.errors()[0]
            raise SetupError(f"RISITI_{str(first['loc'][0]).upper()}: {problem_of(first).removesuffix('.')}.") from None
