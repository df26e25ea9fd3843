"""A refusal is an expected error, whose message says what to do differently. Any other exception is a bug."""

from typing import Any, Literal, get_args

# Every error that the API can answer with, by status. The OpenAPI document lists these as `urn:risiti:<code>`.
ApiCode = Literal[
    # 400
    "bad-request",
    "idempotency-key-required",
    "idempotency-key-invalid",
    # 401 to 408
    "unauthorized",
    "forbidden",
    "key-doubted",
    "tenant-suspended",
    "not-found",
    "method-not-allowed",
    "request-timeout",
    "too-slow",
    # 409
    "conflict",
    "account-number-taken",
    "already-resolved",
    "bill-manager-refused",
    "code-not-known",
    "confirmation-needed",
    "connection-disabled",
    "customer-disabled",
    "effect-changed",
    "email-taken",
    "month-blocked",
    "month-under-way",
    "nobody-selected",
    "not-opted-in",
    "not-supported",
    "order-closed",
    "order-differs",
    "otp-unanswered",
    "over-limit",
    "pay-page-off",
    "payment-in-progress",
    "preview-stale",
    "provider-refused",
    "reference-in-use",
    "refund-exceeds-receipt",
    "registration-refused",
    "request-in-progress",
    "reversal-exceeds-receipt",
    "secret-lost",
    "sends-halted",
    "sends-held",
    "still-closing",
    "too-little-credit",
    "trial-ended",
    "trial-open",
    "would-reverse-order",
    # 410 to 431
    "reply-not-kept",
    "too-large",
    "invalid-request",
    "idempotency-key-reused",
    "another-account",
    "bad-file",
    "no-headings",
    "rate-limited",
    "headers-too-large",
    # 500 to 503
    "internal-error",
    "provider-error",
    "radius-unreachable",
    "router-refused",
    "unavailable",
    "breaker-open",
    "database-unavailable",
    "redis-unavailable",
    "overloaded",
]
_ConsoleCode = Literal["link-spent", "stale-form", "too-many-tries", "wrong-password"]
Code = Literal[ApiCode, _ConsoleCode]
_CODES = frozenset(get_args(Code))


class Refusal(Exception):
    status = 400
    code: Code = "bad-request"

    def __init__(
        self, detail: str, *, code: Code | None = None, retry_after: float | None = None, **extra: Any
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        if self.code not in _CODES:
            raise ValueError(f"The error code {self.code} is not listed in errors.py.")
        self.retry_after = retry_after
        self.extra = extra


class Unauthorized(Refusal):
    status = 401
    code: Code = "unauthorized"


class Forbidden(Refusal):
    status = 403
    code: Code = "forbidden"


class NotFound(Refusal):
    status = 404
    code: Code = "not-found"

    def __init__(self, what: str, id: str) -> None:
        super().__init__(f"There is no {what} {id}.")
        self.what, self.id = what, id


class Conflict(Refusal):
    status = 409
    code: Code = "conflict"


class SecretLost(Conflict):
    """A job that meets this waits, and it does not count as a failure."""

    code: Code = "secret-lost"

    def __init__(self, owner_id: str) -> None:
        super().__init__(f"The secrets of {owner_id} were lost with this server's secret key. Set them again.")


class TooLarge(Refusal):
    status = 413
    code: Code = "too-large"


class Invalid(Refusal):
    """A field is wrong, and perhaps others. A nested one is named with dots: `credentials.passkey`."""

    status = 422
    code: Code = "invalid-request"

    def __init__(self, field: str, problem: str, *others: tuple[str, str]) -> None:
        self.problems = [(field, problem), *others]
        *earlier, last = (f"{field}: {problem}" for field, problem in self.problems)
        super().__init__(" ".join([*(each if each.endswith((".", "?")) else f"{each}." for each in earlier), last]))


class BadGateway(Refusal):
    status = 502
    code: Code = "provider-error"


class Unavailable(Refusal):
    status = 503
    code: Code = "unavailable"


class Overtaken(Exception):
    """What a transaction read before taking its locks has changed. It must start again."""


class SetupError(Exception):
    """The installation cannot run as it is. The message gives the remedy."""
