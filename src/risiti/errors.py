"""A refusal is an expected error, whose message says what to do differently. Any other exception is a bug."""

from typing import Any


class Refusal(Exception):
    status = 400
    code = "bad-request"

    def __init__(self, detail: str, *, code: str | None = None, retry_after: float | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.retry_after = retry_after
        self.extra = extra


class Unauthorized(Refusal):
    status = 401
    code = "unauthorized"


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    status = 404
    code = "not-found"

    def __init__(self, what: str, id: str) -> None:
        super().__init__(f"There is no {what} {id}.")


class Conflict(Refusal):
    status = 409
    code = "conflict"


class SecretLost(Conflict):
    """A job that meets this waits, and it does not count as a failure."""

    code = "secret-lost"

    def __init__(self, owner_id: str) -> None:
        super().__init__(f"The secrets of {owner_id} were lost with this server's secret key. Set them again.")


class TooLarge(Refusal):
    status = 413
    code = "too-large"


class Invalid(Refusal):
    """A field is wrong, and perhaps others. A nested one is named with dots: `credentials.passkey`."""

    status = 422
    code = "invalid-request"

    def __init__(self, field: str, problem: str, *others: tuple[str, str]) -> None:
        self.problems = [(field, problem), *others]
        super().__init__("; ".join(f"{field}: {problem}" for field, problem in self.problems))


class BadGateway(Refusal):
    status = 502
    code = "provider-error"


class Unavailable(Refusal):
    status = 503
    code = "unavailable"


class SetupError(Exception):
    """The installation cannot run as it is. The message gives the remedy."""
