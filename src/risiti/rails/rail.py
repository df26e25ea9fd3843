"""What every rail provides. What only some can do is in `collecting.py` and its neighbours."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr
from pydantic_core import to_json

from risiti.common.clock import Clock
from risiti.errors import Invalid, Unauthorized
from risiti.infra.net.http import Client
from risiti.infra.settings import Settings
from risiti.rails.exchanges import Recorder
from risiti.rails.facts import Fact
from risiti.rails.networks import Network
from risiti.rails.notice import Notice
from risiti.rails.statements.formats import ExportFormat
from risiti.rails.unreadable import unreadable
from risiti.rails.wire import redact

URLS_TAKEN = "urls_taken"
"""The failure code of a `register` that found URLs in place, which may be ours."""


def _tidy(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not 0 < len(text) <= 4096 or not (text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII text")
    return SecretStr(text)


Secret = Annotated[SecretStr, AfterValidator(_tidy)]


@dataclass(frozen=True, slots=True)
class BusinessNumber:
    """What a customer types on their phone to pay unasked: a paybill, or a till."""

    number: str
    currency: str
    is_till: bool


class Credentials(BaseModel):
    """All that a connection holds for its provider. Fields typed `Secret` are never shown again."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    def account(self) -> str | None:
        """The number or address that names this account for good. None if there is only a key, which can change."""
        return None

    def business_number(self) -> BusinessNumber | None:
        return None

    def is_live(self) -> bool | None:
        """None when the credentials do not show their mode."""
        return None


@dataclass(frozen=True, slots=True)
class Token:
    value: str
    lasts_seconds: float


class TokenStore(Protocol):
    async def get(
        self, identity: tuple[str, ...], fetch: Callable[[], Awaitable[Token]], rejected: str | None = None
    ) -> str:
        """The token that all processes share for (base URL, key, secret), other than the rejected one."""


class CallbackUrl(Protocol):
    def __call__(self, topic: str, attempt_id: str | None = None) -> str:
        """With an attempt's id, the URL has a secret of its own."""


@dataclass(frozen=True, slots=True)
class Context:
    """What the engine lends to a rail."""

    account: str
    """Names the account in keys. Two connections share it only if their credentials name the same account."""
    base_url: str | None
    live: bool
    callback_url: CallbackUrl
    http: Client
    tokens: TokenStore
    clock: Clock
    settings: Settings
    recorder: Recorder | None = None
    """Set while a trial is open on the connection."""


@dataclass(frozen=True, slots=True)
class Webhook:
    """A request whose URL has already proved right."""

    topic: str
    body: bytes
    headers: Mapping[str, str]
    """Looked up in lower case."""
    address: str | None = None
    attempt_id: str | None = None


@dataclass(frozen=True, slots=True)
class Acknowledgement:
    """What became of a webhook, for providers that want it in the answer."""

    notice_id: str
    duplicate: bool = False
    payee: str | None = None
    """For an enquiry: whom the account reference names, if anyone."""


