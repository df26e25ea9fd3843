"""Calling a provider. Every way in which a call goes wrong becomes a `ProviderError`."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from risiti.infra.net.http import NoAnswer, NotSent, Reply
from risiti.rails.exchanges import Exchange, request_of, text_of
from risiti.rails.notice import Failure
from risiti.rails.rail import Context, Finding, Token
from risiti.rails.wire import Field

TRY_LATER = "The payment service is not available. Please try again in a few minutes."
ASK_THE_SELLER = "This payment method is not working at the moment. Please tell the seller."
NOT_CONFIRMED = "We could not confirm the payment yet. Please do not pay again until you have checked."


class ProviderError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail or failure.message)
        self.failure = failure

    @property
    def may_have_acted(self) -> bool:
        """If so, ask the provider. Never resend what it does not deduplicate."""
        return self.failure.kind == "unknown"


class Throttled(ProviderError):
    """Turned away by a rate limit."""

    def __init__(self, code: str | None, detail: str | None) -> None:
        super().__init__(Failure("provider", code, TRY_LATER, detail))


class Refused(ProviderError):
    """A refusal that the provider does not document as final. It may have acted, so a query must confirm it."""


class Duplicate(ProviderError):
    """The provider has a checkout under our reference already. It was opened after the backup that was restored."""

    def __init__(self, detail: str | None) -> None:
        super().__init__(Failure("unknown", "duplicate_reference", NOT_CONFIRMED, detail))


def misconfigured(code: str | None, detail: str | None) -> ProviderError:
    return ProviderError(Failure("config", code, ASK_THE_SELLER, detail))


def turned_away(code: str | None, detail: str | None) -> ProviderError:
    """The provider is in trouble, and surely did nothing."""
    return ProviderError(Failure("provider", code, TRY_LATER, detail))


def unknown(code: str | None, detail: str | None) -> ProviderError:
    return ProviderError(Failure("unknown", code, NOT_CONFIRMED, detail))


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    json: Field
    """Absent if the body is not JSON."""

    def error(self, code: str | None, detail: str | None) -> ProviderError:
        """What the status alone says about a reply that was not the one hoped for."""
        code, detail = code or f"http_{self.status}", detail or f"HTTP {self.status}"
        if self.status == 429:
            return Throttled(code, detail)
        if 400 <= self.status < 500 and self.status != 408:
            return Refused(misconfigured(code, detail).failure)
        return unknown(code, detail)


async def call(context: Context, method: str, url: str, **options: Any) -> Response:
    try:
        reply = await context.http.request(method, url, **options)
    except NotSent as error:
        raise turned_away("not_sent", str(error)) from None
    except NoAnswer as error:
        await _record(context, method, url, options, Reply(0, {}, b""))
        raise unknown("no_answer", str(error)) from None
    await _record(context, method, url, options, reply)
    try:
        document = Field.parse(reply.body)
    except ValueError:
        document = Field(None)
    return Response(reply.status, reply.headers, reply.body, document)


async def _record(context: Context, method: str, url: str, options: Mapping[str, Any], reply: Reply) -> None:
    if context.recorder:
        answer: dict[str, Any] = {
            "status": reply.status,
            "their_headers": reply.headers,
            "their_body": text_of(reply.body),
        }
        asked = request_of(url, options)
        await context.recorder.record(Exchange(kind="call", at=context.clock.now(), method=method, **asked, **answer))


@contextmanager
def reading() -> Iterator[None]:
    """Around code that reads a reply: one that makes no sense leaves the outcome unknown."""
    try:
        yield
    except ValueError as error:
        raise unknown("unreadable_reply", f"The reply could not be read: {error}.") from None


@contextmanager
def final_if(is_providers_own: bool) -> Iterator[None]:
    """Around code that raises for a reply. A 4xx in the provider's own error format is its no, and not a proxy's."""
    try:
        yield
    except Refused as refusal:
        if not is_providers_own:
            raise
        raise ProviderError(refusal.failure) from None


@contextmanager
def before_sending() -> Iterator[None]:
    """Around a step that precedes the real request: however it fails, no money can have moved."""
    try:
        yield
    except Refused as refusal:
        raise ProviderError(refusal.failure) from None
    except ProviderError as error:
        if not error.may_have_acted:
            raise
        raise ProviderError(replace(error.failure, kind="provider", message=TRY_LATER)) from None


@dataclass(frozen=True, slots=True)
class Bearer:
    """Calls under a token that all processes share."""

    context: Context
    identity: tuple[str, ...]
    fetch: Callable[[], Awaitable[Token]]
    is_rejection: Callable[[Response], bool] = lambda response: response.status == 401

    async def token(self, rejected: str | None = None) -> str:
        with before_sending(), reading():
            return await self.context.tokens.get(self.identity, self.fetch, rejected)

    async def call(self, method: str, url: str, headers: Mapping[str, str] | None = None, **options: Any) -> Response:
        """A request whose token was refused did nothing, so it is sent once more."""
        token = None
        for _ in range(2):
            token = await self.token(rejected=token)
            sent = {**(headers or {}), "Authorization": f"Bearer {token}"}
            response = await call(self.context, method, url, headers=sent, **options)
            if not self.is_rejection(response):
                return response
        # The provider's own words are left out: they can quote the token.
        raise misconfigured("invalid_token", "A fresh token was refused. The app may lack this product.")


async def probe(name: str, attempt: Awaitable[object], if_ok: str) -> Finding:
    try:
        await attempt
    except ProviderError as error:
        if error.failure.kind == "config":
            return Finding(name, False, str(error))
        return Finding(name, False, f"The provider could not be asked: {error}")
    return Finding(name, True, if_ok)
