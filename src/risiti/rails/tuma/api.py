"""Tuma's two calls: a token and a push."""

from risiti.common.fields import Email
from risiti.rails.calls import Bearer, ProviderError, Refused, Response, call, misconfigured, reading, turned_away
from risiti.rails.collecting import Attempt, Started
from risiti.rails.rail import Context, Credentials, Secret, Token

_LIVE = "https://api.tuma.co.ke"
_TOKEN_SECONDS = 3600  # The shortest life that any client assumes. A token refused sooner is renewed.


class TumaCredentials(Credentials):
    email: Email
    api_key: Secret

    def account(self) -> str:
        return self.email.lower()


class Api:
    def __init__(self, credentials: TumaCredentials, context: Context) -> None:
        self._context = context
        self._base = context.base_url or _LIVE
        self._login = {"email": credentials.email, "api_key": credentials.api_key.get_secret_value()}
        self.bearer = Bearer(context, (self._base, *self._login.values()), self._fetch_token)

    async def _fetch_token(self) -> Token:
        response = await call(self._context, "POST", f"{self._base}/auth/token", json=self._login)
        code = response.json["error_code"].text()
        if code == "IPRS_VERIFICATION_REQUIRED":
            raise misconfigured(code, "Tuma wants your identity verified first. Do that in its merchant portal.")
        if response.status == 401 or _says_no(response):
            raise misconfigured(code or "invalid_credentials", "Tuma refused the email and API key.")
        if not _is_2xx(response):
            raise _error_of(response)
        return Token((response.json["data"]["token"] or response.json["token"]).long_text(), _TOKEN_SECONDS)

    async def push(self, attempt: Attempt) -> Started:
        body = {
            "amount": attempt.amount.minor // 100,
            "phone": str(attempt.phone).removeprefix("+"),
            # Only the code, since Tuma may pass this on to the bank as the account reference.
            "description": attempt.code,
            # Tuma takes no reference, so only this URL can match a callback when the reply is lost.
            "callback_url": self._context.callback_url("stk", attempt.id),
        }
        response = await self.bearer.call("POST", f"{self._base}/payment/stk-push", json=body)
        if _says_no(response):
            # Tuma stands in front of M-Pesa and lists no reasons, so this may be how it passes on a time-out.
            code, said = response.json["error_code"].text() or "refused", response.json["message"].text()
            raise Refused(turned_away(code, said).failure)
        if not _is_2xx(response):
            raise _error_of(response)
        with reading():
            return Started(response.json["data"]["checkout_request_id"].id())


def _is_2xx(response: Response) -> bool:
    return 200 <= response.status < 300


def _says_no(response: Response) -> bool:
    return _is_2xx(response) and response.json["success"].value is False


def _error_of(response: Response) -> ProviderError:
    return response.error(response.json["error_code"].text(), response.json["message"].text())