@dataclass(frozen=True, slots=True)
class Answer:
    body: bytes
    media_type: str = "application/json"

    @classmethod
    def json(cls, **fields: Any) -> "Answer":
        return cls(to_json(fields))


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of a connection check."""

    name: str
    ok: bool
    message: str


C = TypeVar("C", bound=Credentials)


class Rail(ABC, Generic[C]):
    title: ClassVar[str]
    credentials_form: ClassVar[type[Credentials]]
    networks: ClassVar[tuple[Network, ...]] = ()
    """Those whose codes it reports, and on which it prompts or pays a phone."""
    webhook_topic: ClassVar[str] = "events"
    """Ends the connection's `webhook_url`."""
    secret_fields: ClassVar[tuple[str, ...]] = ()
    """Blanked in a body before it is stored."""
    passes_money_on: ClassVar[bool] = False
    """Its payments land in an account elsewhere, which another connection may report too."""
    settles_payments: ClassVar[bool] = False
    """Each payment waits for a settlement that counts it. Others keep one balance, to withdraw from at will."""
    statements_needed: ClassVar[str] = "its statement"
    """What a person must upload for the books to have all that moved. It follows the word "upload"."""
    is_bank: ClassVar[bool] = False
    """Its account also takes cash, cheques and transfers, which have no network's code."""
    needs_notices: ClassVar[bool] = True
    """False if nothing is booked but from a status call, so that a connection works even when no callback comes."""
    registration: ClassVar[Literal["by_call", "by_hand", "not_needed"]] = "by_hand"
    """How the provider learns the webhook URL. A rail that says `by_call` overrides `register`."""
    registration_revision: ClassVar[int] = 0
    """Goes up when `register` starts to ask for more. `extend_registration` then serves the connections that exist."""
    export_format: ClassVar[ExportFormat] = ExportFormat()
    facts: ClassVar[tuple[Fact, ...]] = ()
    """What it relies on without good evidence. A trial judges them, and the docs' table is made from them."""

    def __init__(self, credentials: C, context: Context) -> None:
        self.credentials = credentials
        self.context = context

    @classmethod
    def network_for(cls, currency: str, country: str | None = None) -> Network | None:
        """None if it has no network in that currency and country, or several."""
        fitting = [each for each in cls.networks if each.currency == currency and country in (None, each.country)]
        return fitting[0] if len(fitting) == 1 else None

    @classmethod
    def brands(cls) -> list[str]:
        """Its networks as a request names them, such as `mtn`."""
        return list(dict.fromkeys(network.name.partition("-")[0] for network in cls.networks))

    def require_brand(self, named: str, field: str) -> None:
        if named not in self.brands():
            raise Invalid(field, f"is not one that {self.title} reaches. Choose from {', '.join(self.brands())}.")

    @property
    def country(self) -> str | None:
        """For an account that works in one country only, of the several that its provider serves."""
        return None

    def relied_on(self) -> tuple[Fact, ...]:
        """The facts that bear on this account. A rail that serves several kinds leaves out the others'."""
        return self.facts

    def receive(self, webhook: Webhook) -> Notice:
        """Raises Unauthorized for a forgery. Anything authentic gives a notice, readable or not."""
        self.authenticate(webhook)
        return self.read_or_keep(webhook)

    def read_or_keep(self, webhook: Webhook) -> Notice:
        try:
            notice = self.read(webhook)
        except Exception as error:  # Whatever went wrong, the body must be kept.
            reason = str(error) if isinstance(error, ValueError) else f"reading it raised {type(error).__name__}"
            notice = unreadable(webhook.body, reason)
        return self.redacted(notice)

    def redacted(self, notice: Notice) -> Notice:
        body = redact(notice.body, self.secret_fields)
        return notice if body is notice.body else replace(notice, body=body)

    @abstractmethod
    def authenticate(self, webhook: Webhook) -> None: ...

    @abstractmethod
    def read(self, webhook: Webhook) -> Notice:
        """Looks at no header, so that a stored body can be read again."""

    def acknowledge(self, webhook: Webhook, acknowledgement: Acknowledgement) -> Answer:
        return Answer.json(received=True)

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        """The keys that notices give the payment which an export lists under `id`, at the time `at`.

        Raises ValueError for another kind of id, under which the same money would be booked again.
        """
        return ()

    async def prepare(self) -> None:
        """Does what can safely be repeated, such as getting a token, before "about to send" is committed."""

    async def verify(self, handle: str) -> list[Notice]:
        """Asks the provider about a `Hint`. An empty answer is asked for again later."""
        raise NotImplementedError

    async def register(self) -> str:
        """Tells the provider where to send notices. Returns a sentence on how it went."""
        raise Invalid("connection", f"{self.title} is given its webhook_url by hand, in its dashboard.")

    async def extend_registration(self) -> None:
        """Asks for the notices that earlier revisions of `register` did not."""
        raise NotImplementedError

    async def register_listing(self) -> str | None:
        """For a provider that lists payments only once it has been asked to. Returns a sentence, if it was asked."""
        return None

    @abstractmethod
    async def check(self) -> list[Finding]:
        """Moves no money and prompts nobody."""

    @property
    def queries_per_minute(self) -> float:
        """How many status queries and listing calls the provider allows one account, over all our processes."""
        return 60


def require_equal(given: str | None, expected: str, what: str = "signature") -> None:
    if not hmac.compare_digest((given or "").encode(errors="replace"), expected.encode()):
        raise Unauthorized(f"The {what} is wrong.")


def require_hmac(given: str | None, key: SecretStr, body: bytes, digest: str) -> None:
    """For a signature that is the hex HMAC of the raw body."""
    require_equal((given or "").lower(), hmac.digest(key.get_secret_value().encode(), body, digest).hex())
